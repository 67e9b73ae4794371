"""Figures for the nodes of a tree, kept by column: a dict for each row would take four times the
memory, and the table at exit is made inside the user's process.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Self

from pyroctx.reports.model import Row
from pyroctx.reports.read.files import NO_MINIMUM


class Sheet:
    def __init__(self) -> None:
        self.places: dict[int, int] = {}  # for each node, its index in every column
        self.rules: dict[str, str] = {}  # how each column is merged
        self.columns: dict[str, Any] = {}

    @classmethod
    def of(
        cls, nodes: Sequence[int], columns: Mapping[str, Sequence[Any]], rules: Mapping[str, str]
    ) -> Self:
        """To be read, and not added to: it may keep the columns as they are given."""
        sheet = cls()
        places = dict(zip(nodes, range(len(nodes)), strict=True))
        if len(places) == len(nodes):
            sheet.places, sheet.rules, sheet.columns = places, dict(rules), dict(columns)
        else:
            sheet.add(nodes, columns, rules)
        return sheet

    def add(
        self, nodes: Collection[int], columns: Mapping[str, Iterable[Any]], rules: Mapping[str, str]
    ) -> None:
        places = self.places
        targets = [places.setdefault(node, len(places)) for node in nodes]
        for name, rule in rules.items():
            self.rules.setdefault(name, rule)
        for name, rule in self.rules.items():
            into = self.columns.setdefault(name, [])
            into += [NO_MINIMUM if rule == "min" else 0] * (len(places) - len(into))
            pairs = zip(targets, columns.get(name, ()), strict=False)
            if rule == "min":
                for at, value in pairs:
                    if value < into[at]:
                        into[at] = value
            elif rule == "max":
                for at, value in pairs:
                    if value > into[at]:
                        into[at] = value
            else:
                for at, value in pairs:
                    if value:
                        into[at] += value

    def put(self, name: str, rule: str, values: Sequence[Any]) -> None:
        self.rules[name], self.columns[name] = rule, values

    def row(self, node: int) -> Row:
        at = self.places[node]
        return {name: values[at] for name, values in self.columns.items()}
