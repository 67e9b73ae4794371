"""The gpu tool's files: kernels as rows, the time of event pairs, and what was missed."""

from __future__ import annotations

import math

from pyroctx.plugins.gpu import reader_duty, reader_file
from pyroctx.plugins.gpu.reader_devices import Devices
from pyroctx.reports import Figure, Part, Reader, Summary, percentiles

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

_PERCENTILES = {"p50_ns": 50, "p90_ns": 90, "p99_ns": 99}
_TIMED = ("calls", "total_ns", "self_ns", "min_ns", "max_ns", "stddev_ns")
_WORTH_A_LINE = 1.1  # the device's time over the host's
# In the order of `miss` in rows.h.
_MISSED = (
    ("record", "gpu lost {} of device work, whose time is in no row."),
    ("record", "gpu saw no launch for {} of device work, shown outside all regions."),
    ("call", "gpu has no event pair for {}, whose device time is missing."),
)


def _added(sums: Sequence[int], records: Sequence[Sequence[int]]) -> list[int]:
    return [*map(sum, zip(sums, *records, strict=True))]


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
        summary.add_column("count.bytes", Figure())
        summary.add_column("rate.bytes", Figure(priority=70, flame=False))
    for row in copies:
        row["count.bytes"] = row["_bytes"]
        row["rate.bytes"] = row["_bytes"] * 1e9 / row["device_ns"] if row["device_ns"] else None


def _qualify_rates(summary: Summary) -> None:
    """A region that only launches work is over before the device is, and its rates flatter it."""
    for row in summary.rows:
        has_rate = any(value for key, value in row.items() if key.startswith("rate."))
        if has_rate and (times := (row["device_ns"] or 0) / row["total_ns"]) >= _WORTH_A_LINE:
            summary.annotate(row, f"by the device's time, its rates are {times:,.1f} times lower")


class GpuReader(Reader):
    version = 3
    order = 20
    columns = {
        "calls": Figure("count", role="calls", priority=100, flame=False),
        "device_ns": Figure("ns", role="device_time", priority=100),
        "device_per_call_ns": Figure("ns", priority=100, flame=False),
        "covered_calls": Figure("count", priority=88, diff=False, flame=False),
        "device_idle_ns": Figure("ns", inclusive=True, priority=95, hide_zeros=True),
        "_scatter": Figure(role="variance"),
        **reader_duty.COLUMNS,
    }

    def __init__(self) -> None:
        self._missed = [0] * len(_MISSED)
        self._windows = [0, 0]  # their number, and their time
        self._sampled = False
        self._devices = Devices()
        self._launches = self._pairs = self._has_old_file = False

    def add(self, part: Part) -> None:
        columns, records = part.columns, reader_file.read(part)
        self._missed = _added(self._missed, records[reader_file.MISSED])
        self._windows = _added(self._windows, records[reader_file.WINDOWS])
        self._devices.add(part.file, records[reader_file.DEVICE])
        self._has_old_file |= part.file.version < 3
        self._launches |= any(columns["_launches"]) or any(columns.get("_cut_launches", ()))
        if any(columns["_pair_ns"]):
            self._pairs = True
            columns["device_ns"] = _beyond_children(part)

        # A kernel whose name a filter hides gives its region its time, and nothing else.
        kernels = [kind == "gpu" for kind in part.kinds]
        for name in ("_launches", "_squares"):
            columns[name] = [x * shown for x, shown in zip(columns[name], kernels, strict=True)]
        sums = zip(columns["_launches"], columns["device_ns"], columns["_squares"], strict=True)
        columns["_scatter"] = [x - total * total / n if n > 1 else 0 for n, total, x in sums]
        if records[reader_file.WINDOWS]:
            self._sampled = True
            reader_duty.estimate(part)
        else:
            reader_duty.count_as_covered(part)
            if not records[reader_file.DEVICE]:
                columns.pop("device_idle_ns", None)

    def finish(self, summary: Summary) -> None:
        sampled = self._sampled
        if sampled:
            reader_duty.finish(summary, *self._windows)
        knows_idle = self._devices.found and not (self._pairs or self._has_old_file)
        if not knows_idle:
            unknown = Figure("ns", inclusive=True, priority=0, diff=False, flame=False)
            summary.add_column("device_idle_ns", unknown)
        for row in summary.rows:
            is_kernel = row["kind"] == "gpu"
            if is_kernel or not knows_idle:
                row["device_idle_ns"] = None
            if is_kernel and row["device_ns"] is None:
                row |= dict.fromkeys(_TIMED if "total_ns" in row else ["calls"])
            elif "total_ns" not in row:
                row["calls"] = row["_launches"] or row["_calls"]
            elif row["_launches"] > 0:
                row |= _as_timed(row)
        _qualify_rates(summary)
        _count_copies(summary)
        self._devices.finish(summary, sampled)
        self._add_notes(summary, sampled)

    def _add_notes(self, summary: Summary, sampled: bool) -> None:
        if self._pairs:
            summary.notes.append(
                "device times are from event pairs on the default stream: they include the time"
                " that it stood idle, and no other stream's work."
            )
        elif not (self._launches or any(self._missed) or (sampled and not any(self._windows))):
            summary.notes.append(
                "gpu saw no device work. If there should be some, try `pyroctx devices`."
            )
        elif "device_ns" in summary.sampled and not sampled:
            summary.sampled.remove("device_ns")
            summary.notes.append("device times and kernels are not sampled: every launch counts.")
        for (noun, text), count in zip(_MISSED, self._missed, strict=True):
            if count:
                summary.notes.append(text.format(f"{count:,} {noun}" + "s" * (count != 1)))
        if self._missed[0] and self._devices.found:
            summary.notes.append("the time of lost records counts as idle.")
