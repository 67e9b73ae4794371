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

  const input = el("input", {
    id: "search",
    type: "search",
    placeholder: "Find a name or a path ( / )",
    "aria-label": "Find a name or a path",
  });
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

  function deviceShare() {
    const total = withRole(data.measures, "device_time")?.total;
    const column = withRole(data.tree.columns, "device_time");
    if (!total || !column?.inclusive || !matches.length) return null;
    return (
      outermost(matches, (node) => node.kind).reduce(
        (sum, node) => sum + column.values[node.index],
        0,
      ) / total
    );
  }

  function describe() {
    previous.hidden = next.hidden = !matches.length;
    if (!paths.sought.length) return (count.textContent = "");
    const total = units.count(matches.length, "match", "matches");
    const shares = Object.entries({ wall: tree.shareOf(matches), device: deviceShare() }).filter(
      ([, share]) => share !== null,
    );
    const position = current < 0 ? "" : `${units.text("count", current + 1)} of `;
    count.textContent =
      position +
      total +
      shares.map(([of, share]) => `, ${units.percent(share)} of ${of} time`).join("");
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

  paths.onSearch((text) => {
    if (input.value !== text) input.value = text;
    [matches, current] = [[], -1];
    if (paths.sought.length) nodes.forEach(visit);
    else before.fill(0);
    describe();
  });

  input.oninput = () => paths.search(input.value);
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
