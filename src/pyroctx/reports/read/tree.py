"""The paths of many files as one tree, whose nodes are numbered parents first."""

from __future__ import annotations

from pyroctx.reports.read.files import ROOT, File

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Tree:
    """Under --per, each rank, process or thread has a group node, which takes ROOT's place."""

    def __init__(self) -> None:
        self.parents = [ROOT]
        self.names = [""]
        self.kinds = [""]
        self.groups: dict[int, dict[str, Any]] = {ROOT: {}}  # the keys that its rows get
        self._nodes: dict[tuple[int, str, str], int] = {}
        self._last: list[Any] = []  # the group, the paths and the nodes of the last file

    def fork(self) -> Tree:
        """An independent copy, in which the nodes have the same numbers."""
        twin = Tree()
        vars(twin).update({name: each.copy() for name, each in vars(self).items()})
        return twin

    def child(self, parent: int, name: str, kind: str) -> int:
        node = self._nodes.setdefault((parent, name, kind), len(self.parents))
        if node == len(self.parents):
            self.parents.append(parent)
            self.names.append(name)
            self.kinds.append(kind)
        return node

    def group(self, keys: dict[str, Any]) -> int:
        node = self.child(ROOT, repr(keys), "group") if keys else ROOT
        self.groups[node] = keys
        return node

    def add(self, file: File, group: int = ROOT) -> dict[int, int]:
        """The node for each path id of the file. A filtered name maps to its parent."""
        if self._last[:2] == [group, file.paths]:  # as for the ranks of a job, mostly
            return dict(self._last[2])
        nodes = {ROOT: group}
        for number, (above, name, kind, hidden) in file.paths.items():
            parent = nodes[above]
            nodes[number] = parent if hidden else self.child(parent, name, kind)
        # A large file's paths would stay in the memory of the user's process.
        self._last = [group, dict(file.paths), dict(nodes)] if len(nodes) < 5000 else []
        return nodes

    def chain(self, node: int) -> list[int]:
        """The node's group, its ancestors and itself."""
        nodes = [node]
        while node not in self.groups:
            node = self.parents[node]
            nodes.append(node)
        return nodes[::-1]

    def path(self, node: int) -> list[str]:
        return [self.names[each] for each in self.chain(node)[1:]]

    def copy(self, node: int, group: int) -> int:
        """The same path in another group."""
        for each in self.chain(node)[1:]:
            group = self.child(group, self.names[each], self.kinds[each])
        return group
