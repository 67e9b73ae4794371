"""The timer's files: self time, spread, percentiles, counts, and what was still open."""

import math
from functools import partial

from pyroctx.plugins.timer.reader_counts import Counts
from pyroctx.reports import BadFile, Figure, Part, Reader, Summary, percentiles

_RULES = {
    **dict.fromkeys(["calls", "total_ns", "open", "_open_since", "unclosed"], "sum"),
    "min_ns": "min",
    "_squares": "real",
}
_RULES_1 = _RULES | {"max_ns": "max"}
_RULES_2 = _RULES | {"_durations": "histogram", "_first": "min", "_slowest": "max"}
_PERCENTILES = {"p50_ns": 50, "p90_ns": 90, "p99_ns": 99}
_LOW_WORD = 2**64 - 1  # of a wide column
_Detail = partial(Figure, diff=False, flame=False)


def _check(part: Part) -> None:
    rules = _RULES_2 if part.file.version > 1 else _RULES_1
    if not part.file.columns.items() >= rules.items():
        raise BadFile("damaged: its columns are not the timer's")
    for name in ("calls", "total_ns", "unclosed", "_squares"):
        if min(part.columns[name], default=0) < 0:
            raise BadFile(f"damaged: its column {name} is negative")


def _self_times(part: Part) -> list[int]:
    totals = part.columns["total_ns"]
    own = list(totals)
    if corrections := part.columns.get("_skip_ns"):
        own = [max(0, a + b) for a, b in zip(totals, corrections, strict=True)]
    for parent, total in zip(part.parents, totals, strict=True):
        if parent is not None:
            # Children on several threads, or of a call that is still open, can exceed it.
            own[parent] = own[parent] - total if own[parent] > total else 0
    return own


def _open_calls(part: Part) -> list[int]:
    """A range that ended on another thread counts -1 there, and still 1 where it began."""
    counts = list(part.columns["open"])
    if min(counts, default=0) >= 0:
        return counts
    same_path: dict[object, list[int]] = {}
    for row, kind in enumerate(part.kinds):
        if counts[row]:
            same_path.setdefault((part.path(row), kind), []).append(row)
    for rows in same_path.values():
        left = sum(counts[row] for row in rows)
        for row in rows:
            counts[row] = max(0, min(counts[row], left))
            left -= counts[row]
    return counts


class TimerReader(Reader):
    version = 2
    order = 10
    columns = {
        "calls": _Detail("count", role="calls", priority=100),
        "total_ns": Figure("ns", inclusive=True, role="time", priority=100),
        "self_ns": _Detail("ns", role="self_time", priority=90),
        "min_ns": _Detail("ns", priority=0),
        "max_ns": _Detail("ns", "max", role="longest", priority=30),
        "stddev_ns": _Detail("ns", priority=0),
        "p50_ns": _Detail("ns", priority=65),
        "p90_ns": _Detail("ns", priority=0),
        "p99_ns": _Detail("ns", priority=62),
        "first_ns": _Detail("ns", "max", priority=0),
        "slowest_call": _Detail("count", priority=0),
        "cpu_ns": _Detail("ns", inclusive=True, priority=80),
        "open": _Detail("count", role="open", priority=100, hide_zeros=True),
        "open_ns": Figure("ns"),  # the report works it out from the roles open and open_since
        "unclosed": _Detail("count", priority=100, hide_zeros=True),
        "_open_since": Figure(role="open_since"),
        "_scatter": Figure(role="variance"),
    }

    def __init__(self) -> None:
        self._open = 0
        self._has_version_1 = False
        self._counts = Counts()

    def add(self, part: Part) -> None:
        _check(part)
        columns = part.columns
        columns["self_ns"], columns["open"] = _self_times(part), _open_calls(part)
        self._open += sum(columns["open"])
        # For the mean: in a flat report, total_ns leaves out the calls inside a recursion.
        columns["_all_calls_ns"] = columns["total_ns"]
        # Squared deviations from this process's own mean. Ranks that differ are not noise.
        sums = zip(columns["calls"], columns["total_ns"], columns["_squares"], strict=True)
        columns["_scatter"] = [x - total * total / n if n > 1 else 0 for n, total, x in sums]
        self._counts.add(part)
        if part.file.version > 1:
            columns["max_ns"] = [each and each >> 64 for each in columns["_slowest"]]
            # Each process warms up by itself, and the job waits for the slowest.
            columns["first_ns"] = [each and each & _LOW_WORD for each in columns.pop("_first")]
        else:
            self._has_version_1 = True

    def finish(self, summary: Summary) -> None:
        for row in summary.rows:
            calls, variance = row["calls"], 0
            if calls > 1:
                variance = row["_squares"] / calls - (row["_all_calls_ns"] / calls) ** 2
            row["stddev_ns"] = round(math.sqrt(max(0, variance)))
            if not self._has_version_1:
                found = percentiles(
                    row["_durations"], _PERCENTILES.values(), row["min_ns"], row["max_ns"]
                )
                row.update(zip(_PERCENTILES, found, strict=True))
                row["slowest_call"] = row["_slowest"] and row["_slowest"] & _LOW_WORD
            if not calls:
                row["min_ns"], row["max_ns"] = row["min_ns"] or 0, row["max_ns"] or 0
        self._counts.finish(summary)
        if self._open:
            calls_text = "1 call" if self._open == 1 else f"{self._open:,} calls"
            summary.notes.append(f"{calls_text} had not ended: shown as open, and in no total.")
