"""What changed between the runs before and the runs after."""

import re
from collections.abc import Iterator, Sequence

from pyroctx.reports import load, notes
from pyroctx.reports.compare import chance
from pyroctx.reports.compare.measures import Measure, Measures
from pyroctx.reports.compare.run import WHOLE, Run
from pyroctx.reports.compare.side import Side
from pyroctx.reports.model import Row
from pyroctx.reports.read.tree import Tree
from pyroctx.reports.views import View


class Comparison:
    def __init__(
        self,
        before: Sequence[load.Folder],
        after: Sequence[load.Folder],
        view: View,
        filter: re.Pattern[str] | None,
    ) -> None:
        self.view, tree = view, Tree()
        old, new = ([Run(folder, view, tree) for folder in side] for side in (before, after))
        self.reports = [run.report for run in old + new]
        self.by_slowest_rank = len({report._ranks for report in self.reports}) > 1
        for run in old + new if self.by_slowest_rank else ():
            run.keep_slowest("rank")
        self.before, self.after, self.filter = Side(old), Side(new), filter
        self.several = len(self.reports) > 2
        self.columns = Measures(old + new)
        self.time = self.columns.with_role("time")
        self.measures: list[Measure] = []  # those in the rows
        self.by_node: dict[int, Row] = {}  # the largest change first, and the whole last

    def fill(self, chosen: Sequence[Measure]) -> None:
        """Makes the rows, with the chosen measures beside those that are always there."""
        self.measures = [m for m in self.columns.all if m.is_always_given or m in chosen]
        rows = {
            node: self._row(node, row, self.measures, chosen)
            for node, row in (self.before.rows | self.after.rows).items()
            if node != WHOLE and (not self.filter or self.filter.search("/".join(row["path"])))
        }
        keys = [each.key("change") for each in self.measures]
        order = sorted(rows, key=lambda node: [-abs(rows[node][key] or 0) for key in keys])
        self.by_node = {node: rows[node] for node in order}
        has_whole = self.columns.origin_of("self_time") in self.columns.shared
        if self.time and has_whole and not self.filter:
            self.by_node[WHOLE] = self._row(WHOLE, self.after.rows[WHOLE], [self.time], ())

    @property
    def rows(self) -> list[Row]:
        return [row for node, row in self.by_node.items() if node != WHOLE]

    @property
    def whole(self) -> Row | None:
        return self.by_node.get(WHOLE)

    def chances(self, node: int, measure: Measure, change: float) -> list[chance.Chance]:
        low, high = (self.before, self.after) if change >= 0 else (self.after, self.before)
        return chance.of(low, high, node, measure)

    def _row(self, node: int, head: Row, measures: list[Measure], chosen: Sequence[Measure]) -> Row:
        old, new = node in self.before.rows, node in self.after.rows
        status = "both" if old and new else "vanished" if old else "new"
        row = {"path": head["path"], "kind": head["kind"], "status": status}
        for each in measures:
            was, now = self.before.value(node, each), self.after.value(node, each)
            change = None if was is None or now is None else now - was
            row |= {each.key("before"): was, each.key("after"): now, each.key("change"): change}
            if each is self.time or each.is_of_one_call or each in chosen:
                spread = min(map(sum, self.chances(node, each, change or 0)))
                spread = round(spread) if each.figure.unit == "ns" else spread
                row[self.spread_key(each)] = spread
                if each is self.time:
                    row["within_spread"] = status == "both" and abs(change or 0) <= spread
        return row | ({"sampled": True} if any(each._sampled for each in self.reports) else {})

    def spread_key(self, measure: Measure) -> str:
        return "spread_ns" if measure is self.time else measure.key("spread")

    def unlike(self) -> Iterator[str]:
        """The differences in how the runs were recorded that make a verdict mislead."""
        first, *others = (report._filters for report in self.reports)
        for tool in sorted(set(first).intersection(*others)):
            if any(each[tool] != first[tool] for each in others):
                name = tool[1]
                yield f"{name} was sampled or filtered differently, so its figures do not compare."
        for name, side in (("before", self.before), ("after", self.after)):
            if len(side.ranks) > 1:
                counts = notes.listing([f"{each:,}" for each in side.ranks])
                yield f"the runs {name} differ in their number of ranks ({counts})."

    def notes(self) -> list[str]:
        before, after = self.before, self.after
        found = list(self.unlike())
        if same := sorted(set(before.folders) & set(after.folders)):
            found.append(
                f"both sides have {notes.listing(same, 2)}."
                if self.several
                else "both are the same run. Give the folder of each run, not the one above."
            )
        if self.by_slowest_rank:
            found.append(
                f"the runs have {before.ranks[-1]:,} and {after.ranks[-1]:,} ranks, so a path's"
                " times and calls are those of its slowest rank."
            )
        tools = [set(report._filters) for report in self.reports]
        for _, name in sorted(set.union(*tools) - set.intersection(*tools)):
            who = "some" if self.several else "one"
            found.append(f"only {who} of the runs had {name}, so its figures are left out.")
        found += (
            f"the runs declare {key} differently, so it is left out."
            for key in self.columns.redeclared
        )
        for name, side in (("before", before), ("after", after)):
            found += (f"{name}: {note}" for report in side.reports for note in report.notes)
        return list(dict.fromkeys(found))
