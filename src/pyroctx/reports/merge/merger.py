"""Merges a run's files into one tree of rows. Only one file is open at a time."""

from __future__ import annotations

import os

from pyroctx.reports import notes, views
from pyroctx.reports.findings.evidence import Evidence, is_worth_a_look
from pyroctx.reports.merge import open_calls, parts, ranks, roles
from pyroctx.reports.merge.assembly import Assembly
from pyroctx.reports.merge.layout import Layout
from pyroctx.reports.merge.ranks import RankTimes
from pyroctx.reports.merge.tool import Tool, Tools
from pyroctx.reports.merge.wall import Walls
from pyroctx.reports.model import DEVICE_KIND, OPEN_TIME, PRIVATE_KEYS, Report, Row
from pyroctx.reports.read.census import Census
from pyroctx.reports.read.files import BadFile, File, open_file
from pyroctx.reports.read.metadata import Metadata
from pyroctx.reports.read.reader import Part
from pyroctx.reports.read.tree import Tree
from pyroctx.reports.views import WHOLE, View

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence

    from pyroctx.reports.merge.sheet import Sheet
    from pyroctx.reports.merge.window import Totals

_BELOW_ANY_TIME = 2**-64  # as a scale: other figures count only among the rows that have no time


class Merger:
    def __init__(self, report: Report, view: View = WHOLE, since: Totals | None = None) -> None:
        self.view, self._since = view, since
        self.report = report
        self.census = Census()
        self.tree = since.tree.fork() if since else Tree()  # so that the nodes are the same
        self.rank_times = RankTimes(self.tree)
        self._tools = Tools()
        self._walls = Walls()
        self._evidence: Evidence | None = None
        self._metadata = Metadata(report.metadata)
        self._unknown: set[str] = set()
        self._skipping: dict[str, set[str]] = {}  # by PYROCTX_SKIP: the tools, for one note

    def look_for_findings(self) -> None:
        """Also collect what the findings need. Call this before `read`."""
        self._evidence = Evidence(self.tree, grouped=bool(self.view.per))

    def read(self, files: Iterable[tuple[str, bytes | None]]) -> None:
        for path, image in files:
            try:
                self._add(open_file(path, image))
            except BadFile as error:
                self.report._gaps.append(notes.skipped(path, error))

    def part(self, file: File, tool: Tool) -> Part:
        return parts.of_rows(file, self.tree, self.view.per)

    def _add(self, file: File) -> None:
        if not self.view.has_rank(file.rank):
            self.census.add(file)
            return
        if self.view.fold:
            file.paths = {
                number: (above, name if kind == DEVICE_KIND else views.folded(name), kind, hidden)
                for number, (above, name, kind, hidden) in file.paths.items()
            }
        tool, rank = self._tools.of(file), file.rank
        part = self.part(file, tool)
        part.group = {key: getattr(file, key, None) for key in self.view.per}
        stored = dict(part.columns)
        figures = tool.read(part)
        state = self.census.add(file).state
        until = open_calls.add_column(part, figures, state)
        self._walls.add(part, tool, state, until)
        if self._evidence:
            self._evidence.add(tool, part, stored, state, until)
        self._take_facts(file, tool, has_columns=bool(figures))
        nodes, columns = part._nodes, part.columns
        file.paths, file.labels = {}, {}  # together, they are as large as the merged columns
        if rules := tool.declare(figures):
            tool.sheet.add(nodes, columns, rules)
        for name in rules if not self.view.per else ():
            if ranks.is_wanted(figures[name], tool.built_in):
                self.rank_times.add((tool.id, name), figures[name], rank, nodes, columns[name])

    def _take_facts(self, file: File, tool: Tool, has_columns: bool) -> None:
        """Take the file's filter, metadata and notes."""
        report = self.report
        self._unknown |= file._unknown
        if has_columns:
            tool.filter = file._filter
            tool.sampled |= notes.is_sampled(file._filter)
        self._metadata.add(file)
        report.notes += file._notes + notes.filter_notes(file.tool, file._filter | {"skip": 0})
        if skip := file._filter.get("skip"):
            self._skipping.setdefault(str(skip), set()).add(file.tool)
        if file._cut:
            name = os.path.basename(file.name)
            report._gaps.append(f"{name} lacks its later paths: its disk could not be written.")

    def keep_totals(self) -> None:
        """Save the totals for a later `since=`. Call this before `finish`, which changes them."""
        from pyroctx.reports.merge import window

        tools = self._tools.in_order()
        sheets = {tool.id: window.copy(tool.sheet) for tool in tools}
        wall = self._walls.finish(tools)
        self.report._totals = window.Totals(self.view, self.tree, sheets, self.rank_times, wall)

    def _keep_window(self, earlier: Totals, tools: Sequence[Tool]) -> None:
        from pyroctx.reports.merge import window

        for tool in tools:
            tool.sheet = window.sheet_since(tool.sheet, earlier.sheets.get(tool.id), tool.figures)
        self.rank_times = self.rank_times.less(earlier.rank_times)
        self.report._wall = window.wall_since(self.report._wall, earlier.wall)
        self.report._if_empty = "No call has ended since the earlier report."

    def finish(self, most: int | None = None) -> Report:
        """Return the merged report, with PRIVATE_KEYS still in its rows.

        The table at exit passes `most`, so that only that many rows are built.
        """
        report, census, tree = self.report, self.census, self.tree
        chosen = [each for each in census.processes.values() if self.view.has_rank(each.rank)]
        report._processes, report._ranks = len(chosen), len({each.rank for each in chosen})
        report._start_unix_ns = min((each.start_ns for each in chosen), default=0)
        report._brief, report._bottom_up = bool(most), self.view.bottom_up
        report._flat = bool(self.view.levels)
        tools = self._tools.in_order()
        report._wall = self._walls.finish(tools)
        if self._since:
            self._keep_window(self._since, tools)
        sheets = {tool: tool.sheet for tool in tools}  # a list by name replaces them
        layout = self._lay_out(tools, most)
        report.extend(map(self._head, layout.nodes))
        whole = Assembly(report, tools, layout.nodes, not self._since)
        if census.size > 1:
            whole.add_rank_columns(self.rank_times, layout)
        whole.fill_rows(tree)
        self._add_findings(sheets)

        report._gaps += census.missing_notes() + census.repeat_notes()
        report._gaps += census.state_notes("running") + census.state_notes("unknown")
        said = [*report._gaps, *census.size_notes(), *census.state_notes("killed"), *report.notes]
        said += (notes.skip_note(", ".join(sorted(who)), n) for n, who in self._skipping.items())
        said += (note for tool in tools for note in tool.notes())
        said += notes.unknown_notes(self._unknown) + notes.fault_notes(census.faults())
        report.notes = list(dict.fromkeys(said))
        if report and (self.view.filter or self.view.kinds):
            report._if_empty = self.view.no_match()
        report[:], cut = views.arrange(report, self.view)
        report._left_out += cut
        return report

    def _add_findings(self, sheets: Mapping[Tool, Sheet]) -> None:
        report = self.report
        if self._evidence and (is_worth_a_look(report) or any(tool.rules for tool in sheets)):
            from pyroctx.reports.findings import choose, run

            whole = run.Run(report, self._evidence, sheets, self.census.size, self.view.fold)
            report.findings = choose.findings(whole)

    def _head(self, node: int) -> Row:
        """A row with no figures yet. Its path is a tuple for as long as readers share it."""
        tree = self.tree
        group, *chain = tree.chain(node)
        path = tuple(tree.names[each] for each in chain)
        return {**tree.groups[group], "path": path, "kind": tree.kinds[node]}

    def _lay_out(self, tools: Sequence[Tool], most: int | None) -> Layout:
        figures = {
            (tool, name): tool.figures[name]
            for tool in tools
            for name in tool.described | tool.figures
            if name in tool.figures and name[:1] != "_" and tool.sheet.rules[name] != "histogram"
        }
        if counted := next((each for each in figures if figures[each].role == "open"), None):
            self.report._open = sum(filter(None, counted[0].sheet.columns[counted[1]]))
        layout = Layout(self.tree, tools, self.view.levels)
        if most and not self.view.levels:
            layout.list_kernels_apart(tools)
        time, *others = roles.leading(figures)
        if self.view.bottom_up:
            time = next((each for each in figures if figures[each].role == "self_time"), time)
        opened = next((each for each in figures if figures[each].role == OPEN_TIME), None)
        scaled = zip((opened, time, *others), (1, 1, 1, _BELOW_ANY_TIME), strict=True)
        weights = ((c[0].sheet.select(c[1], layout.nodes), scale) for c, scale in scaled if c)
        self.report._left_out = layout.sort(weights, most)
        return layout


def public(report: Report) -> Report:
    """Remove PRIVATE_KEYS from the rows, in place."""
    for row in report:
        for key in PRIVATE_KEYS:
            del row[key]
    return report
