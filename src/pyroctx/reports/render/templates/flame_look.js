// How the flame graph looks. Boxes are painted on a canvas, and their labels lie over it as text.

function boxFigure(graph, node) {
  const isOpen = graph.isTime && tree.openCalls(node);
  return (isOpen ? "≥ " : "") + units.text(graph.measure.unit, graph.valueOf(node));
}

// The lines of its tooltip.
function describeBox(graph, node) {
  const { label, unit, total } = graph.measure;
  if (!node.kind) return [node.label];
  const value = graph.valueOf(node);
  const share = graph.isTime ? tree.shareOf([node]) : total ? value / total : null;
  const whole = graph.isTime ? "wall time" : "all";
  const open = tree.openCalls(node);
  return [
    node.label,
    node.name !== node.label && el("small", {}, node.name),
    `${label} ${boxFigure(graph, node)}` +
      (share === null ? "" : `, ${units.percent(share)} of ${whole}`),
    open > 0 &&
      `${units.count(open, "call")} had not ended, after at least ${units.text("ns", tree.openTime(node))}`,
    graph.widthOf(node) > 1.01 * value + 1 &&
      `Drawn as wide as the ${units.text(unit, graph.widthOf(node))} beneath it.`,
    el("small", {}, node.kind + (node.parent.parent ? ` in ${node.parent.label}` : "")),
  ];
}

// For the part of a layout that is in view, from `top` pixels down.
function flameLook(graph, layout, top, height) {
  const { LEVEL } = flameLook;
  const PADDING = 3;
  const inView = ({ level }) => (level + 1) * LEVEL > top && level * LEVEL < top + height;
  const place = (box, inset = 0) => [
    box.x + inset,
    box.level * LEVEL - top + inset,
    Math.max(box.width - (box.width > 3), 0.5) - 2 * inset,
    LEVEL - 1 - 2 * inset,
  ];
  const boxes = layout.boxes.filter(inView);

  function paint(context, members) {
    const fill = (box, style) => {
      context.fillStyle = style;
      context.fillRect(...place(box));
    };
    for (const strip of layout.strips.filter(inView)) fill(strip, colour("line"));
    for (const box of boxes) {
      const { name, kind } = box.node;
      if (search.isOn()) fill(box, colour(search.finds(box.node) ? "match" : "neutral"));
      else fill(box, kind ? nameColour(name, kind) : colour("neutral"));
    }
    for (const mark of layout.marks.filter(inView)) fill(mark, colour("warn"));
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
  }

  function labels(context) {
    const bySiblings = new Map();
    for (const box of boxes) {
      const { parent } = box.node;
      if (box.width >= 24)
        (bySiblings.get(parent) ?? bySiblings.set(parent, []).get(parent)).push(box);
    }
    return [...bySiblings.values()].flatMap((siblings) => {
      const entries = siblings.map(({ node, width }) => ({
        text: node.label,
        width: width - 2 * PADDING - 1,
        keepStart: node.kind === "gpu",
      }));
      return fitLabels(context, entries).flatMap((text, at) => {
        const { node, x, width, level } = siblings[at];
        if (!text) return [];
        const figure =
          node.kind && text === node.label
            ? ` ${boxFigure(graph, node)}${tree.openCalls(node) ? ", open" : ""}`
            : "";
        const hasRoom = figure && context.measureText(text + figure).width + 6 <= entries[at].width;
        const span = el("span", {}, text, hasRoom && el("small", {}, figure));
        span.style.cssText = `left: ${x}px; top: ${level * LEVEL - top}px; width: ${width}px`;
        return [span];
      });
    });
  }

  return { paint, labels };
}
flameLook.LEVEL = 20; // pixels
