"""The paths of many files as one tree, whose nodes are numbered parents first."""

from pyroctx.reports.files import ROOT, RecordFile


class Tree:
    def __init__(self) -> None:
        self.parents = [ROOT]
        self.names = [""]
        self.kinds = [""]
        self._nodes: dict[tuple[int, str, str], int] = {}

    def child(self, parent: int, name: str, kind: str) -> int:
        node = self._nodes.setdefault((parent, name, kind), len(self.parents))
        if node == len(self.parents):
            self.parents.append(parent)
            self.names.append(name)
            self.kinds.append(kind)
        return node

    def add(self, file: RecordFile) -> dict[int, int]:
        """The node for each path id of the file. A filtered name stands for its parent."""
        nodes = {ROOT: ROOT}
        for number, path in file.paths.items():
            parent = nodes[path.parent]
            nodes[number] = parent if path.hidden else self.child(parent, path.name, path.kind)
        return nodes

    def path(self, node: int) -> list[str]:
        names = []
        while node != ROOT:
            names.append(self.names[node])
            node = self.parents[node]
        return names[::-1]
