"""One run as a comparison needs it: a row for each path, and one for all paths together."""

import itertools
from collections.abc import Iterable
from typing import Literal

from pyroctx.reports import load, shapes, units
from pyroctx.reports.compare.calls import Calls
from pyroctx.reports.merge.merger import Merger
from pyroctx.reports.model import DEVICE_KIND, RANK_KEYS, Report, Row, group_of, key_of, time_of
from pyroctx.reports.read.files import ROOT
from pyroctx.reports.read.tree import Tree
from pyroctx.reports.views import View

WHOLE = ROOT  # the node of all paths together
BUILT_IN = "", "pyroctx"  # the tool, in the origin of a built-in column


def nodes_of(rows: list[Row], tree: Tree) -> list[int]:
    """Each row's node in a tree that several reports share."""
    nodes = [ROOT]
    for row, parent in zip(rows, shapes.parents_of(rows)[1:], strict=True):
        nodes.append(tree.child(nodes[parent], row["path"][-1], row["kind"]))
    return nodes[1:]


def _outermost(rows: Iterable[Row]) -> list[Row]:
    return [row for row in rows if len(row["path"]) == 1 and row["kind"] != DEVICE_KIND]


def _whole(report: Report, rows: list[Row]) -> Row:
    """So that time which a new path adds is seen, and a renamed path is no regression."""
    own = key_of(report, "self_time") or ""
    return {
        "path": ["(all paths)"],
        "kind": "region",
        report._time or "": sum(row.get(own) or 0 for row in rows if row["kind"] != DEVICE_KIND),
        "_variance": sum(row["_variance"] for row in _outermost(rows)),
        "_histograms": {},
    }


def _slowest_ranks(merger: Merger) -> set[int]:
    """The slowest rank of each path, and that of all paths together."""
    outermost = [row["_node"] for row in _outermost(merger.report)]
    slowest: dict[int, tuple[int, int]] = {}
    for rank, times in merger.rank_times.by_rank([row["_node"] for row in merger.report]):
        times[WHOLE] = sum(times[node] for node in outermost)
        for node, time in times.items():
            if node not in slowest or time > slowest[node][0]:
                slowest[node] = time, rank
    return {rank for _, rank in slowest.values()}


class Run:
    """Runs that share a tree have the same node for the same path."""

    def __init__(self, folder: load.Folder, view: View, tree: Tree) -> None:
        self._merger, self._tree = load.merger_of(folder, view, progress=True), tree
        self.report = self._merger.finish()
        self.rows = self._by_node(self.report, self.report)
        self.keys = {origin: key for key, origin in self.report._origins.items()}
        self.keys |= {(BUILT_IN, key): key for key in RANK_KEYS if key in self.report.columns}
        self.processes = self.report._processes

    def _by_node(self, report: Report, rows: list[Row]) -> dict[int, Row]:
        by_node = zip(nodes_of(rows, self._tree), rows, strict=True)
        return {WHOLE: _whole(report, rows), **dict(by_node)}

    def keep_slowest(self, per: Literal["rank", "thread"]) -> None:
        """Gives each path the times and the calls of the rank or thread that spent longest in it.

        Only the slowest ranks are read again, since a row for every rank would not fit in memory.
        """
        report = self.report
        ranks = _slowest_ranks(self._merger)
        if per == "rank" and (report._ranks == 1 or not ranks):
            return
        view = View.of(report._flat, per=per, ranks=ranks, fold=self._merger.view.fold)
        view.ranks = view.ranks or self._merger.view.ranks
        apart = load.merger_of(report.folder, view, progress=True).finish()
        slowest: dict[int, Row] = {}
        for _, rows in itertools.groupby(apart, group_of):
            for node, row in self._by_node(apart, [*rows]).items():
                if node not in slowest or time_of(apart, row) > time_of(apart, slowest[node]):
                    slowest[node] = row
        keys = {
            self.keys[origin]: key
            for key, origin in apart._origins.items()
            if origin in self.keys
            if apart.columns[key].unit == "ns" or key in (key_of(apart, "calls"), "slowest_call")
        }
        for node in slowest.keys() & self.rows.keys():
            row, slow = self.rows[node], slowest[node]
            summed = time_of(report, row)
            row |= {ours: slow[key] for ours, key in keys.items() if key in slow}
            row["_variance"] = slow["_variance"]
            row["_histograms"] |= {
                name: histogram
                for name, histogram in slow["_histograms"].items()
                if name == "time" or name.endswith("_ns")
            }
            # The job's rate is what all ranks counted, in the time that the slowest took.
            for key in row:
                if (
                    key.startswith(units.RATE_PREFIX)
                    and row[key]
                    and (time := time_of(report, row))
                ):
                    row[key] *= summed / time
        self.processes = max(1, report._processes // report._ranks)

    def calls(self) -> dict[int, Calls]:
        """For each node."""
        keys = [key_of(self.report, role) or "" for role in ("calls", "longest")]
        found = {node: self._calls_of(row, *keys) for node, row in self.rows.items()}
        if self.report._flat:  # whose rows overlap
            return found
        # A stall is in the time of each region around it too, whose one call shows no spread.
        below = dict.fromkeys(found, 0.0)
        for node, calls in reversed(found.items()):
            calls.stall = max(calls.stall, below[node])
            parent = self._tree.parents[node]
            if node != WHOLE and self.rows[node]["kind"] != DEVICE_KIND:
                below[parent] += calls.stall
                if parent == WHOLE:
                    found[WHOLE].excess += calls.excess
                    found[WHOLE].usual_variance += calls.usual_variance - calls.variance
        return found

    def _calls_of(self, row: Row, count: str, longest: str) -> Calls:
        variance = row["_variance"]
        calls = Calls(row.get(count) or 0, time_of(self.report, row), variance)
        calls.fastest, calls.usual_variance = row.get("min_ns") or 0, variance
        if not variance or not row.get(longest):  # ranks that differ are no outliers
            return calls
        if histogram := row["_histograms"].get("time"):
            warms_up = row.get("slowest_call") == 1
            calls.set_aside_outliers(histogram, row[longest], self.processes, warms_up)
        else:
            calls.set_aside_slowest(row[longest])
        return calls
