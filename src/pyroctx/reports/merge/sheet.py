"""Figures for the nodes of a tree, kept by column: a dict for each row would take four times the
memory, and the table at exit is made inside the user's process.
"""

from __future__ import annotations

import operator

from pyroctx.reports.read.histogram_column import HistogramColumn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Mapping, Sequence
    from typing import Any


def empty(rule: str) -> int | None:
    """The value of a row that has none."""
    return 0 if rule in ("sum", "tree") else None


class Sheet:
    def __init__(self) -> None:
        self.places: dict[int, int] = {}  # for each node, its index in every column, in order
        self.rules: dict[str, str] = {}  # how each column is merged
        self.columns: dict[str, Any] = {}  # lists, or HistogramColumns

    def add(
        self, nodes: Collection[int], columns: Mapping[str, Sequence[Any]], rules: Mapping[str, str]
    ) -> None:
        """`rules` has those of the new columns. A column with no rule is passed over."""
        places = self.places
        targets: Sequence[int] = range(len(places))
        if not (aligned := len(nodes) == len(places) and [*nodes] == [*places]):
            targets = [places.setdefault(node, len(places)) for node in nodes]
        for name, rule in rules.items():
            self.rules.setdefault(name, rule)
        for name, rule in self.rules.items():
            values = columns.get(name, ())
            if rule == "histogram":
                self.columns.setdefault(name, HistogramColumn()).add(len(places), targets, values)
                continue
            into = self.columns.setdefault(name, [])
            into += [empty(rule)] * (len(places) - len(into))
            if rule not in ("sum", "tree"):
                if not (aligned and _combine_aligned(rule, into, values)):
                    _combine(rule, into, zip(targets, values, strict=False))
            elif not any(values):
                pass
            elif aligned:  # as the ranks of a job mostly are
                into[:] = map(operator.add, into, values)
            else:
                for at, value in zip(targets, values, strict=True):
                    if value:
                        into[at] += value

    def remove(self, name: str) -> None:
        self.rules.pop(name, None)
        self.columns.pop(name, None)

    def select(self, name: str, nodes: Iterable[int]) -> list[Any]:
        """A column's value for each node, also for those that have no row here."""
        values, none = self.columns[name], empty(self.rules[name])
        places = [*map(self.places.get, nodes)]
        if isinstance(values, HistogramColumn):
            values = values.some(set(places))
        return [none if at is None else values[at] for at in places]


def _combine_aligned(rule: str, into: list[Any], values: Sequence[Any]) -> bool:
    """The quick way, for a value in every row on both sides. Returns whether that was so."""
    pairs = zip(into, values, strict=True)
    try:
        if rule == "min":
            into[:] = [new if new < old else old for old, new in pairs]
        else:
            into[:] = [new if new > old else old for old, new in pairs]
    except (TypeError, ValueError):  # a None, or no such column
        return False
    return True


def _combine(rule: str, into: list[Any], pairs: Iterable[tuple[int, Any]]) -> None:
    if rule == "min":
        for at, value in pairs:
            if value is not None and ((old := into[at]) is None or value < old):
                into[at] = value
    else:
        for at, value in pairs:
            if value is not None and ((old := into[at]) is None or value > old):
                into[at] = value
