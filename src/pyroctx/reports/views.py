"""A report's options, such as --flat and --top: checking them, and filtering and sorting rows."""

from __future__ import annotations

import itertools
import math
import re

from pyroctx.hooks import ConfigError
from pyroctx.hooks.kinds import SPANS
from pyroctx.reports import shapes, units
from pyroctx.reports.model import (
    DEVICE_KIND,
    GROUP_KEYS,
    Report,
    Row,
    group_of,
    key_of,
    open_time_of,
    time_of,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Self

_PER = {"rank": GROUP_KEYS[:1], "process": GROUP_KEYS[:3], "thread": GROUP_KEYS}
_KERNELS = ("for", "reduce", "scan")
_CALLERS = 7  # levels, bottom-up. With no limit, the rows would grow with the square of the depth


class BadView(ConfigError):
    """A wrong option. The message says what was given, and what to give instead."""


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise BadView(
            f"filter: {text!r} is no regular expression ({error})."
            " Put \\ before a character that stands for itself."
        ) from None


def folded(name: str) -> str:
    """`layers.7.fc1` becomes `layers.*.fc1`: a number that touches a letter is part of a word."""
    return re.sub(r"(?<![^\W_])\d+(?![^\W_])", "*", name)


def check_top(top: int | None) -> None:
    if top is not None and top < 1:
        raise BadView(f"top: {top} rows are too few. Give a whole number from 1 up.")


def _ranks(given: int | str | Iterable[int]) -> tuple[range, ...]:
    if not isinstance(given, str):
        return tuple(range(n, n + 1) for n in (given if hasattr(given, "__iter__") else [given]))
    spans = []
    for entry in re.sub(r"\s*-\s*", "-", given).replace(",", " ").replace(";", " ").split():
        found = re.fullmatch(r"(\d{1,10})(?:-(\d{1,10}))?", entry)
        if not found or not (span := range(int(found[1]), int(found[2] or found[1]) + 1)):
            raise BadView(f"ranks: {entry!r} is no rank or rising range. Write, say, 0,4-7.")
        spans.append(span)
    return tuple(spans)


def _kinds(given: str | Iterable[str]) -> frozenset[str]:
    text = given if isinstance(given, str) else ",".join(given)
    choices = {kind: (kind,) for kind in (*SPANS, DEVICE_KIND)} | {"kernel": _KERNELS}
    found: set[str] = set()
    for entry in re.findall(r"deep[ -]copy|[^\s,;]+", text.lower()):
        word = re.sub("[ -]", "_", entry).removeprefix("parallel_")
        if not (kinds := choices.get(word) or choices.get(word.removesuffix("s"))):
            raise BadView(f"kind: {entry!r} is unknown. Choose from {', '.join(sorted(choices))}.")
        found.update(kinds)
    return frozenset(found)


class View:
    def __init__(
        self,
        flat: bool = False,
        sort: str | None = None,
        filter: re.Pattern[str] | None = None,
        top: int | None = None,
        per: tuple[str, ...] = (),  # the keys that tell groups of rows apart
        ranks: tuple[range, ...] = (),
        kinds: frozenset[str] = frozenset(),
        bottom_up: bool = False,
        fold: bool = False,
    ) -> None:
        self.fold = fold
        self.flat, self.sort, self.filter, self.top = flat, sort, filter, top
        self.per, self.ranks, self.kinds, self.bottom_up = per, ranks, kinds, bottom_up
        self.levels = 1 + _CALLERS if bottom_up else int(flat)  # of rows by name; 0 for the tree

    @classmethod
    def of(
        cls,
        flat: bool = False,
        sort: str | None = None,
        filter: str | None = None,
        top: int | None = None,
        per: str | None = None,
        ranks: int | str | Iterable[int] | None = None,
        kind: str | Iterable[str] | None = None,
        bottom_up: bool = False,
        fold: bool = False,
    ) -> Self:
        """Check and parse the arguments of `pyroctx.report`. Raises BadView."""
        check_top(top)
        if flat and bottom_up:
            raise BadView("flat and bottom-up are two views. Choose one.")
        keys = _PER.get(per.strip().lower()) if per else ()
        if keys is None:
            raise BadView(f"per: {per!r} is unknown. Choose from {', '.join(_PER)}.")
        chosen = () if ranks is None else _ranks(ranks)
        sought = pattern(filter) if filter else None
        return cls(flat, sort, sought, top, keys, chosen, _kinds(kind or ""), bottom_up, fold)

    def matches(self, row: Row) -> bool:
        if self.kinds and row["kind"] not in self.kinds:
            return False
        return not self.filter or bool(self.filter.search("/".join(row["path"])))

    def no_match(self) -> str:
        of_kind = f" of kind {' or '.join(sorted(self.kinds))}" if self.kinds else ""
        if self.filter:
            return f"No path{of_kind} matches {self.filter.pattern!r}."
        return f"No path is{of_kind}."

    def has_rank(self, rank: int) -> bool:
        return not self.ranks or any(rank in span for span in self.ranks)


WHOLE = View()


def _weight(report: Report, row: Row) -> float:
    if report._bottom_up and (key := key_of(report, "self_time")):
        return row[key] or 0
    return time_of(report, row) + open_time_of(report, row) or row.get(report._weight or "") or 0


def _column(report: Report, given: str) -> str:
    """A key of the rows, by its name or by its heading in the table."""
    keys = ["path", *report.columns]
    headings = {
        units.heading(key, figure.unit): key for key, figure in [*report.columns.items()][::-1]
    }
    aliases = {"name": "path", "time": report._time or report._device_time}
    for names in (dict(zip(keys, keys, strict=True)), headings, aliases):
        matches = [
            key for name, key in names.items() if units.normalized(name) == units.normalized(given)
        ]
        if found := names.get(given.strip()) or next(iter(matches), None):
            return found
    raise BadView(f"sort: this run has no column {given!r}. It has {', '.join(keys)}.")


def _value(row: Row, column: str) -> float:
    """The key to sort by. An unknown value sorts last."""
    value: float | None = row[column]
    return -math.inf if value is None else value


def _arrange(
    report: Report, rows: list[Row], view: View, column: str | None
) -> tuple[list[Row], int]:
    """The rows of one group, and how many `top` left out."""
    parents = shapes.parents_of(rows)
    nodes = list(range(1, len(parents)))
    matches = [True] * len(parents)
    if view.filter or view.kinds:
        matches[1:] = map(view.matches, rows)
        shown = shapes.subtree_maxima(parents, matches.copy())
        nodes = [node for node in nodes if shown[node]]
    found = len(nodes)
    if view.top:
        weights = (
            _value(row, column) if column and column != "path" else _weight(report, row)
            for row in rows
        )
        # An ancestor that does not match takes the weight of its matching descendants.
        maxima = shapes.subtree_maxima(parents, list(zip(matches, [0, *weights], strict=True)))
        nodes = shapes.heaviest(nodes, maxima, view.top)
    if column == "path":
        nodes = shapes.depth_first(parents, nodes, lambda node: rows[node - 1]["path"][-1])
    elif column:
        nodes = shapes.depth_first(parents, nodes, lambda node: -_value(rows[node - 1], column))
    return [rows[node - 1] for node in nodes], found - len(nodes)


def arrange(report: Report, view: View) -> tuple[list[Row], int]:
    """The rows filtered, cut and sorted, each group alone, and how many `top` left out."""
    if not report or not (view.sort or view.filter or view.kinds or view.top):
        return list(report), 0
    column = _column(report, view.sort) if view.sort else None
    report._sorted_by = column or report._sorted_by
    groups = [
        _arrange(report, [*rows], view, column) for _, rows in itertools.groupby(report, group_of)
    ]
    return [row for rows, _ in groups for row in rows], sum(cut for _, cut in groups)
