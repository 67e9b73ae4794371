"""Which rows a report has, and in which order: the tree or the flat list, the heaviest first."""

from __future__ import annotations

from pyroctx.hooks.kinds import NAMES
from pyroctx.reports import shapes
from pyroctx.reports.figure import adds_up
from pyroctx.reports.merge.sheet import Sheet
from pyroctx.reports.merge.tool import Tool
from pyroctx.reports.model import DEVICE_KIND, OUTSIDE
from pyroctx.reports.read.tree import Tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import Any

_KNOWN = frozenset(NAMES)
_TOP_KERNELS = 8


def complete(tree: Tree, sheet: Sheet) -> None:
    """Add a row for what happened outside all regions, and sum the `tree` columns upwards."""
    for group in tree.groups.keys() & sheet.places.keys():
        figures = {name: sheet.select(name, [group]) for name in sheet.rules}
        sheet.add([tree.child(group, OUTSIDE, "region")], figures, {})
    places, parents = sheet.places, tree.parents
    if (
        "tree" in sheet.rules.values()
    ):  # a window has no row for an ancestor that did nothing itself
        while lacking := {parents[node] for node in places} - places.keys() - tree.groups.keys():
            sheet.add(sorted(lacking), {}, {})
    for name in (name for name, rule in sheet.rules.items() if rule == "tree"):
        values = sheet.columns[name]
        for node in sorted(places, reverse=True):
            if parents[node] not in tree.groups:
                values[places[parents[node]]] += values[places[node]]


def is_known(tree: Tree, node: int) -> bool:
    return tree.kinds[node] in _KNOWN


class Layout:
    def __init__(self, tree: Tree, tools: Sequence[Tool], levels: int) -> None:
        """`levels` is 0 for the tree, 1 for --flat, and more for --bottom-up.

        For a list by name, this replaces each tool's sheet.
        """
        self._tree = tree
        known = [False] * len(tree.parents)
        for tool in tools:
            complete(tree, tool.sheet)
            known += [False] * (len(tree.parents) - len(known))
            for node in tool.sheet.places:
                known[node] = is_known(tree, node)
        if not levels:  # a path of an unknown kind has a row only to hold its descendants
            shapes.subtree_maxima(tree.parents, known)
        self.nodes = [node for node, has in enumerate(known) if has and node not in tree.groups]
        # The row that each node counts for, at each level of a list by name. Where a name recurses,
        # the outermost call covers the others, and only it counts in an inclusive column.
        self._every: list[dict[int, int]] = []
        self._outermost: list[dict[int, int]] = []
        self._kernels: dict[int, int] = {}  # the row of each, if they are listed apart
        if levels:
            self._list_by_name(levels)
            for tool in tools:
                tool.sheet = self._sheet_by_name(tool)

    def _list_by_name(self, levels: int) -> None:
        """One row for each name and kind. Beneath it stand its callers, theirs, and so on.

        A caller's row has the figures, and so the kind, of what it calls.
        """
        tree = self._tree
        for node in self.nodes:
            row, *chain = tree.chain(node)
            name, kind = tree.names[node], tree.kinds[node]
            same = [e for e in chain[:-1] if tree.names[e] == name and tree.kinds[e] == kind]
            for level, caller in enumerate(chain[: -levels - 1 : -1]):
                if level == len(self._every):
                    self._every.append({})
                    self._outermost.append({})
                every = self._every[level]
                row = every[node] = tree.child(row, tree.names[caller], kind)
                if not any(every.get(each) == row for each in same):
                    self._outermost[level][node] = row
        self.nodes = list(dict.fromkeys(row for each in self._every for row in each.values()))

    def _sheet_by_name(self, tool: Tool) -> Sheet:
        deep, flat = tool.sheet, Sheet()
        flat.add([], {}, deep.rules)
        for every, outermost in zip(self._every, self._outermost, strict=True):
            nodes = [node for node in deep.places if node in every]
            columns = {name: deep.select(name, nodes) for name in deep.rules}
            for name, figure in tool.figures.items():
                if figure.inclusive and adds_up(figure):
                    pairs = zip(nodes, columns[name], strict=True)
                    columns[name] = [value if node in outermost else 0 for node, value in pairs]
            flat.add([every[node] for node in nodes], columns, deep.rules)
        return flat

    def list_kernels_apart(self, tools: Sequence[Tool]) -> None:
        """One row for each kernel's name, after the regions, which hundreds of them would bury."""
        tree = self._tree
        self._kernels = {
            node: tree.child(tree.chain(node)[0], tree.names[node], DEVICE_KIND)
            for node in self.nodes
            if tree.kinds[node] == DEVICE_KIND
        }
        for sheet in (tool.sheet for tool in tools):
            if moved := [n for n, row in self._kernels.items() if n != row and n in sheet.places]:
                columns = {name: sheet.select(name, moved) for name in sheet.rules}
                sheet.add([self._kernels[node] for node in moved], columns, {})
        self.nodes = [*dict.fromkeys(self._kernels.get(node, node) for node in self.nodes)]

    def counted_as(self, inclusive: bool) -> list[dict[int, int]]:
        """For each level of the layout, the row that each node counts for."""
        if self._every:
            return self._outermost if inclusive else self._every
        return [{node: node for node in self.nodes} | self._kernels]

    def sort(self, columns: Iterable[tuple[Sequence[Any], float]], most: int | None) -> int:
        """Order each group's rows depth first, heaviest first. Return how many `most` cut.

        A row weighs the greatest of its values in `columns`, each times that column's scale.
        """
        tree, nodes = self._tree, self.nodes
        weights: list[float] = [0] * len(tree.parents)
        for values, scale in columns:
            for node, value in zip(nodes, values, strict=True):
                weights[node] = max(weights[node], (value or 0) * scale)
        shapes.subtree_maxima(tree.parents, weights)
        kernels = set(self._kernels.values())
        kept = [node for node in nodes if node not in kernels]
        kept = shapes.heaviest(kept, weights, most) if most and len(kept) > most else kept
        kept += shapes.heaviest(kernels, weights, _TOP_KERNELS)
        groups = sorted(
            tree.groups, key=lambda n: [(v is None, v) for v in tree.groups[n].values()]
        )
        place = {group: index for index, group in enumerate(groups)}
        order = shapes.depth_first(
            tree.parents,
            [*kept, *groups[1:]],
            lambda node: (place.get(node, 0), node in kernels, -weights[node], tree.names[node]),
        )
        self.nodes = [node for node in order if node not in place]
        return len(nodes) - len(kept)
