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
    const parts = text.trim().toLowerCase().split(/\s*\/\s*/);
    paths.sought = parts.some(Boolean) ? parts : [];
    for (const listener of paths.listeners.search) listener(text);
  },

  onSelect: (listener) => paths.listeners.select.push(listener),
  onSearch: (listener) => paths.listeners.search.push(listener),

  isSelected: (path) => paths.selected?.length === path.length && path.every((name, at) => name === paths.selected[at]),

  // Whether the search finds the path's last name. "fit/lloyd" finds a name that holds "lloyd"
  // directly beneath one that holds "fit". Slashes in a name divide it in the same way.
  matches(path) {
    const { sought } = paths;
    const pieces = path.join("/").toLowerCase().split("/");
    const endsAt = (last) => sought.every((part, at) => pieces[last + 1 - sought.length + at]?.includes(part));
    const own = path.at(-1)?.split("/") ?? [];
    return sought.length > 0 && own.some((_, back) => endsAt(pieces.length - 1 - back));
  },
};
