// Where the flame graph's boxes lie, for one measure. Callers stand above what they call.

function flameBoxes(measure) {
  const { nodes } = tree;
  const THIN = 1.5; // pixels. Narrower boxes are drawn as one strip, without their descendants
  const TRACE = 1e-3; // the width of an open call that has no figure yet
  const values =
    measure.sums ?? data.tree.columns.find((column) => column.key === measure.key)?.values ?? [];
  const isTime = measure.role === "time";

  function valueOf(node) {
    const value = Math.max(0, values[node.index] ?? 0);
    if (!isTime) return value;
    // A kernel ran beside the host, and not in its parent's time. Imports would dwarf the regions.
    return node.kind === "gpu" || isOutside(node) ? 0 : value + tree.openTime(node);
  }

  // These are by index + 1, which puts the root first.
  const widths = new Float64Array(nodes.length + 1);
  const levels = new Uint16Array(nodes.length + 1); // how many are beneath it
  const holdsOpen = new Uint8Array(nodes.length + 1);
  for (const node of tree.open) holdsOpen[node.index + 1] = 1;
  for (let at = nodes.length; at > 0; at--) {
    const above = nodes[at - 1].parent.index + 1;
    // Threads and tasks can make the children wider than their parent.
    widths[at] = Math.max(widths[at], valueOf(nodes[at - 1]), holdsOpen[at] * TRACE);
    widths[above] += widths[at];
    holdsOpen[above] |= holdsOpen[at];
    if (widths[at]) levels[above] = Math.max(levels[above], levels[at] + 1);
  }
  const widthOf = (node) => widths[node.index + 1];
  const topOf = (zoom) => Math.max(0, zoom.depth);

  // `boxes` have node, x, width and level. `strips` are runs of thin ones, and `marks` those of
  // them that hold a match. A thin box that is open, or in `kept`, is drawn a little wider.
  function layOut(zoom, room, kept) {
    const [boxes, widened, strips, marks] = [[], [], [], []];
    const scale = room / (widthOf(zoom) || 1);
    const waiting = [{ node: zoom, x: 0, width: room, level: zoom.depth - topOf(zoom) }];
    const isSearching = search.isOn();
    while (waiting.length) {
      const box = waiting.pop();
      if (box.node.parent) (box.isWidened ? widened : boxes).push(box);
      const level = box.level + 1;
      let [x, strip, marked] = [box.x, null, -Infinity];
      const { children } = box.node;
      for (let at = 0; at < children.length; at++) {
        const node = children[at];
        const width = widths[node.index + 1] * scale;
        if (width < 5 && width && (holdsOpen[node.index + 1] || kept.has(node))) {
          waiting.push({ node, x: Math.min(x, room - 5), width: 5, level, isWidened: true });
        } else if (width >= THIN) {
          waiting.push({ node, x, width, level });
          strip = null;
        } else {
          if (width && !strip) strips.push((strip = { x, width: 0, level }));
          if (width) strip.width = x + width - strip.x;
          if (isSearching && x - marked >= 1 && search.findsWithin(node))
            marks.push({ x: Math.min((marked = x), room - 2), width: 2, level });
        }
        x += width;
      }
    }
    return { boxes: boxes.concat(widened), widened, strips, marks };
  }

  // The node at a part of the graph's width, however thin it is.
  function nodeAt(zoom, part, level) {
    let [node, offset] = [zoom, part * widthOf(zoom)];
    while (node && node.depth < topOf(zoom) + level) {
      node = node.children.find(
        (child) => offset < widthOf(child) || void (offset -= widthOf(child)),
      );
    }
    return node;
  }

  const levelsOf = (zoom) => levels[zoom.index + 1] + (zoom.parent ? 1 : 0);
  return { measure, isTime, valueOf, widthOf, levelsOf, topOf, layOut, nodeAt };
}
