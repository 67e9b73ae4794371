"""Calls a reader's `finish` on the merged rows, and collects the columns that result."""

from __future__ import annotations

from pyroctx.reports.figure import UNMERGED, changed
from pyroctx.reports.merge import checks
from pyroctx.reports.merge.tool import Tool
from pyroctx.reports.model import Report, Row, identity
from pyroctx.reports.read import histograms, readers
from pyroctx.reports.read.reader import Summary

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any


class Finished:
    """Each column has a value for each of the report's rows."""

    def __init__(self, tool: Tool, nodes: Sequence[int], report: Report) -> None:
        self._tool = tool
        self.figures = dict(tool.figures)
        self.columns = {name: tool.sheet.select(name, nodes) for name in tool.figures}
        self.filled: dict[str, list[Any]] = {}  # other tools' columns, as the reader left them
        for name, figure in tool.figures.items():
            shown = figure.merge == "histogram" and not name.startswith("_")
            for percent in histograms.PERCENTILES if shown else ():
                key = histograms.percentile_name(name, percent)
                if key not in self.columns:
                    counts = self.columns[name]
                    self.columns[key] = [histograms.percentile(each, percent) for each in counts]
                    self.figures[key] = changed(figure, merge=UNMERGED)
        sampled = {*self.figures, *tool.described} if tool.sampled else set()
        self.summary = Summary(report.folder, (), sampled)
        self.summary.brief, self.summary.flat = report._brief, report._flat
        self.summary.start_unix_ns = report._start_unix_ns
        self.under: list[tuple[tuple[object, ...] | None, str]] = []

    def run_reader(self, heads: Sequence[Row], standard: Mapping[str, Sequence[Any]]) -> None:
        """The reader works on copies, so one that raises has changed nothing.

        `heads` has each row's path, kind and group, and `standard` the built-in tools' columns.
        """
        tool, summary = self._tool, self.summary
        if not readers.implements(tool.reader, "finish"):
            return
        given = {**standard, **self.columns}
        rows = summary.rows = tuple(map(dict, heads))
        for key, values in given.items():
            for row, value in zip(rows, values, strict=True):
                row[key] = value
        tool.reader.finish(summary)
        summary.rows = ()
        self.under = [
            (identity(row) if row else None, text)
            for row, text in summary._under
            if not (row and summary.flat and len(row["path"]) > 1)  # a caller, bottom-up
        ]
        tool.described |= summary._described
        for name in summary._described.keys() & self.figures.keys():  # merged already
            self.figures[name] = changed(self.figures[name], priority=tool.described[name].priority)
        if tool.sampled:
            summary.sampled = {*summary.sampled, *summary._described}

        self.filled = {key: self._values(key, rows) for key in standard if key not in self.columns}
        for name in tool.described.keys() - given.keys():
            if any(name in row for row in rows):
                self.figures[name] = changed(tool.figure(name), merge=UNMERGED)
        for name in self.figures:
            if tool.sheet.rules.get(name) != "histogram":
                self.columns[name] = self._values(name, rows)
        if not tool.built_in:
            checks.summary(summary)
            for head, row in zip(heads, rows, strict=True):
                if unknown := set(row).difference(head, given, tool.described):
                    raise ValueError(f"it set {unknown.pop()!r}, which is not among its columns")

    def _values(self, name: str, rows: Sequence[Row]) -> list[Any]:
        values = [row.get(name) for row in rows]
        return values if self._tool.built_in else checks.numbers(name, values)
