// The table. Only the rows in view are in the document, so it holds any number of them.

const grid = (() => {
  const ROW = 22; // pixels, as in report.css
  const SPARE = 6; // rows drawn beyond each edge
  const NAMES = ["tree", "flat", "bottom-up"];
  const HINTS = {
    tree: "Click a row for its histogram and hot lines.",
    flat: "One row for each name, whoever called it. Totals overlap, and self times do not.",
    "bottom-up": "Each name by its self time. Unfold it for its callers.",
  };
  const PATH = { heading: "path", text: (row) => row.label };
  const KIND = { heading: "kind", text: (row) => row.kind };

  const chooser = tabs("View", ["Tree", "Flat", "Bottom-up"], (index) => show(NAMES[index]));
  chooser.id = "views";
  const content = panel({ id: "table", title: "Paths", controls: tree.nodes.length ? [chooser] : [] });
  const table = el("table", { id: "paths", role: "treegrid", tabIndex: 0, "aria-label": "Paths: arrow keys move and fold, Enter opens a row" });
  const [head, body] = [table.createTHead(), table.createTBody()];
  const scroller = el("div", { className: "scroll" }, table);
  const empty = el("p", { id: "empty" });
  const ruler = el("canvas").getContext("2d");
  ruler.font = "13px system-ui, sans-serif";
  content.append(scroller, empty);

  const made = {};
  let model, columns, rows, pathWidth, indent;
  let selection = { members: [] };
  let selected = null; // a row
  let opened = null; // the details beneath it, as { line, height }
  let drawn = ""; // which rows the document has

  function cellText(column, row) {
    if (column.text) return column.text(row);
    if (!row.kind) return "";
    const value = column.at(row.index);
    if (column.unit === "share") return units.percent(value);
    if (column.unit === "rank") return String(value ?? "-");
    const isBound = column.atLeastIfOpen && value != null && withRole(columns, "open")?.at(row.index);
    return (isBound ? "≥ " : "") + units.text(column.unit, value);
  }

  // Widths are set once, or they would change with the rows in view.
  function widthOf(column) {
    const largest = () => (column.values ?? []).reduce((most, value) => Math.max(most, Math.abs(value ?? 0)), 0);
    const SAMPLES = { share: "100.0%", ns: "000.00 ms", bytes: "000.00 MB", "count/s": "000.00 M/s", "bytes/s": "000.00 MB/s" };
    const sample = column.text ? "deep_copy" : (SAMPLES[column.unit] ?? (column.unit?.startsWith("flops") ? "000.00 MFLOP/s" : ""));
    const texts = [sample, column.values ? units.text(column.unit, largest()) : ""].map((text) => (column.atLeastIfOpen && tree.open.length ? `≥ ${text}` : text));
    return Math.ceil(Math.max(1.15 * ruler.measureText(`${column.heading} ▾`).width, ...texts.map((text) => ruler.measureText(text).width)));
  }

  function drawHead() {
    const room = scroller.clientWidth;
    const isNarrow = room < 600;
    columns = isNarrow ? [PATH, ...model.view.columns, KIND] : [PATH, KIND, ...model.view.columns];
    const widths = columns.slice(1).map((column) => (column.width ??= widthOf(column)) + (isNarrow ? 8 : 16));
    const rest = widths.reduce((sum, width) => sum + width, 0);
    const longest = (model.longest ??= tree.nodes.reduce((most, node) => Math.max(most, 7 * node.label.length + 14 * node.depth + 90), 200));
    pathWidth = Math.floor(Math.max(room - rest, Math.min(longest, (isNarrow ? 0.45 : 0.42) * room)));
    table.style.width = `${pathWidth + rest}px`;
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
      const style = `width: ${at ? widths[at - 1] : pathWidth}px`;
      return el("th", { onclick, style, className: column.text ? "text" : "", "aria-sort": order }, el("button", {}, column.heading));
    };
    head.replaceChildren(el("tr", {}, ...columns.map(heading)));
  }

  const tagsOf = (row) => {
    const members = model.view.membersOf(row);
    return present([members.some(tree.openCalls) && "open", members.some((node) => node.index in data.tree.under) && "lines"]);
  };
  // Past the room for indents, a number says how deep a row is.
  const prefixOf = (row) => (row.depth * indent > pathWidth / 3 ? `[${row.depth}] ` : "") + (row.level > 0 ? "in " : "");
  const indentOf = (row) => Math.min(row.depth * indent, pathWidth / 3);

  function line(row, at, label) {
    const isFoldable = model.hasChildren(row);
    const name = el(
      "td",
      { style: `padding-left: ${indentOf(row)}px` },
      el("span", { className: isFoldable ? "fold" : "leaf" }),
      prefixOf(row) && el("small", {}, prefixOf(row)),
      el(search.isOn() && model.isMatch(row) ? "mark" : "bdi", { className: "label" }, label),
      ...tagsOf(row).map((tag) => el("span", { className: `tag ${tag}` }, tag)),
    );
    const cells = columns.slice(1).map((column) => {
      const cell = el("td", { className: column.text ? "text" : "" }, cellText(column, row));
      if (column.unit === "share") cell.style.setProperty("--share", `${100 * (column.at(row.index) ?? 0)}%`);
      return cell;
    });
    const state = { "aria-level": row.depth + 1, "aria-rowindex": at + 2, "aria-selected": row === selected, "aria-expanded": isFoldable ? model.isUnfolded(row) : null };
    return Object.assign(el("tr", { id: `row-${at}`, className: "row", ...state }, name, ...cells), { row });
  }

  const openedAt = () => (opened ? rows.indexOf(selected) : -1);
  const topOf = (at, details = openedAt()) => at * ROW + (details >= 0 && details < at ? opened.height : 0);

  function draw() {
    const details = openedAt();
    const indexAt = (y) => Math.floor((details >= 0 && y > (details + 1) * ROW ? Math.max(y - opened.height, details * ROW) : y) / ROW);
    const top = Math.min(scroller.scrollTop, Math.max(0, topOf(rows.length, details) - scroller.clientHeight + ROW));
    const [first, end] = [Math.max(0, indexAt(top) - SPARE), Math.min(rows.length, indexAt(top + 0.6 * innerHeight) + SPARE)];
    if (drawn === (drawn = `${first} ${end}`)) return;
    const shown = rows.slice(first, end);
    const widthFor = (row) => pathWidth - indentOf(row) - 26 - ruler.measureText(prefixOf(row)).width - 42 * tagsOf(row).length;
    const labels = fitLabels(ruler, shown.map((row) => ({ text: row.label, width: widthFor(row), keepStart: row.kind === "gpu" && !(row.level > 0) })));
    const lines = shown.map((row, at) => line(row, first + at, labels[at]));
    const gap = (height) => el("tr", { className: "gap", "aria-hidden": true, style: `height: ${height}px` });
    const all = [gap(topOf(first, details)), ...lines, gap(topOf(rows.length, details) - topOf(end, details))];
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
    indent = clamp(pathWidth / 3 / rows.reduce((most, row) => Math.max(most, row.depth), 1), 5, 14);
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
      const wanted = clamp(isFar ? top - room / 4 : before, top + ROW + (opened?.height ?? 0) - room, Infinity);
      scroller.scrollTop = Math.min(top, wanted);
      if (scroller.scrollTop === before) return;
      redraw();
    }
  }

  function open(isOpen) {
    opened = null;
    if (!isOpen || !selected?.kind) return;
    const inner = details(selected, model.view.membersOf(selected), (node) => tree.select(node, { reveal: true, row: selected }));
    opened = { line: el("tr", { className: "details" }, el("td", { colSpan: columns.length }, inner)), height: 0 };
  }

  function choose(row, isOpen) {
    const members = model.view.membersOf(row);
    const node = members.reduce((most, each) => (tree.time(each) > tree.time(most) ? each : most), members[0]);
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
    content.previousSibling.querySelector("small").textContent = tree.nodes.length ? HINTS[name] : "";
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
    const isCut = row && event.target.closest("td").querySelector(".label").textContent !== row.name;
    if (isCut) tooltip.show(event, row.label, row.name !== row.label && el("small", {}, row.name));
    else tooltip.hide();
  };
  body.onmouseleave = tooltip.hide;
  table.onkeydown = (event) => {
    if (event.target !== table || event.altKey || event.ctrlKey || event.metaKey || !rows.length) return;
    const at = rows.indexOf(selected);
    const page = Math.floor(scroller.clientHeight / ROW) - 2;
    const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity };
    const move = (by) => choose(rows[clamp(at + by, 0, rows.length - 1)], Boolean(opened));
    const isFoldable = at >= 0 && model.hasChildren(selected);
    if (event.key in steps) move(steps[event.key]);
    else if (at < 0) return;
    else if (event.key === "Enter" || event.key === " ") choose(selected, !opened);
    else if (event.key === "ArrowRight" && isFoldable) model.isUnfolded(selected) ? move(1) : fold(selected, true);
    else if (event.key === "ArrowLeft" && isFoldable && model.isUnfolded(selected)) fold(selected, false);
    else if (event.key === "ArrowLeft" && selected.parent.parent) choose(selected.parent, Boolean(opened));
    else return; // at a leaf, the arrow scrolls to further columns
    event.preventDefault();
  };
  scroller.onscroll = draw;

  tree.onSelect((chosen) => {
    selection = chosen;
    if (chosen.node && !chosen.row && (chosen.reveal || !model.rowOf(chosen.node))) show("tree");
    mark(chosen.row ?? (chosen.node && model.rowOf(chosen.node)), chosen.isOpen ?? (chosen.reveal || Boolean(opened)));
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
    if (opened) opened.line.firstChild.colSpan = columns.length;
    update();
  });
  return { bringIntoView };
})();
