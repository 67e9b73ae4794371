"""The timer's files: self time, spread, and what was still open."""

import math
from array import array

from pyroctx.reports import notes, tools
from pyroctx.reports.merge.sheet import Sheet
from pyroctx.reports.model import Report
from pyroctx.reports.read.files import BadFile, RecordFile

_COLUMNS = {
    **dict.fromkeys(["calls", "total_ns", "open", "_open_since", "unclosed"], "sum"),
    "min_ns": "min",
    "max_ns": "max",
    "_squares": "real",
}


def check(file: RecordFile, sheet: Sheet) -> None:
    if file.columns not in (_COLUMNS, _COLUMNS | {"cpu_ns": "sum"}):
        raise BadFile("damaged: its columns are not the timer's")
    for name in ("calls", "total_ns", "unclosed", "_squares"):
        if min(sheet.columns[name], default=0) < 0:
            raise BadFile(f"damaged: its column {name} is negative")


def _self_times(part: tools.Part) -> list[int]:
    places, totals, parents = part.sheet.places, part.sheet.columns["total_ns"], part.tree.parents
    own = list(totals)
    for node, total in zip(places, totals, strict=True):
        if (at := places.get(parents[node])) is not None:
            # Children on several threads, or of a call that is still open, can exceed it.
            own[at] = own[at] - total if own[at] > total else 0
    return own


def _open_calls(part: tools.Part) -> list[int]:
    """A range that ended on another thread counts -1 there, and still 1 where it began."""
    counts = list(part.sheet.columns["open"])
    if min(counts, default=0) >= 0:
        return counts
    same_path: dict[int, list[int]] = {}
    for node, at in part.sheet.places.items():
        if counts[at]:
            same_path.setdefault(part.tree.copy(node, part.nodes[0]), []).append(at)
    for places in same_path.values():
        left = sum(counts[at] for at in places)
        for at in places:
            counts[at] = max(0, min(counts[at], left))
            left -= counts[at]
    return counts


class Reader(tools.Reader):
    version = 1

    def __init__(self) -> None:
        self.open = 0

    def add(self, part: tools.Part) -> None:
        sheet = part.sheet
        check(part.file, sheet)
        del sheet.rules["_open_since"], sheet.columns["_open_since"]
        sheet.put("self_ns", "sum", _self_times(part))
        sheet.put("open", "sum", _open_calls(part))
        self.open += sum(sheet.columns["open"])
        # Squared deviations from this process's own mean. Ranks that differ are not noise.
        sums = zip(*map(sheet.columns.__getitem__, ("calls", "total_ns", "_squares")), strict=True)
        scatter = (squares - total * total / n if n > 1 else 0 for n, total, squares in sums)
        sheet.put("_scatter", "real", array("d", scatter))

    def finish(self, report: Report) -> None:
        for row in report:
            calls, variance = row["calls"], 0
            if calls > 1:
                mean = (row["total_ns"] + row.get("_nested_total_ns", 0)) / calls
                variance = row["_squares"] / calls - mean**2
            row["stddev_ns"] = round(math.sqrt(max(0, variance)))
        report._open = self.open
        if self.open:
            report.notes.append(
                f"{notes.count(self.open, 'call')} had not ended: shown as open, and in no total."
            )
