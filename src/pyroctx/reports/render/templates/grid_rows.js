// Which of a view's rows the table lists, and in which order: sorting, folding and searching.

function gridRows(view) {
  const FEW = 200; // rows. A tree of no more starts unfolded
  const HEAVY = 0.05; // of the longest time. A larger one is unfolded down to rows that took more
  const isTree = view.name === "tree";
  const collator = new Intl.Collator("en", { numeric: true });
  const weight = (node) => tree.time(node) + tree.openTime(node);
  const longest = tree.nodes.reduce((most, node) => Math.max(most, weight(node)), 0);
  const holdsOpen = new Set();
  for (let node of tree.open)
    while (node.parent && !holdsOpen.has(node.parent)) holdsOpen.add((node = node.parent));

  let sorting = view.sorting;
  let sorted = new Map();
  // What the user has folded or unfolded. A search has its own, so that the tree comes back as it was.
  const [chosen, chosenInSearch] = [new Map(), new Map()];
  let pinned = new Set(); // the selected row and its ancestors, which a search does not hide

  const isHeavy = (node) => weight(node) > HEAVY * longest;
  const leadsToHeavy = (node) =>
    isHeavy(node) && (!node.parent.kind || node.children.some(isHeavy));

  function startsUnfolded(row) {
    if (!row.kind) return true;
    if (isTree) return tree.nodes.length <= FEW || leadsToHeavy(row) || holdsOpen.has(row);
    return view.name === "bottom-up" && row.level === 0 && childrenOf(row.parent)[0] === row;
  }

  // While searching, a folded row still shows the matches beneath it.
  const isUnfolded = (row) =>
    search.isOn() ? (chosenInSearch.get(row) ?? false) : (chosen.get(row) ?? startsUnfolded(row));
  const isMatch = (row) =>
    isTree ? search.finds(row) : row.level <= 0 && view.membersOf(row).some(search.finds);
  const leadsToMatch = (row) =>
    isTree
      ? search.findsWithin(row)
      : row.kind
        ? isMatch(row)
        : view.membersOf(row).some(search.findsWithin);

  function childrenOf(row) {
    const children = view.childrenOf(row);
    if (!sorting || children.length < 2) return children;
    if (!sorted.has(row)) {
      const { column, up } = sorting;
      const value = (each) => column.at(each.index) ?? (up ? Number.MAX_VALUE : -Number.MAX_VALUE); // unknown is last
      const rising = column.text
        ? (a, b) => collator.compare(column.text(a), column.text(b))
        : (a, b) => value(a) - value(b);
      sorted.set(row, [...children].sort(up ? rising : (a, b) => rising(b, a)));
    }
    return sorted.get(row);
  }

  function list() {
    const rows = [];
    const isSearching = search.isOn();
    const add = (parent) => {
      const showsAll = parent.parent ? isUnfolded(parent) : !isSearching;
      if (!showsAll && (!isSearching || (!isTree && parent.kind && !pinned.has(parent)))) return;
      childrenOf(parent).forEach((row) => {
        if (!showsAll && !leadsToMatch(row) && !pinned.has(row)) return;
        rows.push(row);
        if (row.children?.length !== 0) add(row);
      });
    };
    add(view.root);
    return rows;
  }

  // The row that stands for a node of the tree, if the view has one.
  function rowOf(node) {
    if (isTree) return node;
    const [top] = chainOf(node);
    const group = top.kind
      ? view.root
      : view.childrenOf(view.root).find((row) => row.name === top.name);
    return node.kind
      ? group &&
          view.childrenOf(group).find((row) => row.name === node.name && row.kind === node.kind)
      : group;
  }

  return {
    view,
    list,
    rowOf,
    isMatch,
    isUnfolded,
    hasChildren: (row) =>
      row.children
        ? row.children.length > 0
        : !row.kind || (view.name === "bottom-up" && view.childrenOf(row).length > 0),
    sorting: () => sorting,
    unfold: (row, unfolded) => (search.isOn() ? chosenInSearch : chosen).set(row, unfolded),
    reveal(row) {
      pinned = new Set(row ? chainOf(row) : []);
      for (const above of pinned) if (above !== row) chosen.set(above, true);
    },
    sortBy(column) {
      sorting = { column, up: sorting?.column === column ? !sorting.up : Boolean(column.text) };
      sorted = new Map();
    },
    newSearch() {
      chosenInSearch.clear();
      pinned = new Set();
    },
    reset() {
      chosen.clear();
      if (sorting !== view.sorting) sorted = new Map();
      sorting = view.sorting;
    },
  };
}
