// The bar that stays at the top: the search, with its matches, and the reset.

const search = (() => {
  const { nodes } = tree;
  const { names, shortNames } = data.tree;
  const lowered = names.map((name, id) =>
    (id in shortNames ? `${shortNames[id]}\n${name}` : name).toLowerCase(),
  );
  const found = new Uint16Array(nodes.length); // how many parts of the text, down to each node
  const before = new Uint32Array(nodes.length + 1); // how many matches come before each node
  let matches = [];
  let current = -1;

  const input = searchBox();
  const count = el("span", { id: "matches", role: "status" });
  const previous = el(
    "button",
    { "aria-label": "Previous match", hidden: true, onclick: () => step(-1) },
    "↑",
  );
  const next = el(
    "button",
    { "aria-label": "Next match", hidden: true, onclick: () => step(1) },
    "↓",
  );
  const bar = el(
    "div",
    { id: "bar" },
    input,
    previous,
    next,
    count,
    el("button", { id: "reset", title: "Escape", onclick: reset }, "Reset"),
  );
  document.querySelector("main").before(bar);

  // As in ", 12.0% of wall time".
  function shares() {
    const texts = [];
    const wall = tree.shareOf(matches);
    if (wall !== null) texts.push(`, ${units.percent(wall)} of wall time`);
    const device = withRole(data.measures, "device_time");
    const column = withRole(data.tree.columns, "device_time");
    if (device?.total && column?.inclusive && matches.length) {
      const outer = outermost(matches, (node) => node.kind);
      const time = outer.reduce((sum, node) => sum + column.values[node.index], 0);
      texts.push(`, ${units.percent(time / device.total)} of ${device.label}`);
    }
    return texts.join("");
  }

  function describe() {
    previous.hidden = next.hidden = !matches.length;
    const position = current < 0 ? "" : `${units.text("count", current + 1)} of `;
    const total = units.count(matches.length, "match", "matches");
    count.textContent = paths.sought.length ? position + total + shares() : "";
  }

  function step(by) {
    if (!matches.length) return;
    current = (Math.max(current, by < 0 ? 0 : -1) + by + matches.length) % matches.length;
    tree.select(matches[current]);
    describe();
  }

  function reset() {
    paths.select(null);
    paths.search("");
    for (const listener of search.resets) listener();
  }

  function visit(node, index) {
    found[index] = paths.advance(node.depth ? found[node.parent.index] : 0, lowered[node.id]);
    if (found[index] === paths.sought.length) matches.push(node);
    before[index + 1] = matches.length;
  }

  paths.onSearch(() => {
    [matches, current] = [[], -1];
    if (paths.sought.length) nodes.forEach(visit);
    else before.fill(0);
    describe();
  });

  input.onkeydown = (event) => {
    if (event.key === "Enter" && !event.isComposing) step(event.shiftKey ? -1 : 1);
  };
  addEventListener("keydown", (event) => {
    if (
      event.defaultPrevented ||
      event.isComposing ||
      event.ctrlKey ||
      event.metaKey ||
      event.altKey
    )
      return;
    if (event.key === "Escape") reset();
    if (event.key === "/" && event.target !== input) {
      event.preventDefault();
      input.focus();
      input.select();
    }
  });

  return {
    resets: [], // what else the reset does
    isOn: () => paths.sought.length > 0,
    finds: (node) => before[node.index + 1] > before[node.index],
    findsWithin: (node) => before[node.end] > before[node.index], // it, or a descendant
  };
})();
