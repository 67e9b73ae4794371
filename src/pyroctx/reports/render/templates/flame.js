// The flame graph. Boxes are painted on a canvas, and their labels lie over it as text.

if (data.measures.length && tree.nodes.length) {
  const LEVEL = 20; // pixels
  const PADDING = 3;
  const made = [];
  const boxesOf = (index) => (made[index] ??= flameBoxes(data.measures[index]));
  let graph = boxesOf(0);
  let zoom = tree.root;
  let selection = { members: [] };
  let layout;

  const chooser = dropDown("Measure", data.measures.map((each) => each.label), (index) => {
    graph = boxesOf(index);
    zoomTo(graph.widthOf(zoom) ? zoom : tree.root);
  });
  chooser.id = "measure";
  const toTable = el("button", { id: "to-table", disabled: true, onclick: () => grid.bringIntoView() }, "Show in table");
  const summed = data.summedRanks > 1 ? `Summed over ${units.count(data.summedRanks, "rank")}. ` : "";
  const hint = `${summed}Click a box to zoom in, and the top one to zoom out.`;
  const content = panel({ id: "flame", title: "Flame graph", hint, controls: [toTable, chooser] });
  const crumbs = el("nav", { id: "crumbs", "aria-label": "Zoomed path" });
  const canvas = el("canvas");
  const labels = el("div", { id: "labels" });
  const view = el("div", { id: "boxes" }, canvas, labels);
  const spacer = el("div", {}, view);
  const scroller = el("div", { id: "graph", tabIndex: 0, role: "application", "aria-label": "Flame graph: arrow keys select, Enter zooms in, Backspace zooms out" }, spacer);
  content.append(crumbs, scroller);

  function figureOf(node) {
    const isOpen = graph.isTime && tree.openCalls(node);
    return (isOpen ? "≥ " : "") + units.text(graph.measure.unit, graph.valueOf(node));
  }

  function describe(node) {
    const { label, unit, total } = graph.measure;
    if (!node.kind) return [node.label];
    const value = graph.valueOf(node);
    const share = graph.isTime ? tree.shareOf([node]) : total ? value / total : null;
    const whole = graph.isTime ? "wall time" : "all";
    const open = tree.openCalls(node);
    return [
      node.label,
      node.name !== node.label && el("small", {}, node.name),
      `${label} ${figureOf(node)}` + (share === null ? "" : `, ${units.percent(share)} of ${whole}`),
      open > 0 && `${units.count(open, "call")} had not ended, after at least ${units.text("ns", tree.openTime(node))}`,
      graph.widthOf(node) > 1.01 * value + 1 && `Drawn as wide as the ${units.text(unit, graph.widthOf(node))} beneath it.`,
      el("small", {}, node.kind + (node.parent.parent ? ` in ${node.parent.label}` : "")),
    ];
  }

  function label(context, boxes) {
    const bySiblings = new Map();
    for (const box of boxes) {
      const { parent } = box.node;
      if (box.width >= 24) (bySiblings.get(parent) ?? bySiblings.set(parent, []).get(parent)).push(box);
    }
    return [...bySiblings.values()].flatMap((siblings) => {
      const entries = siblings.map(({ node, width }) => ({ text: node.label, width: width - 2 * PADDING - 1, keepStart: node.kind === "gpu" }));
      return fitLabels(context, entries).flatMap((text, at) => {
        const { node, x, width, level } = siblings[at];
        if (!text) return [];
        const figure = node.kind && text === node.label ? ` ${figureOf(node)}${tree.openCalls(node) ? ", open" : ""}` : "";
        const hasRoom = figure && context.measureText(text + figure).width + 6 <= entries[at].width;
        const span = el("span", {}, text, hasRoom && el("small", {}, figure));
        span.style.cssText = `left: ${x}px; top: ${level * LEVEL - scroller.scrollTop}px; width: ${width}px`;
        return [span];
      });
    });
  }

  // Its height stays the same at each zoom, so that the table beneath does not move.
  function draw({ relabel = true } = {}) {
    const height = Math.max(1, Math.min(graph.levelsOf(tree.root), Math.max(8, Math.floor((0.36 * innerHeight) / LEVEL)))) * LEVEL;
    scroller.style.height = `${height}px`;
    spacer.style.height = `${Math.max(height, graph.levelsOf(zoom) * LEVEL)}px`;
    const { context, width } = clearCanvas(canvas, height);
    const top = scroller.scrollTop;
    const members = new Set(selection.members);
    layout = graph.layOut(zoom, width, new Set(selection.node ? chainOf(selection.node) : []));
    const inView = ({ level }) => (level + 1) * LEVEL > top && level * LEVEL < top + height;
    const place = (box, inset = 0) => [box.x + inset, box.level * LEVEL - top + inset, Math.max(box.width - (box.width > 3), 0.5) - 2 * inset, LEVEL - 1 - 2 * inset];
    const paint = (box, fill) => {
      context.fillStyle = fill;
      context.fillRect(...place(box));
    };

    const boxes = layout.boxes.filter(inView);
    for (const strip of layout.strips.filter(inView)) paint(strip, colour("line"));
    for (const box of boxes) {
      const { name, kind } = box.node;
      if (search.isOn()) paint(box, colour(search.finds(box.node) ? "match" : "neutral"));
      else paint(box, kind ? nameColour(name, kind) : colour("neutral"));
    }
    for (const mark of layout.marks.filter(inView)) paint(mark, colour("warn"));
    context.lineWidth = 2;
    for (const box of boxes.filter(({ node }) => members.has(node) || tree.openCalls(node))) {
      context.strokeStyle = colour(members.has(box.node) ? "accent" : "bad");
      context.setLineDash(members.has(box.node) || box.isWidened ? [] : [4, 2]);
      context.strokeRect(...place(box, 1));
    }
    if (!layout.boxes.length && !layout.strips.length) {
      context.fillStyle = colour("muted");
      context.fillText(`No path here has any ${graph.measure.label}.`, 0, LEVEL / 2);
    }
    if (relabel) labels.replaceChildren(...label(context, boxes));
  }

  function drawCrumbs() {
    const context = canvas.getContext("2d");
    const crumb = (node) => {
      const text = node.parent ? fitLabel(context, node.label, node === zoom ? 260 : 130, node.kind === "gpu") : "All";
      const onclick = () => {
        zoomTo(node);
        scroller.focus({ preventScroll: true });
      };
      return el("button", { className: "link", title: node.name ?? "", "aria-current": node === zoom ? "location" : null, onclick }, text);
    };
    crumbs.replaceChildren(...[tree.root, ...chainOf(zoom)].map(crumb));
    crumbs.scrollLeft = crumbs.scrollWidth;
  }

  function zoomTo(node) {
    zoom = node;
    scroller.scrollTop = 0;
    draw();
    drawCrumbs();
  }

  // Changes the measure, zooms and scrolls, each only if the box could not be seen otherwise.
  function reveal(node, leastWidth) {
    const usable = graph.widthOf(node) ? -1 : data.measures.findIndex((_, index) => boxesOf(index).widthOf(node));
    if (usable >= 0) graph = boxesOf((chooser.selectedIndex = usable));
    const shows = (above) => contains(above, node) && graph.widthOf(node) * canvas.clientWidth >= leastWidth * graph.widthOf(above);
    if (graph.widthOf(node)) {
      if (!shows(zoom)) zoom = [tree.root, ...chainOf(node)].find(shows) ?? node;
      spacer.style.height = `${graph.levelsOf(zoom) * LEVEL}px`;
      const y = (node.depth - graph.topOf(zoom)) * LEVEL;
      const isSeen = y >= scroller.scrollTop && y + LEVEL <= scroller.scrollTop + scroller.clientHeight;
      if (!isSeen) scroller.scrollTop = y - LEVEL * Math.floor(scroller.clientHeight / LEVEL / 2);
    }
    draw();
    drawCrumbs();
  }

  function nodeAt(x, y) {
    const level = Math.floor((y + scroller.scrollTop) / LEVEL);
    const widened = layout.widened.findLast((box) => box.level === level && x >= box.x && x < box.x + box.width);
    return widened?.node ?? graph.nodeAt(zoom, x / canvas.clientWidth, level);
  }

  function neighbour(node, key) {
    const drawn = (parent) => parent.children.filter(graph.widthOf);
    if (!node) return zoom.parent ? zoom : drawn(zoom)[0];
    if (key === "ArrowUp") return node.parent.parent && node.parent;
    if (key === "ArrowDown") return drawn(node)[0];
    const siblings = drawn(node.parent);
    return siblings[siblings.indexOf(node) + (key === "ArrowLeft" ? -1 : 1)];
  }

  tooltip.follow(view, (x, y) => {
    const node = nodeAt(x, y);
    view.style.cursor = node ? "pointer" : "";
    return node && describe(node);
  });
  view.onclick = (event) => {
    const { left, top } = view.getBoundingClientRect();
    const node = nodeAt(event.clientX - left, event.clientY - top);
    if (!node) return;
    tooltip.hide();
    if (node === zoom) return zoomTo(node.parent);
    zoom = node;
    scroller.scrollTop = 0;
    tree.select(node);
  };
  scroller.onblur = tooltip.hide;
  scroller.onscroll = () => draw();
  scroller.onkeydown = (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const next = event.key.startsWith("Arrow") && neighbour(selection.node, event.key);
    if (next) tree.select(next, { from: "graph" });
    else if (event.key === "Enter" && selection.node) zoomTo(selection.node);
    else if (event.key === "Backspace") zoomTo(zoom.parent ?? zoom);
    else if (!event.key.startsWith("Arrow")) return;
    event.preventDefault();
    const box = layout.boxes.find(({ node }) => node === selection.node);
    const { left, top } = view.getBoundingClientRect();
    if (box) tooltip.show({ clientX: left + box.x, clientY: top + box.level * LEVEL - scroller.scrollTop + 4 }, ...describe(box.node));
    else tooltip.hide();
  };

  tree.onSelect((chosen) => {
    selection = chosen;
    toTable.disabled = !chosen.node;
    if (!chosen.node) return draw({ relabel: false });
    reveal(chosen.node, chosen.from === "graph" ? 5 : 60);
    if (!chosen.reveal) return;
    content.parentElement.scrollIntoView();
    scroller.focus({ preventScroll: true });
  });
  // A zoom would hide the matches outside it.
  paths.onSearch(() => (search.isOn() && zoom.parent ? zoomTo(tree.root) : draw({ relabel: false })));
  search.resets.push(() => zoomTo(tree.root));

  // Where the job was, however thin those boxes are.
  const innermost = tree.open.filter((node, at) => !tree.open[at + 1] || !contains(node, tree.open[at + 1]));
  if (innermost.length) {
    const MOST = 12;
    const link = (node) => {
      const text = chainOf(node).slice(-3).map((each) => each.label).join("/");
      return el("button", { className: "link", onclick: () => tree.select(node) }, node.depth > 2 ? `…/${text}` : text);
    };
    const more = innermost.length > MOST && `and ${units.count(innermost.length - MOST, "more path")}`;
    content.append(el("p", { id: "open" }, "Open calls, outlined in red:", ...innermost.slice(0, MOST).map(link), more));
  }

  keepDrawn(content, draw);
  drawCrumbs();
}
