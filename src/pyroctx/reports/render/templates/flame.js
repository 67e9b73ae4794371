// The flame graph's panel: zooming, breadcrumbs, the mouse and the keys.

if (data.measures.length && tree.nodes.length) {
  const { LEVEL } = flameLook;
  const made = [];
  const boxesOf = (index) => (made[index] ??= flameBoxes(data.measures[index]));
  let graph = boxesOf(0);
  let zoom = tree.root;
  let selection = { members: [] };
  let layout;

  const chooser = dropDown(
    "Measure",
    data.measures.map((each) => each.label),
    (index) => {
      graph = boxesOf(index);
      zoomTo(graph.widthOf(zoom) ? zoom : tree.root);
    },
  );
  chooser.id = "measure";
  const toTable = el(
    "button",
    { id: "to-table", disabled: true, onclick: () => grid.bringIntoView() },
    "Show in table",
  );
  const summed =
    data.summedRanks > 1 ? `Summed over ${units.count(data.summedRanks, "rank")}. ` : "";
  const hint = `${summed}Click a box to zoom in, and the top one to zoom out.`;
  const content = panel({ id: "flame", title: "Flame graph", hint, controls: [toTable, chooser] });
  const crumbs = el("nav", { id: "crumbs", "aria-label": "Zoomed path" });
  const canvas = el("canvas");
  const labels = el("div", { id: "labels" });
  const view = el("div", { id: "boxes" }, canvas, labels);
  const spacer = el("div", {}, view);
  const scroller = el(
    "div",
    {
      id: "graph",
      tabIndex: 0,
      role: "application",
      "aria-label": "Flame graph: arrow keys select, Enter zooms in, Backspace zooms out",
    },
    spacer,
  );
  content.append(crumbs, scroller);

  // Its height stays the same at each zoom, so that the table beneath does not move.
  function draw({ relabel = true } = {}) {
    const height =
      Math.max(
        1,
        Math.min(graph.levelsOf(tree.root), Math.max(8, Math.floor((0.36 * innerHeight) / LEVEL))),
      ) * LEVEL;
    scroller.style.height = `${height}px`;
    spacer.style.height = `${Math.max(height, graph.levelsOf(zoom) * LEVEL)}px`;
    const { context, width } = clearCanvas(canvas, height);
    const top = scroller.scrollTop;
    layout = graph.layOut(zoom, width, new Set(selection.node ? chainOf(selection.node) : []));
    const look = flameLook(graph, layout, top, height);
    look.paint(context, new Set(selection.members));
    if (relabel) labels.replaceChildren(...look.labels(context));
  }

  function drawCrumbs() {
    const context = canvas.getContext("2d");
    const crumb = (node) => {
      const text = node.parent
        ? fitLabel(context, node.label, node === zoom ? 260 : 130, node.kind === "gpu")
        : "All";
      const onclick = () => {
        zoomTo(node);
        scroller.focus({ preventScroll: true });
      };
      return el(
        "button",
        {
          className: "link",
          title: node.name ?? "",
          "aria-current": node === zoom ? "location" : null,
          onclick,
        },
        text,
      );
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
    const usable =
      graph.widthOf(node) || isOutside(node)
        ? -1
        : data.measures.findIndex((_, index) => boxesOf(index).widthOf(node));
    if (usable >= 0) graph = boxesOf((chooser.selectedIndex = usable));
    const shows = (above) =>
      contains(above, node) &&
      graph.widthOf(node) * canvas.clientWidth >= leastWidth * graph.widthOf(above);
    if (graph.widthOf(node)) {
      if (!shows(zoom)) zoom = [tree.root, ...chainOf(node)].find(shows) ?? node;
      spacer.style.height = `${graph.levelsOf(zoom) * LEVEL}px`;
      const y = (node.depth - graph.topOf(zoom)) * LEVEL;
      const isSeen =
        y >= scroller.scrollTop && y + LEVEL <= scroller.scrollTop + scroller.clientHeight;
      if (!isSeen) scroller.scrollTop = y - LEVEL * Math.floor(scroller.clientHeight / LEVEL / 2);
    }
    draw();
    drawCrumbs();
  }

  function nodeAt(x, y) {
    const level = Math.floor((y + scroller.scrollTop) / LEVEL);
    const widened = layout.widened.findLast(
      (box) => box.level === level && x >= box.x && x < box.x + box.width,
    );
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
    return node && describeBox(graph, node);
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
    if (box)
      tooltip.show(
        { clientX: left + box.x, clientY: top + box.level * LEVEL - scroller.scrollTop + 4 },
        ...describeBox(graph, box.node),
      );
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
  paths.onSearch(() =>
    search.isOn() && zoom.parent ? zoomTo(tree.root) : draw({ relabel: false }),
  );
  search.resets.push(() => zoomTo(tree.root));

  // Where the job was, however thin those boxes are.
  const innermost = tree.open.filter(
    (node, at) => !tree.open[at + 1] || !contains(node, tree.open[at + 1]),
  );
  if (innermost.length) {
    const MOST = 12;
    const link = (node) => {
      const [top] = chainOf(node);
      const path = pathOf(node);
      const text =
        (top.kind ? "" : `${top.label}: `) +
        (path.length > 3 ? ["…", ...path.slice(-3)] : path).join("/");
      return el("button", { className: "link", onclick: () => tree.select(node) }, text);
    };
    const more =
      innermost.length > MOST && `and ${units.count(innermost.length - MOST, "more path")}`;
    content.append(
      el(
        "p",
        { id: "open" },
        "Open calls, outlined in red:",
        ...innermost.slice(0, MOST).map(link),
        more,
      ),
    );
  }

  keepDrawn(content, draw);
  drawCrumbs();
}
