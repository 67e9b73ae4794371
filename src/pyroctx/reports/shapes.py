"""Sorting and pruning a tree that is given as a list of each node's parent.

Node 0 is the root, and parents come before their children. A tree can be 512 deep, so no
function here recurses.
"""

from __future__ import annotations

from pyroctx.reports.model import Row

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from typing import Any, TypeVar

    _Weight = TypeVar("_Weight", bound=Any)


def parents_of(rows: Iterable[Row]) -> list[int]:
    """The tree of rows that are in a report's order. Row i is node i + 1."""
    parents, above = [0], [0]
    for node, row in enumerate(rows, 1):
        del above[len(row["path"]) :]
        parents.append(above[-1])
        above.append(node)
    return parents


def subtree_maxima(parents: Sequence[int], weights: list[_Weight]) -> list[_Weight]:
    """Replace each weight, in place, by the greatest in its subtree."""
    for node in range(len(parents) - 1, 0, -1):
        if weights[node] > weights[parents[node]]:
            weights[parents[node]] = weights[node]
    return weights


def heaviest(nodes: Iterable[int], maxima: Sequence[Any], most: int) -> list[int]:
    """The `most` heaviest nodes. They form a tree, since `maxima` is from `subtree_maxima`."""
    return sorted(sorted(sorted(nodes), key=maxima.__getitem__, reverse=True)[:most])


def depth_first(
    parents: Sequence[int], nodes: Iterable[int], key: Callable[[int], Any], root: int = 0
) -> list[int]:
    """The nodes beneath `root`, siblings by rising key."""
    children: dict[int, list[int]] = {}
    for node in nodes:
        children.setdefault(parents[node], []).append(node)
    order, waiting = [], [root]
    while waiting:
        order.append(waiting.pop())
        waiting += sorted(children.pop(order[-1], ()), key=key)[::-1]
    return order[1:]
