// What opens beneath a row of the table: its whole name and path, histograms, and the tools' lines.

function details(row, members, onShow) {
  const MOST_PATHS = 5;
  const { under, histograms } = data.tree;
  const weight = (node) => tree.time(node) + tree.openTime(node);
  const heaviest = [...members].sort((a, b) => weight(b) - weight(a));
  const pathText = (node) =>
    chainOf(node)
      .map((each) => each.label)
      .join("/");
  const isList = members.length > 1;

  // A name's lines stay apart for each of its paths, since each is a share of that path's time.
  const lines = heaviest
    .filter((node) => node.index in under)
    .map((node) =>
      el(
        "div",
        { className: "lines" },
        isList && el("small", {}, `in ${node.parent.label ?? "no region"}`),
        ...under[node.index].map((text) => el("pre", {}, text)),
      ),
    );
  const links = heaviest
    .slice(0, MOST_PATHS)
    .map((node) =>
      el(
        "div",
        { className: "path" },
        data.measures.length > 0 &&
          el("button", { className: "link", onclick: () => onShow(node) }, "Show in graph"),
        " ",
        el("small", { title: pathText(node) }, el("bdi", {}, pathText(node))),
      ),
    );
  const more =
    members.length > MOST_PATHS &&
    el("small", {}, `and ${units.count(members.length - MOST_PATHS, "lighter path")}`);
  return el(
    "div",
    { id: "details" },
    el("p", { className: "name" }, row.name, " ", el("small", {}, row.kind)),
    ...links,
    more,
    el(
      "div",
      { className: "parts" },
      ...histograms.map((each) => histogram(each, members)),
      lines.length > 0 && el("div", {}, ...lines),
    ),
  );
}
