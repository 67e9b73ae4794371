// The report's rows as a tree of nodes, and which of them are selected.

// Links the rows of page_rows.encode. A node's figures stand at its `index` in each column, and
// its descendants are the nodes from there up to `end`. Under --per, a group is a node of no kind.
function linkRows({ names, kinds, shortNames, named, depths, ranks }) {
  const root = { index: -1, end: named.length, depth: -1, kind: "", parent: null, children: [] };
  const above = [root];
  const nodes = named.map((id, index) => {
    const parent = above[depths[index]];
    const node = {
      index,
      end: index + 1,
      depth: depths[index],
      id, // the same for all nodes of one name and kind
      name: names[id],
      label: shortNames[id] ?? names[id],
      kind: kinds[id],
      rank: kinds[id] ? parent.rank : ranks[index],
      parent,
      children: [],
    };
    parent.children.push(node);
    return (above[node.depth + 1] = node);
  });
  for (let at = nodes.length - 1; at >= 0; at--)
    nodes[at].parent.end = Math.max(nodes[at].parent.end, nodes[at].end);
  return { root, nodes };
}

// From the outermost in, with the node and without the root.
function chainOf(node) {
  const chain = [];
  for (; node.parent; node = node.parent) chain.push(node);
  return chain.reverse();
}

const pathOf = (node) => chainOf(node).flatMap((each) => (each.kind ? [each.name] : []));
const OUTSIDE = "(outside regions)";
const isOutside = (node) => node.name === OUTSIDE && !node.parent.kind;
const contains = (outer, inner) => outer.index <= inner.index && inner.index < outer.end;
const withRole = (columns, role) => columns.find((column) => column.role === role);

// Of nodes in the tree's order, those that are not inside another: their times do not overlap.
function outermost(nodes, counts = () => true) {
  let end = 0;
  return nodes.filter((node) => node.index >= end && counts(node) && (end = node.end));
}

const tree = (() => {
  const { root, nodes } = linkRows(data.tree);
  const valueOf = (role) => {
    const values = withRole(data.tree.columns, role)?.values ?? [];
    return (node) => values[node.index] ?? 0;
  };
  const [time, openCalls, openTime] = ["time", "open", "open_time"].map(valueOf);
  const wall = data.wall * data.summedRanks; // a row adds up its ranks, so it is their mean that counts
  const hasShares = Boolean(wall) && withRole(data.tree.columns, "time")?.sampled === false;

  // The node of a path. Where kinds or groups have it several times, `about` says which is meant.
  function find(path, about = {}) {
    let found = nodes[0]?.kind === "" ? root.children : [root];
    for (const name of path)
      found = found.flatMap((node) => node.children.filter((child) => child.name === name));
    const fit = (node) => 2 * (node.rank === about.rank) + (node.kind === about.kind);
    return found.filter((node) => node.kind).sort((a, b) => fit(b) - fit(a))[0];
  }

  // `members` are all the nodes that are meant, where a row stands for a name.
  const select = (node, about = {}) =>
    paths.select(pathOf(node), { kind: node.kind, rank: node.rank, node, ...about });

  // The listener gets `node`, `members`, `from` and `reveal`. No node means that none is selected.
  function onSelect(listener) {
    paths.onSelect((path, about) => {
      const node = about.node ?? (path ? find(path, about) : undefined);
      listener({ members: node ? [node] : [], ...about, node });
    });
  }

  // The part of the wall time that these nodes cover, for the mean rank, or null.
  function shareOf(members) {
    const timed = outermost(members, (node) => node.kind && node.kind !== "gpu");
    if (!hasShares || !timed.length) return null;
    if (timed.length > 1 && timed.some((node) => node.kind === "range")) return null; // they overlap
    const ranks =
      timed[0].rank !== timed.at(-1).rank
        ? new Set(root.children.map((node) => node.rank)).size
        : 1;
    return timed.reduce((sum, node) => sum + time(node) + openTime(node), 0) / wall / ranks;
  }

  const open = nodes.filter(openCalls);
  return {
    root,
    nodes,
    open,
    time,
    openCalls,
    openTime,
    wall,
    hasShares,
    find,
    select,
    onSelect,
    shareOf,
  };
})();
