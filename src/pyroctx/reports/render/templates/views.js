// The three views of the table. Each has `columns`, a `root` row, and `childrenOf(row)`.
// `membersOf(row)` gives the tree's nodes that a row stands for.

const views = (() => {
  const MERGES = { sum: (a, b) => a + b, tree: (a, b) => a + b, min: Math.min, max: Math.max };
  const calls = withRole(data.tree.columns, "calls")?.values;

  // The column "wall", after the time that it is the share of: see wall.py.
  function withShare(columns, role) {
    const at = columns.findIndex((column) => column.role === role);
    const opened = role === "time" ? withRole(columns, "open_time")?.values : null;
    const share = (index) => {
      const time = columns[at].values[index];
      return time == null ? null : (time + (opened?.[index] ?? 0)) / tree.wall;
    };
    const all = columns.map((column) => ({ ...column, at: (index) => column.values[index] }));
    if (at >= 0 && tree.hasShares)
      all.splice(at + 1, 0, { heading: "wall", unit: "share", at: share });
    return all;
  }

  // The members of a bottom-up row, by the name that called them, `level` steps up.
  function byCaller(members, level) {
    const groups = new Map();
    for (const member of members) {
      let caller = member;
      for (let step = 0; step < level; step++) caller = caller.parent;
      if (!caller.kind) continue;
      // A caller's row has the kind of what it calls, so its own kind does not count.
      const key = level ? caller.name : caller.id;
      if (groups.has(key)) groups.get(key).members.push(member);
      else groups.set(key, { caller, members: [member] });
    }
    return groups;
  }

  const descendants = (node) => tree.nodes.slice(node.index + 1, node.end);

  function merged(column, members, outer) {
    const { values, merge } = column;
    let result = null;
    // Where a name recurses, its outermost call covers the others.
    for (const { index } of column.inclusive && merge !== "min" && merge !== "max"
      ? outer
      : members) {
      const value = values[index];
      // A path in which no call has ended has 0 for its shortest.
      if (value == null || (merge === "min" && value === 0 && calls?.[index] === 0)) continue;
      result = result === null ? value : MERGES[merge](result, value);
    }
    return result;
  }

  // Adds up the tree by name. Rows are made when their parent is first unfolded.
  function byName(isBottomUp) {
    const sources = data.tree.columns.filter((column) => column.merge in MERGES);
    const columns = sources.map((column) => ({ ...column, values: [] }));
    let count = 0;

    function rowOf(parent, { name, label, id }, kind, members, level) {
      const outer = members.length > 1 ? outermost(members) : members;
      for (let at = 0; at < sources.length; at++)
        columns[at].values.push(kind ? merged(sources[at], members, outer) : null);
      return {
        index: count++,
        depth: parent.depth + 1,
        id,
        name,
        label,
        kind,
        parent,
        members,
        level,
        children: null,
      };
    }

    function childrenOf(row) {
      if (row.children) return row.children;
      if (!row.parent && tree.nodes[0]?.kind === "") {
        return (row.children = tree.root.children.map((group) =>
          rowOf(row, group, "", [group], -1),
        ));
      }
      const level = row.level + 1;
      const groups =
        level && !isBottomUp
          ? []
          : byCaller(level ? row.members : descendants(row.members[0]), level).values();
      return (row.children = Array.from(groups, ({ caller, members }) =>
        rowOf(row, caller, members[0].kind, members, level),
      ));
    }

    const root = {
      depth: -1,
      level: -1,
      kind: "",
      parent: null,
      members: [tree.root],
      children: null,
    };
    const shown = withShare(columns, isBottomUp ? "self_time" : "time");
    const weight = withRole(shown, "self_time") ?? withRole(shown, "device_time") ?? shown[0];
    return {
      root,
      columns: shown,
      childrenOf,
      membersOf: (row) => row.members,
      sorting: weight && { column: weight, up: false },
    };
  }

  // The rows that --flat or --bottom-up asked for, with every column.
  function listed(isBottomUp) {
    const { root, nodes } = linkRows(data.listing);
    const labels = new Map(tree.nodes.map((node) => [node.name, node.label])); // so that kernels are numbered alike
    for (const row of nodes) {
      row.level = row.kind ? (row.parent.level ?? -1) + 1 : -1;
      row.label = labels.get(row.name) ?? row.label;
    }
    const groupOf = (row) =>
      row.parent ? tree.root.children.find((group) => group.name === row.name) : tree.root;

    function membersOf(row) {
      if (!row.kind) return [groupOf(row) ?? tree.root];
      const { parent, level } = row;
      const keyOf = (name, kind) => (level ? name : `${kind} ${name}`);
      if (!parent.callers) {
        const groups = byCaller(
          level ? membersOf(parent) : descendants(membersOf(parent)[0]),
          level,
        );
        parent.callers = new Map(
          [...groups.values()].map(({ caller, members }) => [
            keyOf(caller.name, caller.kind),
            members,
          ]),
        );
      }
      return parent.callers.get(keyOf(row.name, row.kind)) ?? [];
    }

    return asGiven(data.listing, root, isBottomUp ? "self_time" : "time", membersOf);
  }

  function asGiven({ columns, sortedBy }, root, role, membersOf) {
    const shown = withShare(columns, role);
    const column = shown.find((each) => sortedBy && each.key === sortedBy);
    return {
      root,
      columns: shown,
      childrenOf: (row) => row.children,
      membersOf,
      sorting: column && { column, up: false },
    };
  }

  const made = {};
  return function view(name) {
    const make = name === data.view ? listed : byName;
    made[name] ??=
      name === "tree"
        ? asGiven(data.tree, tree.root, "time", (row) => [row])
        : make(name === "bottom-up");
    return Object.assign(made[name], { name });
  };
})();
