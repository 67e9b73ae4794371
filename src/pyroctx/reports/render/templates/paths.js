// The path that is selected and the text that is sought, which all of a page's panels share.
// A path is an array of names, the outermost first.

const paths = {
  selected: null,
  sought: [], // the parts of the search text between its slashes, in lower case
  listeners: { select: [], search: [] },

  // `about` may have the row's `kind` and `rank`, and `reveal: true` to scroll the page to it.
  select(path, about = {}) {
    paths.selected = path;
    for (const listener of paths.listeners.select) listener(path, about);
  },

  search(text) {
    const parts = text
      .toLowerCase()
      .split("/")
      .map((part) => part.trim().replace(/^(…|\.{3})|(…|\.{3})$/g, ""));
    paths.sought = parts.filter(Boolean);
    for (const listener of paths.listeners.search) listener(text);
  },

  onSelect: (listener) => paths.listeners.select.push(listener),
  onSearch: (listener) => paths.listeners.search.push(listener),

  isSelected: (path) =>
    paths.selected?.length === path.length && path.every((name, at) => name === paths.selected[at]),

  // "fit/lloyd" finds a name that holds "lloyd", anywhere beneath one that holds "fit".
  // `found` is how many parts were found above a name, which is in lower case. Returns that count
  // after the name, which is that of all parts if the name matches. It may have slashes itself.
  advance(found, name) {
    const { sought } = paths;
    let count = Math.min(found, sought.length - 1);
    let from = 0;
    while (count < sought.length && (from = name.indexOf(sought[count], from)) >= 0) {
      from = name.indexOf("/", from + sought[count++].length) + 1;
      if (!from) break;
    }
    return count;
  },

  // Whether the search finds the path's last name.
  matches(path) {
    const { length } = paths.sought;
    return (
      length > 0 &&
      path.reduce((found, name) => paths.advance(found, name.toLowerCase()), 0) === length
    );
  },
};

// The field for the search text.
function searchBox() {
  const input = el("input", {
    id: "search",
    type: "search",
    placeholder: "Find a name or a path ( / )",
    "aria-label": "Find a name or a path",
  });
  input.oninput = () => paths.search(input.value);
  paths.onSearch((text) => {
    if (input.value !== text) input.value = text;
  });
  return input;
}
