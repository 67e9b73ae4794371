// What the pages of diff and scaling share: verdicts, ranked bars, and a table of all paths.

for (const row of data.rows) row.path = row.path.map((number) => data.names[number]);

const signed = (unit, value) => `${value > 0 ? "+" : ""}${units.text(unit, value)}`;

function verdictBoxes(verdicts) {
  return verdicts.map(({ tone, text, items }) =>
    el(
      "div",
      { className: `outcome ${tone}` },
      el("p", {}, text),
      items.length > 0 && el("ul", {}, ...items.map((item) => el("li", {}, item))),
    ),
  );
}

// A row's label. Its tooltip has the whole path.
function pathLabel(tag, row, properties) {
  const element = el(tag, properties, ...wrappable(row.label));
  tooltip.follow(element, () => [row.path.join("/")]);
  return element;
}

// bars: [{ row, size, tone, text, remark }]. One of the size `longest` fills its place.
function rankedBars(bars, longest) {
  const items = bars.map(({ row, size, tone, text, remark }) =>
    el(
      "li",
      { className: tone },
      pathLabel("button", row, {
        className: "link",
        onclick: () => paths.select(row.path, { row }),
      }),
      el("div", {}, el("i", { style: `width: ${(100 * Math.abs(size)) / longest}%` })),
      el("span", {}, el("b", {}, text), " ", el("small", {}, remark)),
    ),
  );
  return el("ol", { className: "ranked" }, ...items);
}

// Returns show(rows, headings, cellsOf), where cellsOf(row) makes the cells after the path.
function pathTable(hint, controls = []) {
  const AT_ONCE = 200;
  const input = searchBox();
  const count = el("small", { id: "matches", role: "status" });
  const [head, body] = [el("thead"), el("tbody")];
  const more = el("button", { id: "more", onclick: () => extend(5 * AT_ONCE) });
  const frame = el(
    "div",
    { className: "scroll", tabIndex: 0, "aria-label": "All paths" },
    el("table", {}, head, body),
  );
  panel({ id: "paths", title: "All paths", hint, controls: [...controls, input, count] }).append(
    frame,
    more,
  );
  let [all, listed, cells] = [[], [], null];

  function extend(by) {
    const next = body.children.length;
    body.append(
      ...listed
        .slice(next, next + by)
        .map((row) => el("tr", { tabIndex: -1 }, pathLabel("td", row), ...cells(row))),
    );
    const left = listed.length - body.children.length;
    Object.assign(more, {
      hidden: !left,
      textContent: `Show more (${units.count(left, "row")} not shown)`,
    });
  }

  function list() {
    listed = paths.sought.length ? all.filter((row) => paths.matches(row.path)) : all;
    count.textContent = paths.sought.length ? units.count(listed.length, "match", "matches") : "";
    body.replaceChildren();
    extend(AT_ONCE);
  }

  paths.onSearch(list);
  paths.onSelect((path, { row }) => {
    // A row that is far down is brought up by a search for it.
    if (!listed.slice(0, body.children.length).includes(row)) paths.search(path.join("/"));
    extend(Math.max(0, listed.indexOf(row) + 1 - body.children.length));
    [...body.children].forEach((each, at) =>
      each.setAttribute("aria-selected", listed[at] === row),
    );
    body.children[listed.indexOf(row)]?.focus();
  });
  addEventListener("keydown", (event) => {
    if (event.key === "Escape") paths.search("");
    if (event.key !== "/" || event.target === input || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    input.focus();
  });

  return (rows, headings, cellsOf) => {
    [all, cells] = [rows, cellsOf];
    head.replaceChildren(
      el("tr", {}, ...["path", ...headings].map((text) => el("th", { scope: "col" }, text))),
    );
    list();
  };
}
