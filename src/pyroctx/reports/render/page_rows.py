"""A report's rows for the page's scripts: a list for each column, and each name only once."""

import bisect
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from pyroctx.reports import units
from pyroctx.reports.model import OPEN_TIME, RANK_KEYS, Report, Row, group_of, identity
from pyroctx.reports.read import histograms
from pyroctx.reports.render import labels, table, wall
from pyroctx.support.terminal import printable

_TIERS = (1, 90)  # of columns' priorities


def finite(value: float | None) -> float | None:
    """JSON has no NaN or infinity, which a plugin's column may."""
    return value if value is None or math.isfinite(value) else None


def with_groups(report: Report) -> Iterator[Row | None]:
    """Under --per, a rank, process or thread has a line above its rows. None stands for it."""
    for group, rows in itertools.groupby(report, group_of):
        yield from [None] * bool(group)
        yield from rows


def _short_names(names: Sequence[tuple[str, str]]) -> dict[int, str]:
    """Of kernels, by index. Those that would read alike are numbered."""
    shorts = {
        index: short
        for index, (name, kind) in enumerate(names)
        if (short := labels.legible(name, kind)) != name
    }
    uses, seen = Counter(shorts.values()), Counter[str]()
    for index, short in shorts.items():
        seen[short] += 1
        shorts[index] = printable(short) + f" #{seen[short]}" * (uses[short] > 1)
    return shorts


def _columns(report: Report, lines: Sequence[Row | None]) -> Iterator[dict[str, Any]]:
    headings = table.headings(report)
    keys = [key for key in table.columns_of(report, report) if key != wall.SHARE]
    # The lesser ones come last, or they would push the others out of view.
    tiers = {key: bisect.bisect(_TIERS, report.columns[key].priority) for key in keys}
    for key in sorted(keys, key=tiers.__getitem__, reverse=True):
        figure = report.columns[key]
        yield {
            "key": key,
            "heading": printable(headings[key]),
            "unit": "rank" if key == "slowest_rank" else figure.unit,
            "role": figure.role,
            "merge": figure.merge,
            "inclusive": figure.inclusive,
            "sampled": key in report._sampled,
            "atLeastIfOpen": key in RANK_KEYS or figure.role == OPEN_TIME,
            "values": [row and finite(table.value(report, key, row)) for row in lines],
        }


def encode(report: Report) -> dict[str, Any]:
    """The lines of `with_groups`, depth first. templates/tree.js links them."""
    names: dict[tuple[str, str], int] = {}
    named: list[int] = []
    depths, ranks = [], {}
    for group, rows in itertools.groupby(report, group_of):
        if group:
            ranks[len(named)] = group["rank"]
            named.append(names.setdefault((table.group_title(group), ""), len(names)))
            depths.append(0)
        for row in rows:
            named.append(names.setdefault((row["path"][-1], row["kind"]), len(names)))
            depths.append(len(row["path"]) - (not group))
    return {
        "names": [printable(name) for name, _ in names],
        "kinds": [printable(kind) for _, kind in names],
        "shortNames": _short_names([*names]),
        "named": named,
        "depths": depths,
        "ranks": ranks,
        "columns": [*_columns(report, [*with_groups(report)])],
        "sortedBy": report._sorted_by,
    }


def _histogram(report: Report, name: str, lines: Sequence[Row | None]) -> dict[str, Any]:
    """Each line has its buckets and their counts, by turns."""
    median = "p50_ns" if name == "time" else histograms.percentile_name(name, 50)
    figure = report.columns.get(median)
    unit = figure.unit if figure else "ns" if name == "time" else units.unit_of(name)
    title = "time of a call" if name == "time" else printable(units.heading(name, unit))
    counts = (row["_histograms"].get(name, {}).items() if row else () for row in lines)
    return {
        "title": title + " (sampled)" * (median in report._sampled),
        "unit": unit,
        "noun": "call" if name == "time" else "value",
        "counts": [[*itertools.chain.from_iterable(each)] for each in counts],
    }


def details(report: Report) -> dict[str, Any]:
    """What opens beneath a row: the tools' lines, and its histograms."""
    lines = [*with_groups(report)]
    names = dict.fromkeys(name for row in report for name in row["_histograms"])
    return {
        "under": {
            at: [*map(printable, texts)]
            for at, row in enumerate(lines if report._under else ())
            if row and (texts := report._under.get(identity(row)))
        },
        "histograms": [_histogram(report, name, lines) for name in names],
    }
