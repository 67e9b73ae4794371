"""The gpu tool's files: kernels as rows, the time of event pairs, and what was missed."""

import math
import struct
from array import array

from pyroctx.reports import notes, tools
from pyroctx.reports.model import Report, Row
from pyroctx.reports.read.files import BadFile

_COLUMNS = {
    **dict.fromkeys(["_launches", "_calls", "_pair_ns"], "sum"),
    "device_ns": "tree",
    "_shortest": "min",
    "_longest": "max",
    "_squares": "real",
}
_GAPS_RECORD = 64
# In the order of `gap` in backend.h.
_GAPS = (
    ("record", "gpu lost {} of device work, whose time is in no row."),
    ("record", "gpu saw no launch for {} of device work, shown outside all regions."),
    ("call", "gpu has no event pair for {}, whose device time is missing."),
)


def _beyond_children(part: tools.Part) -> list[int]:
    """A pair covers its region's children, which the rule "tree" will add again."""
    places, parents = part.sheet.places, part.tree.parents
    own = list(part.sheet.columns["_pair_ns"])
    below = [0] * len(own)
    for node in sorted(places, reverse=True):
        at, parent = places[node], parents[node]
        own[at] = max(0, own[at] - below[at])
        while parent and parent not in places:
            parent = parents[parent]
        if parent != node and parent in places:
            below[places[parent]] += own[at] + below[at]
    return own


def _as_timed(row: Row) -> Row:
    """The timer's keys for a kernel, which has no time but the device's."""
    calls, total = row["calls"], row["device_ns"]
    variance = row["_squares"] / calls - (total / calls) ** 2
    return {
        "total_ns": total,
        "self_ns": total,
        "min_ns": row["_shortest"],
        "max_ns": row["_longest"],
        "stddev_ns": round(math.sqrt(max(0, variance))),
    }


class Reader(tools.Reader):
    version = 1

    def __init__(self) -> None:
        self.gaps = [0] * len(_GAPS)
        self.launches = self.pairs = False

    def add(self, part: tools.Part) -> None:
        sheet, file = part.sheet, part.file
        columns = sheet.columns
        if file.columns != _COLUMNS or any(min(each, default=0) < 0 for each in columns.values()):
            raise BadFile("damaged: its columns are not the gpu tool's")
        for kind, offset, size in file.own:
            if kind == _GAPS_RECORD:
                counts = struct.unpack_from(f"<{len(_GAPS)}Q", file.data[offset : offset + size])
                self.gaps = [*map(sum, zip(self.gaps, counts, strict=True))]
        self.launches |= any(columns["_launches"])
        if any(columns["_pair_ns"]):
            self.pairs = True
            sheet.put("device_ns", "tree", _beyond_children(part))

        # A kernel whose name a filter hides gives its region its time, and nothing else.
        kernels = [part.tree.kinds[node] == "gpu" for node in sheet.places]
        calls = [n * shown for n, shown in zip(columns["_launches"], kernels, strict=True)]
        squares = [x * shown for x, shown in zip(columns["_squares"], kernels, strict=True)]
        sums = zip(calls, columns["device_ns"], squares, strict=True)
        scatter = (x - total * total / n if n > 1 else 0 for n, total, x in sums)
        sheet.put("calls", "sum", calls)
        sheet.put("_squares", "real", array("d", squares))
        sheet.put("_scatter", "real", array("d", scatter))

    def finish(self, report: Report) -> None:
        for row in report:
            if "total_ns" not in row:
                row["calls"] = row["calls"] or row["_calls"]
            elif row["kind"] == "gpu" and row["calls"]:
                row |= _as_timed(row)
        if self.pairs:
            report.notes.append(
                "device times are from event pairs on the default stream: they include the time"
                " that it stood idle, and no other stream's work."
            )
        elif not (self.launches or any(self.gaps)):
            report.notes.append(
                "gpu saw no device work. If there should be some, try `pyroctx devices`."
            )
        elif "device_ns" in report._sampled:
            report._sampled.remove("device_ns")
            report.notes.append("device times and kernels are not sampled: every launch counts.")
        for (noun, text), count in zip(_GAPS, self.gaps, strict=True):
            if count:
                report.notes.append(text.format(notes.count(count, noun)))
