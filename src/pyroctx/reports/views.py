"""How a user wants to see a report: the choices, checked, and those that only arrange rows."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from pyroctx.hooks import ConfigError
from pyroctx.reports import shapes, units
from pyroctx.reports.model import GROUP_KEYS, Report, Row, group_of, ordered, time_of

_PER = {"rank": GROUP_KEYS[:1], "process": GROUP_KEYS[:3], "thread": GROUP_KEYS}


class BadView(ConfigError):
    """The message says what was given, and what to give."""


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise BadView(
            f"filter: {text!r} is no regular expression ({error})."
            " Put \\ before a character that stands for itself."
        ) from None


def check_top(top: int | None) -> None:
    if top is not None and top < 1:
        raise BadView(f"top: {top} rows are too few. Give a whole number from 1 up.")


def _ranks(given: int | str | Iterable[int]) -> tuple[range, ...]:
    if not isinstance(given, str):
        return tuple(range(n, n + 1) for n in (given if isinstance(given, Iterable) else [given]))
    spans = []
    for entry in re.sub(r"\s*-\s*", "-", given).replace(",", " ").replace(";", " ").split():
        found = re.fullmatch(r"(\d{1,10})(?:-(\d{1,10}))?", entry)
        if not found or not (span := range(int(found[1]), int(found[2] or found[1]) + 1)):
            raise BadView(f"ranks: {entry!r} is no rank or rising range. Write, say, 0,4-7.")
        spans.append(span)
    return tuple(spans)


@dataclass(frozen=True)
class View:
    flat: bool = False
    sort: str | None = None
    filter: re.Pattern[str] | None = None
    top: int | None = None
    per: tuple[str, ...] = ()  # the keys that tell groups of rows apart
    ranks: tuple[range, ...] = ()

    @classmethod
    def of(
        cls,
        flat: bool,
        sort: str | None,
        filter: str | None,
        top: int | None,
        per: str | None,
        ranks: int | str | Iterable[int] | None,
    ) -> Self:
        """From the arguments of `pyroctx.report`."""
        check_top(top)
        keys = _PER.get(per.strip().lower()) if per else ()
        if keys is None:
            raise BadView(f"per: {per!r} is unknown. Choose from {', '.join(_PER)}.")
        chosen = () if ranks is None else _ranks(ranks)
        return cls(flat, sort, pattern(filter) if filter else None, top, keys, chosen)

    def has_rank(self, rank: int) -> bool:
        return not self.ranks or any(rank in span for span in self.ranks)


WHOLE = View()


def weight(row: Row) -> int:
    return time_of(row) or int(row.get("peak_bytes", 0))


def _column(row: Row, given: str) -> str:
    """A key of the rows, by its name or by its heading in the table."""
    figures = [key for key, value in ordered(row).items() if type(value) in (int, float)]
    keys = ["path", *(key for key in figures if key not in GROUP_KEYS)]
    wanted = given.strip().lower().replace("-", " ").replace("_", " ")
    wanted = {"name": "path", "time": "total"}.get(wanted, wanted)
    for key in keys:
        if wanted in (key.lower().replace("_", " "), units.heading(key).lower()):
            return key
    raise BadView(f"sort: this run has no column {given!r}. It has {', '.join(keys)}.")


def _arrange(rows: list[Row], view: View, column: str | None) -> tuple[list[Row], int]:
    """The rows of one group, and how many `top` left out."""
    parents = shapes.parents_of(rows)
    nodes = list(range(1, len(parents)))
    matches = [True] * len(parents)
    if view.filter:
        matches[1:] = (bool(view.filter.search("/".join(row["path"]))) for row in rows)
        shown = shapes.lift(parents, matches.copy())
        nodes = [node for node in nodes if shown[node]]
    found = len(nodes)
    if view.top:
        weights = (weight(row) if column in (None, "path") else row[column] for row in rows)
        # A row that is there only for its descendants weighs what they do.
        lifted = shapes.lift(parents, list(zip(matches, [0, *weights], strict=True)))
        nodes = shapes.heaviest(nodes, lifted, view.top)
    if column == "path":
        nodes = shapes.depth_first(parents, nodes, lambda node: rows[node - 1]["path"][-1])
    elif column:
        nodes = shapes.depth_first(parents, nodes, lambda node: -rows[node - 1][column])
    return [rows[node - 1] for node in nodes], found - len(nodes)


def arrange(report: Report, view: View) -> tuple[list[Row], int]:
    """The rows filtered, cut and sorted, each group alone, and how many `top` left out."""
    if not report or not (view.sort or view.filter or view.top):
        return list(report), 0
    column = _column(report[0], view.sort) if view.sort else None
    groups = [_arrange([*rows], view, column) for _, rows in itertools.groupby(report, group_of)]
    return [row for rows, _ in groups for row in rows], sum(cut for _, cut in groups)
