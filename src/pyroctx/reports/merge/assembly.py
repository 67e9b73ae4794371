"""Puts all tools' columns into a report, with their readers' notes, lines and charts."""

from __future__ import annotations

from pyroctx.reports.figure import ALWAYS_SHOWN, UNMERGED, Figure, changed
from pyroctx.reports.merge import keys, roles
from pyroctx.reports.merge.finish import Finished
from pyroctx.reports.merge.layout import Layout, is_known
from pyroctx.reports.merge.ranks import RankTimes
from pyroctx.reports.merge.tool import Tool
from pyroctx.reports.model import OPEN_TIME, RANK_KEYS, Report, Section, ToolId, key_of, time_key
from pyroctx.reports.read import histograms
from pyroctx.reports.read.reader import Summary
from pyroctx.reports.read.tree import Tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

# No section may have these names.
_JSON_KEYS = (
    *("format_version", "rows", "findings", "notes", "metadata"),
    *("wall_ns", "unmarked_ns", "unmarked_at_most", "wall_at_least"),
)
_DURATIONS = "_durations"  # the histogram of a built-in tool that has the time of each call


class Assembly:
    """Fills a report whose rows, one for each of `nodes`, have no figures yet."""

    def __init__(
        self,
        report: Report,
        tools: Sequence[Tool],
        nodes: Sequence[int],
        whole_run: bool,
    ) -> None:
        """`whole_run` is false under `since=`, which leaves out the readers' lines and charts."""
        self._report, self._nodes, self._whole_run = report, nodes, whole_run
        self._keys, self._standard = keys.assign(tools), keys.standard(tools)
        self._values: dict[str, list[Any]] = {}  # by key, one for each row
        self._owners: dict[str, Tool] = {}  # by key
        self._variances: dict[Tool, list[Any]] = {}
        self._histograms: dict[str, list[Any]] = {}
        summaries = {}
        for tool in tools:
            done = Finished(tool, nodes, report)
            tool.guarded(done.run_reader, report, self._visible_to(tool))
            if not tool.failure:
                if done.summary._described:
                    self._keys[tool] = keys.assign(tools)[tool]
                self._take(tool, done)
                summaries[tool] = done.summary
        report._time, report._device_time, report._weight = roles.leading(report.columns)
        timer = self._owners.get(key_of(report, "self_time") or "")
        report._timers = {key for key, owner in self._owners.items() if owner is timer}
        for tool in sorted(summaries, key=lambda tool: (not tool.built_in, tool.id)):
            self._add_section(tool, summaries[tool])

    def _visible_to(self, tool: Tool) -> dict[str, list[Any]]:
        """The built-in tools' columns. Those tools may share a key; no other tool does."""
        hidden = () if tool in self._standard else self._keys[tool]
        owners = self._owners.items()
        return {
            k: self._values[k] for k, owner in owners if owner in self._standard and k not in hidden
        }

    def _take(self, tool: Tool, done: Finished) -> None:
        report = self._report
        # A reader may fill in another tool's column, but only where that tool has no row.
        for key, values in done.filled.items():
            recorded, into = self._owners[key].sheet.places, self._values[key]
            for at, node in enumerate(self._nodes):
                if node not in recorded:
                    into[at] = values[at]
        ours = tool in self._standard
        for name, key in self._keys[tool].items():
            if key in self._owners:  # an earlier built-in tool has it
                continue
            if name in done.figures:
                figure = done.figures[name]
                if figure.role and key_of(report, figure.role):  # an earlier column has it
                    figure = changed(figure, role=None)
                report.columns[key] = figure
                report._origins[key] = ("", "pyroctx") if ours else tool.id, name
                self._values[key], self._owners[key] = done.columns[name], tool
            if name in done.summary.sampled and key in report.columns:
                report._sampled.add(key)
        for name, figure in done.figures.items():
            if figure.role == "variance":
                self._variances[tool] = done.columns[name]
            if tool.sheet.rules.get(name) == "histogram":
                self._add_histogram(tool, name, done.columns[name])
        for row, text in done.under if self._whole_run else ():
            report._under.setdefault(row, []).append(text)
        if tool.figures:
            report._filters[(tool.format, tool.format) if ours else tool.id] = tool.filter

    def _add_histogram(self, tool: Tool, name: str, values: list[Any]) -> None:
        """The durations of calls stand under "time". Another takes its percentiles' prefix."""
        if name == _DURATIONS and tool in self._standard:
            self._histograms.setdefault("time", values)
        elif key := self._keys[tool].get(median := histograms.percentile_name(name, 50)):
            prefix = key.removesuffix(median) or f"{tool.name}." * (name == "time")
            self._histograms[prefix + name] = values

    def _add_section(self, tool: Tool, summary: Summary) -> None:
        report = self._report
        report.notes += summary.notes
        tool.rules = summary._rules
        if summary.empty_text and not report.columns:
            report._if_empty = summary.empty_text
        if self._whole_run and (summary.data is not None or summary.lines or summary._charts):
            name = tool.format if tool in self._standard else tool.name
            while name in _JSON_KEYS or name in report._sections:
                name = f"tool.{name}"
            report._sections[name] = Section(summary.data, summary.lines, summary._charts)

    def _column(self, key: str) -> tuple[ToolId, str]:
        return self._owners[key].id, self._report._origins[key][1]

    def add_rank_columns(self, times: RankTimes, layout: Layout) -> None:
        report = self._report
        timed = [key for key in (report._time, report._device_time) if key]
        opened, wait = key_of(report, OPEN_TIME), key_of(report, "wait_time")
        if not report._time or self._owners.get(opened or "") is not self._owners[report._time]:
            opened = None
        for key in filter(None, [*timed, opened]):
            on_device = key == report._device_time if len(timed) == 2 else None
            for rows in layout.counted_as(report.columns[key].inclusive):
                times.choose(self._column(key), rows, on_device)
        if wait:
            counted = layout.counted_as(report.columns[wait].inclusive)
            times.choose_wait(self._column(wait), opened and self._column(opened), counted)
        if not (found := times.columns(self._nodes)):
            return
        self._values |= found
        if report._sampled.intersection(timed):
            report._sampled.update(RANK_KEYS)
        # They stand after the built-in tools' columns, or those of the tool that has the time.
        earlier = {*self._standard, *map(self._owners.get, timed)}
        first = {key: each for key, each in report.columns.items() if self._owners[key] in earlier}
        for key in RANK_KEYS:
            unit = "count" if key == "slowest_rank" else "ns"
            first[key] = changed(Figure(unit, priority=ALWAYS_SHOWN), merge=UNMERGED)
        report.columns = first | report.columns
        if not report.columns[timed[0]].role:
            report.notes.append(f"the rank figures are those of {timed[0]}.")
        if opened and self._whole_run and any(self._values[opened]):
            report.notes.append(
                "the rank figures include the open calls, up to each process's last sign of life."
            )
        if wait:
            report.notes.append("`slowest rank` compares the ranks' time outside communication.")

    def fill_rows(self, tree: Tree) -> None:
        report = self._report
        for row in report:
            row["path"] = list(row["path"])
            if report._sampled:
                row["sampled"] = True
        for key in report.columns:
            for row, value in zip(report, self._values.pop(key), strict=True):
                row[key] = value
        variances = {key: self._variances.get(tool) for key, tool in self._owners.items()}
        for at, (row, node) in enumerate(zip(report, self._nodes, strict=True)):
            values = variances.get(time_key(report, row["kind"]) or "")
            row["_node"], row["_variance"] = node, max(0, values[at] or 0) if values else 0
            row["_histograms"] = {k: each[at] for k, each in self._histograms.items() if each[at]}
            if not is_known(tree, node):
                row |= dict.fromkeys(report.columns)
