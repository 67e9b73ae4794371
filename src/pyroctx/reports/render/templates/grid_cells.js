// The table's columns and their widths, and the elements for its rows.

const gridCells = (() => {
  const PATH = { heading: "path", text: (row) => row.label };
  const KIND = { heading: "kind", text: (row) => row.kind };
  // The widest figures of each unit.
  const WIDEST = {
    share: "100.0%",
    ns: "000.00 ms",
    bytes: "000.00 MB",
    flops: "000.00 MFLOP",
    "count/s": "000.00 M/s",
    "bytes/s": "000.00 MB/s",
    "flops/s": "000.00 MFLOP/s",
  };
  const TAG = 42; // pixels, as in report.css
  const FOLD = 26;
  const INDENT = 14;
  const ruler = el("canvas").getContext("2d");
  ruler.font = "13px system-ui, sans-serif";
  const measure = (text) => ruler.measureText(text).width;
  // Roughly, the room that would show every name whole.
  const longest = tree.nodes.reduce(
    (most, node) => Math.max(most, 7 * node.label.length + INDENT * node.depth + FOLD + 1.5 * TAG),
    200,
  );

  // Widths are set once, or they would change with the rows in view.
  function widthOf(column) {
    const largest = column.values?.reduce((most, value) => Math.max(most, Math.abs(value ?? 0)), 0);
    const texts = column.text
      ? ["deep_copy"]
      : [WIDEST[column.unit] ?? "", units.text(column.unit, largest)];
    const bound = column.atLeastIfOpen && tree.open.length ? "≥ " : "";
    const heading = 1.15 * measure(`${column.heading} ▾`); // it is bold
    return Math.ceil(Math.max(heading, ...texts.map((text) => measure(bound + text))));
  }

  return function (model, room) {
    const { view } = model;
    const isNarrow = room < 600;
    const others = isNarrow ? [...view.columns, KIND] : [KIND, ...view.columns];
    const widths = others.map((column) => (column.width ??= widthOf(column)) + (isNarrow ? 8 : 16));
    const rest = widths.reduce((sum, width) => sum + width);
    const pathWidth = Math.floor(Math.max(room - rest, Math.min(longest, 0.44 * room)));
    const deepest = pathWidth / 3; // indent
    let step = INDENT;

    const indentOf = (row) => Math.min(row.depth * step, deepest);
    // Past the room for indents, a number says how deep a row is.
    const prefixOf = (row) =>
      (row.depth * step > deepest + 1 ? `[${row.depth}] ` : "") + (row.level > 0 ? "in " : "");

    function tagsOf(row) {
      const members = view.membersOf(row);
      return present([
        members.some(tree.openCalls) && "open",
        members.some((node) => node.index in data.tree.under) && "lines",
      ]);
    }

    function cell(column, row) {
      if (column.text) return el("td", { className: "text" }, column.text(row));
      if (!row.kind) return el("td");
      const value = column.at(row.index);
      if (column.unit === "share")
        return el("td", { style: `--share: ${100 * value}%` }, units.percent(value));
      if (column.unit === "rank") return el("td", {}, String(value ?? "-"));
      const isBound =
        column.atLeastIfOpen && value != null && withRole(others, "open")?.at(row.index);
      return el("td", {}, (isBound ? "≥ " : "") + units.text(column.unit, value));
    }

    // A search shows some children of a row that is not unfolded.
    function pathCell(row, label, showsChildren) {
      const fold = showsChildren && !model.isUnfolded(row) ? "fold partly" : "fold";
      return el(
        "td",
        { style: `padding-left: ${indentOf(row)}px` },
        el("span", { className: model.hasChildren(row) ? fold : "leaf" }),
        prefixOf(row) && el("small", {}, prefixOf(row)),
        el(search.isOn() && model.isMatch(row) ? "mark" : "bdi", { className: "label" }, label),
        ...tagsOf(row).map((tag) => el("span", { className: `tag ${tag}` }, tag)),
      );
    }

    // Each element has its row as `row`.
    function lines(rows, first, end, selected) {
      const entries = rows.slice(first, end).map((row) => ({
        text: row.label,
        width: pathWidth - indentOf(row) - FOLD - measure(prefixOf(row)) - TAG * tagsOf(row).length,
        keepStart: row.kind === "gpu" && !(row.level > 0),
      }));
      return fitLabels(ruler, entries).map((label, offset) => {
        const at = first + offset;
        const row = rows[at];
        const showsChildren = rows[at + 1]?.parent === row;
        const properties = {
          id: `row-${at}`,
          className: "row",
          "aria-level": row.depth + 1,
          "aria-rowindex": at + 2,
          "aria-selected": row === selected,
          "aria-expanded": model.hasChildren(row) ? showsChildren : null,
        };
        const cells = others.map((column) => cell(column, row));
        return Object.assign(el("tr", properties, pathCell(row, label, showsChildren), ...cells), {
          row,
        });
      });
    }

    function indentFor(rows) {
      const depth = rows.reduce((most, row) => Math.max(most, row.depth), 1);
      step = clamp(deepest / depth, 5, INDENT);
    }

    return { columns: [PATH, ...others], widths: [pathWidth, ...widths], lines, indentFor };
  };
})();
