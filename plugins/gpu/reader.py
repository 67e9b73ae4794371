"""The gpu tool's files: kernels as rows, the time of event pairs, and what was missed."""

from __future__ import annotations

import math
import struct

from pyroctx.reports import BadFile, Figure, Part, Reader, Summary, percentiles

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_RULES = {
    **dict.fromkeys(["_launches", "_calls", "_pair_ns"], "sum"),
    "device_ns": "tree",
    "_shortest": "min",
    "_longest": "max",
    "_squares": "real",
}
_RULES_2 = _RULES | {"_bytes": "sum", "_durations": "histogram"}
_PERCENTILES = {"p50_ns": 50, "p90_ns": 90, "p99_ns": 99}
_WORTH_A_LINE = 1.1  # the device's time over the host's
_GAPS_RECORD = 64
# In the order of `gap` in gpu.c.
_GAPS = (
    ("record", "gpu lost {} of device work, whose time is in no row."),
    ("record", "gpu saw no launch for {} of device work, shown outside all regions."),
    ("call", "gpu has no event pair for {}, whose device time is missing."),
)
_GAP_COUNTS = struct.Struct(f"<{len(_GAPS)}Q")


def _beyond_children(part: Part) -> list[int]:
    """A pair covers its region's children, which the rule "tree" will add again."""
    own = list(part.columns["_pair_ns"])
    below = [0] * len(own)
    for row, parent in reversed([*enumerate(part.parents)]):
        own[row] = max(0, own[row] - below[row])
        if parent is not None:
            below[parent] += own[row] + below[row]
    return own


def _as_timed(row: dict[str, Any]) -> dict[str, float | None]:
    """The timer's keys for a kernel, which has no time but the device's."""
    calls, total = row["_launches"], row["device_ns"]
    variance = row["_squares"] / calls - (total / calls) ** 2
    found = percentiles(
        row.get("_durations"), _PERCENTILES.values(), row["_shortest"], row["_longest"]
    )
    return {key: value for key, value in zip(_PERCENTILES, found, strict=True) if key in row} | {
        "calls": calls,
        "total_ns": total,
        "self_ns": total,
        "min_ns": row["_shortest"],
        "max_ns": row["_longest"],
        "stddev_ns": round(math.sqrt(max(0, variance))),
    }


def _count_copies(summary: Summary) -> None:
    """A copy's or a memset's bytes stand in the columns of the timer's count "bytes"."""
    copies = [row for row in summary.rows if row.get("_bytes") and row["_launches"]]
    if copies and "count.bytes" not in copies[0]:
        summary.describe("count.bytes", Figure())
        summary.describe("rate.bytes", Figure(priority=70, flame=False))
    for row in copies:
        row["count.bytes"] = row["_bytes"]
        row["rate.bytes"] = row["_bytes"] * 1e9 / row["device_ns"] if row["device_ns"] else None


def _qualify_rates(summary: Summary) -> None:
    """A region that only launches work is over before the device is, and its rates flatter it."""
    for row in summary.rows:
        has_rate = any(value for key, value in row.items() if key.startswith("rate."))
        if has_rate and (times := row["device_ns"] / row["total_ns"]) >= _WORTH_A_LINE:
            summary.under(row, f"by the device's time, its rates are {times:,.1f} times lower")


class GpuReader(Reader):
    version = 2
    order = 20
    columns = {
        "calls": Figure("count", role="calls", priority=100, flame=False),
        "device_ns": Figure("ns", role="device_time", priority=100),
        "_scatter": Figure(role="variance"),
    }

    def __init__(self) -> None:
        self._gaps = [0] * len(_GAPS)
        self._launches = self._pairs = False

    def add(self, part: Part) -> None:
        file, columns = part.file, part.columns
        rules = _RULES_2 if file.version > 1 else _RULES
        if not file.columns.items() >= rules.items() or any(
            min(filter(None, columns[name]), default=0) < 0 for name in _RULES
        ):
            raise BadFile("damaged: its columns are not the gpu tool's")
        for kind, offset, size in file.records:
            if kind == _GAPS_RECORD:
                if size < _GAP_COUNTS.size:
                    raise BadFile(f"damaged: the record at byte {offset} is too short")
                counts = _GAP_COUNTS.unpack_from(file.data, offset)
                self._gaps = [*map(sum, zip(self._gaps, counts, strict=True))]
        self._launches |= any(columns["_launches"])
        if any(columns["_pair_ns"]):
            self._pairs = True
            columns["device_ns"] = _beyond_children(part)

        # A kernel whose name a filter hides gives its region its time, and nothing else.
        kernels = [kind == "gpu" for kind in part.kinds]
        for name in ("_launches", "_squares"):
            columns[name] = [x * shown for x, shown in zip(columns[name], kernels, strict=True)]
        sums = zip(columns["_launches"], columns["device_ns"], columns["_squares"], strict=True)
        columns["_scatter"] = [x - total * total / n if n > 1 else 0 for n, total, x in sums]

    def finish(self, summary: Summary) -> None:
        for row in summary.rows:
            if "total_ns" not in row:
                row["calls"] = row["_launches"] or row["_calls"]
            elif row["_launches"]:
                row |= _as_timed(row)
        _qualify_rates(summary)
        _count_copies(summary)
        if self._pairs:
            summary.notes.append(
                "device times are from event pairs on the default stream: they include the time"
                " that it stood idle, and no other stream's work."
            )
        elif not (self._launches or any(self._gaps)):
            summary.notes.append(
                "gpu saw no device work. If there should be some, try `pyroctx devices`."
            )
        elif "device_ns" in summary.sampled:
            summary.sampled.remove("device_ns")
            summary.notes.append("device times and kernels are not sampled: every launch counts.")
        for (noun, text), count in zip(_GAPS, self._gaps, strict=True):
            if count:
                summary.notes.append(text.format(f"{count:,} {noun}" + "s" * (count != 1)))
