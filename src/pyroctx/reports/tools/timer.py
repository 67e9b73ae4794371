"""The timer's files: self time, spread, and what was still open."""

import math

from pyroctx.reports import tools
from pyroctx.reports.files import BadFile
from pyroctx.reports.model import Report

_COLUMNS = {"calls", "total_ns", "min_ns", "max_ns", "_squares", "open", "_open_since", "unclosed"}


class Reader(tools.Reader):
    version = 1

    def add(self, part: tools.Part) -> None:
        if not part.columns.keys() >= _COLUMNS:
            raise BadFile("damaged: it lacks the timer's columns")
        part.columns["self_ns"] = "sum"
        for row in part.rows.values():
            row["self_ns"] = row["total_ns"]
        for node, row in part.rows.items():
            if parent := part.rows.get(part.tree.parents[node]):
                # Children on several threads, or of a call that is still open, can exceed it.
                parent["self_ns"] = max(0, parent["self_ns"] - row["total_ns"])

    def finish(self, report: Report) -> None:
        for row in report:
            if calls := row["calls"]:
                variance = row["_squares"] / calls - (row["total_ns"] / calls) ** 2
                spread = math.sqrt(variance) if calls > 1 and 0 < variance < math.inf else 0
                row["stddev_ns"] = round(spread)
            else:
                row["stddev_ns"] = 0
        if still_open := sum(row["open"] for row in report):
            report.notes.append(
                f"{still_open:,} call(s) had not ended: they are shown as open, and their time is"
                " in no total."
            )
