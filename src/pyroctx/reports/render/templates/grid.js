// The table. Only the rows in view are in the document, so it holds any number of them.

const grid = (() => {
  const ROW = 22; // pixels, as in report.css
  const SPARE = 4; // rows drawn beyond each edge
  const NAMES = ["tree", "flat", "bottom-up"];
  const HINTS = {
    tree: "Click a row for its histogram and hot lines.",
    flat: "One row for each name, whoever called it. Its total covers what it called, and its self time does not.",
    "bottom-up": "Each name by its self time. Unfold it for its callers.",
  };

  const chooser = tabs("View", ["Tree", "Flat", "Bottom-up"], (index) => show(NAMES[index]));
  chooser.id = "views";
  const content = panel({
    id: "table",
    title: "Paths",
    controls: tree.nodes.length ? [chooser] : [],
  });
  const table = el("table", {
    id: "paths",
    role: "treegrid",
    tabIndex: 0,
    "aria-label": "Paths: arrow keys move and fold, Enter opens a row",
  });
  const [head, body] = [table.createTHead(), table.createTBody()];
  const scroller = el("div", { className: "scroll" }, table);
  const empty = el("p", { id: "empty" });
  content.append(scroller, empty);

  const made = {};
  let model, cells, rows;
  let selection = { members: [] };
  let selected = null; // a row
  let opened = null; // the details beneath it, as { line, height }
  let drawn = ""; // which rows the document has

  function drawHead() {
    const room = scroller.clientWidth;
    cells = gridCells(model, room);
    table.style.width = `${cells.widths.reduce((sum, width) => sum + width)}px`;
    content.style.setProperty("--room", `${room}px`);
    const sorting = model.sorting();
    const heading = (column, at) => {
      const onclick = () => {
        model.sortBy(column);
        scroller.scrollTop = 0;
        drawHead();
        update();
        head.rows[0].cells[at].firstChild.focus({ preventScroll: true });
      };
      const order = sorting?.column === column ? (sorting.up ? "ascending" : "descending") : null;
      const style = `width: ${cells.widths[at]}px`;
      return el(
        "th",
        { onclick, style, className: column.text ? "text" : "", "aria-sort": order },
        el("button", {}, column.heading),
      );
    };
    head.replaceChildren(el("tr", {}, ...cells.columns.map(heading)));
  }

  const openedAt = () => (opened ? rows.indexOf(selected) : -1);
  const topOf = (at, details = openedAt()) =>
    at * ROW + (details >= 0 && details < at ? opened.height : 0);

  function draw() {
    const details = openedAt();
    const indexAt = (y) =>
      Math.floor(
        (details >= 0 && y > (details + 1) * ROW ? Math.max(y - opened.height, details * ROW) : y) /
          ROW,
      );
    const top = Math.min(
      scroller.scrollTop,
      Math.max(0, topOf(rows.length, details) - scroller.clientHeight + ROW),
    );
    const [first, end] = [
      Math.max(0, indexAt(top) - SPARE),
      Math.min(rows.length, indexAt(top + 0.6 * innerHeight) + SPARE),
    ];
    if (drawn === (drawn = `${first} ${end}`)) return;
    const lines = cells.lines(rows, first, end, selected);
    const gap = (height) =>
      el("tr", { className: "gap", "aria-hidden": true, style: `height: ${height}px` });
    const all = [
      gap(topOf(first, details)),
      ...lines,
      gap(topOf(rows.length, details) - topOf(end, details)),
    ];
    if (details >= first && details < end) all.splice(details - first + 2, 0, opened.line);
    body.replaceChildren(...all);
    const active = lines.find((each) => each.row === selected);
    if (active) table.setAttribute("aria-activedescendant", active.id);
    else table.removeAttribute("aria-activedescendant");
  }

  function redraw() {
    drawn = "";
    draw();
    if (opened?.line.isConnected) opened.height = opened.line.offsetHeight;
  }

  function update() {
    rows = model.list();
    cells.indentFor(rows);
    table.setAttribute("aria-rowcount", rows.length + 1);
    scroller.hidden = !tree.nodes.length;
    empty.hidden = rows.length > 0;
    empty.textContent = tree.nodes.length ? "No row of this view matches." : data.ifEmpty;
    redraw();
  }

  // Scrolls the table, and not the page, until the selected row and its details are in view.
  function scrollToSelected() {
    const at = rows.indexOf(selected);
    if (at < 0) return;
    for (let pass = 0; pass < 2; pass++) {
      // The first pass draws the details, whose height the second then knows.
      const [top, room] = [topOf(at), scroller.clientHeight - head.offsetHeight];
      const before = scroller.scrollTop;
      const isFar = top < before - 2 * ROW || top > before + room + 2 * ROW;
      const wanted = clamp(
        isFar ? top - room / 4 : before,
        top + ROW + (opened?.height ?? 0) - room,
        Infinity,
      );
      scroller.scrollTop = Math.min(top, wanted);
      if (scroller.scrollTop === before) return;
      redraw();
    }
  }

  function open(isOpen) {
    opened = null;
    if (!isOpen || !selected?.kind) return;
    const inner = details(selected, model.view.membersOf(selected), (node) =>
      tree.select(node, { reveal: true, row: selected }),
    );
    opened = {
      line: el("tr", { className: "details" }, el("td", { colSpan: cells.columns.length }, inner)),
      height: 0,
    };
  }

  function choose(row, isOpen) {
    const members = model.view.membersOf(row);
    const node = members.reduce(
      (most, each) => (tree.time(each) > tree.time(most) ? each : most),
      members[0],
    );
    if (node) tree.select(node, { members, row, isOpen });
  }

  function mark(row, isOpen) {
    selected = row ?? null;
    model.reveal(selected);
    open(isOpen);
    update();
    scrollToSelected();
  }

  function show(name) {
    model = made[name] ??= gridRows(views(name));
    chooser.press(NAMES.indexOf(name));
    content.previousSibling.querySelector("small").textContent = tree.nodes.length
      ? HINTS[name]
      : "";
    scroller.scrollTop = 0;
    drawHead();
    mark(selection.node && model.rowOf(selection.node), Boolean(opened));
  }

  function fold(row, unfolded) {
    model.unfold(row, unfolded);
    update();
  }

  function bringIntoView() {
    mark(selected, true);
    content.parentElement.scrollIntoView({ block: "nearest" });
    table.focus({ preventScroll: true });
  }

  body.onclick = (event) => {
    const row = event.target.closest("tr")?.row;
    if (!row || String(getSelection())) return; // the user is copying a figure
    if (event.target.matches(".fold")) fold(row, !model.isUnfolded(row));
    else choose(row, row !== selected || !opened);
  };
  body.onmousemove = (event) => {
    if (event.target.closest("#details")) return;
    const row = event.target.closest("td:first-child")?.parentElement.row;
    const isCut =
      row && event.target.closest("td").querySelector(".label").textContent !== row.name;
    if (isCut) tooltip.show(event, row.label, row.name !== row.label && el("small", {}, row.name));
    else tooltip.hide();
  };
  body.onmouseleave = tooltip.hide;
  table.onkeydown = (event) => {
    if (event.target !== table || event.altKey || event.ctrlKey || event.metaKey || !rows.length)
      return;
    const at = rows.indexOf(selected);
    const page = Math.floor(scroller.clientHeight / ROW) - 2;
    const steps = {
      ArrowDown: 1,
      ArrowUp: -1,
      PageDown: page,
      PageUp: -page,
      End: Infinity,
      Home: -Infinity,
    };
    const move = (by) => choose(rows[clamp(at + by, 0, rows.length - 1)], Boolean(opened));
    const isFoldable = at >= 0 && model.hasChildren(selected);
    const isUnfolded = isFoldable && model.isUnfolded(selected);
    if (event.key in steps) move(steps[event.key]);
    else if (at < 0) return;
    else if (event.key === "Enter" || event.key === " ") choose(selected, !opened);
    else if (event.key === "ArrowRight" && isUnfolded) move(1);
    else if (event.key === "ArrowRight" && isFoldable) fold(selected, true);
    else if (event.key === "ArrowLeft" && isUnfolded) fold(selected, false);
    else if (event.key === "ArrowLeft" && selected.parent.parent)
      choose(selected.parent, Boolean(opened));
    else return; // at a leaf, the arrow scrolls to further columns
    event.preventDefault();
  };
  scroller.onscroll = draw;
  addEventListener("resize", draw); // a higher window has room for more rows

  tree.onSelect((chosen) => {
    selection = chosen;
    if (chosen.node && !chosen.row && (chosen.reveal || !model.rowOf(chosen.node))) show("tree");
    mark(
      chosen.row ?? (chosen.node && model.rowOf(chosen.node)),
      chosen.isOpen ?? (chosen.reveal || Boolean(opened)),
    );
    if (chosen.reveal && !data.measures.length) bringIntoView(); // or else the graph does it
  });
  paths.onSearch(() => {
    for (const each of Object.values(made)) each.newSearch();
    scroller.scrollTop = 0;
    if (search.isOn()) return update();
    mark(selected, Boolean(opened));
  });
  search.resets.push(() => {
    for (const each of Object.values(made)) each.reset();
    show(model.view.name);
  });

  keepDrawn(content, () => {
    if (!model) return show(data.view);
    drawHead();
    update();
  });
  return { bringIntoView };
})();
