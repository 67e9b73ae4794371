"""Each rank's work and waiting in the paths where the ranks differ most."""

import statistics
from collections.abc import Collection, Sequence
from typing import Any

from pyroctx.reports import notes
from pyroctx.reports.merge.merger import Merger
from pyroctx.reports.model import Report, Row, key_of
from pyroctx.reports.render import labels
from pyroctx.support.terminal import printable

_RANKS = 1024
_PATHS = 30
_CANDIDATES = 2 * _PATHS  # those for which each rank's time is looked up
_WIDEST_PATH = 44
# A parent's loss is mostly that of its child. It then says little more, and stands further down.
_EXPLAINED, _WEIGHT_IF_EXPLAINED = 0.9, 0.1
_WEIGHT_OF_WAITING = 0.25  # so that a cause stands before its effect
_LEADING = 4  # paths with the greatest loss. So many in which ranks stopped come next


class _Path:
    """A row's figures, with one entry for each rank."""

    def __init__(self, row: Row) -> None:
        self.row = row
        self.work: list[int] = []
        self.wait: list[int] = []

    def excess(self, at: int) -> int:
        """How much more a rank works than is usual, or how much less it waits."""
        return max(self.work[at] - self.usual_work, self.usual_wait - self.wait[at])

    def summarize(self, ranks: list[int]) -> None:
        # Of two middle values, the one that is further from a slow rank's.
        self.usual_work = statistics.median_low(self.work)
        self.usual_wait = statistics.median_high(self.wait)
        spared = self.usual_wait - min(self.wait)
        self.loss = max(max(self.work) - self.usual_work, _WEIGHT_OF_WAITING * spared)
        # The table passes over a rank that never came, which may be the only one that differs.
        self.slowest = self.row["slowest_rank"]
        if self.loss and self.excess(ranks.index(self.slowest)) <= 0:
            self.slowest = ranks[max(range(len(ranks)), key=self.excess)]


def _heaviest(losses: dict[int, float], parents: Sequence[int], most: int) -> list[int]:
    """The nodes with the greatest losses, each before a parent that only repeats it."""
    weights = dict(losses)
    for node, loss in losses.items():
        if (parent := parents[node]) in losses and loss >= _EXPLAINED * losses[parent]:
            weights[parent] = _WEIGHT_IF_EXPLAINED * losses[parent]
    return sorted(weights, key=weights.__getitem__, reverse=True)[:most]


def _candidates(report: Report, rows: dict[int, Row], parents: Sequence[int]) -> list[int]:
    """From the merged columns alone. Where waiting evens the ranks out, it is the loss."""
    wait = key_of(report, "wait_time") or ""
    losses = {
        node: max(row["rank_max_ns"] - row["rank_mean_ns"], (row.get(wait) or 0) / report._ranks)
        for node, row in rows.items()
        if row["rank_max_ns"]
    }
    return _heaviest(losses, parents, _CANDIDATES)


def _innermost(nodes: Collection[int], shown: Collection[int], parents: Sequence[int]) -> set[int]:
    found = {node for node in nodes if node in shown}
    return found - {parents[node] for node in found}


def _columns(ranks: list[int], paths: Sequence[_Path], needed: Collection[int]) -> list[int]:
    """Places in `ranks`. Past the limit, half are the slowest and the others are evenly spread."""
    if len(ranks) <= _RANKS:
        return list(range(len(ranks)))
    excess = [max(path.excess(at) for path in paths) for at in range(len(ranks))]
    slowest = sorted(range(len(ranks)), key=excess.__getitem__, reverse=True)[: _RANKS // 2]
    spread = range(0, len(ranks), -(-2 * len(ranks) // _RANKS))
    return sorted({*slowest, *spread, *(at for at, rank in enumerate(ranks) if rank in needed)})


def _states(merger: Merger) -> dict[int, str]:
    """Of the ranks with a process that did not finish. A kill says more than the other states."""
    states: dict[int, str] = {}
    for each in merger.census.processes.values():
        if each.state != "finished" and states.get(each.rank) != "killed":
            states[each.rank] = each.state
    return states


def data(report: Report, merger: Merger) -> dict[str, Any] | None:
    if report._ranks < 2 or "rank_max_ns" not in report.columns:
        return None
    rows = {row["_node"]: row for row in report if row["rank_max_ns"] is not None}
    parents, open_nodes = merger.tree.parents, merger.rank_times.open_nodes()
    stopped: dict[int, list[int]] = {}  # for a node, the ranks that are in it and in none beneath
    for rank, nodes in sorted(open_nodes.items()):
        for node in _innermost(nodes, rows, parents):
            stopped.setdefault(node, []).append(rank)
    found = {node: _Path(rows[node]) for node in [*_candidates(report, rows, parents), *stopped]}
    ranks = []
    for rank, times, waits in merger.rank_times.with_waits([*found]):
        ranks.append(rank)
        for node, path in found.items():
            path.wait.append(wait := min(waits.get(node, 0), times[node]))
            path.work.append(times[node] - wait)
    if not found or len(ranks) < 2:
        return None
    for path in found.values():
        path.summarize(ranks)
    order = _heaviest({node: path.loss for node, path in found.items()}, parents, len(found))
    rarest = sorted(stopped, key=lambda node: len(stopped[node]))[:_LEADING]
    order = [*dict.fromkeys([*order[:_LEADING], *rarest, *order])]
    paths = [found[node] for at, node in enumerate(order) if at < _PATHS or node in stopped]
    states = _states(merger)
    columns = _columns(ranks, paths, {*states, *(path.slowest for path in paths)})
    names = labels.paths([path.row for path in paths], _WIDEST_PATH)

    def describe(path: _Path, label: str) -> dict[str, Any]:
        node = path.row["_node"]
        here = stopped.get(node)
        return {
            "path": [*map(printable, path.row["path"])],
            "kind": path.row["kind"],
            "label": label,
            "slowest": path.slowest,
            "usualWork": path.usual_work,
            "usualWait": path.usual_wait,
            "work": [path.work[at] for at in columns],
            "wait": [path.wait[at] for at in columns] if any(path.wait) else None,
            "open": [rank for rank, nodes in open_nodes.items() if node in nodes],
            "stopped": here and {"ranks": here, "text": notes.rank_list(notes.spans(here))},
        }

    hosts = {each.rank: printable(each.host) for each in merger.census.processes.values()}
    wait_key = key_of(report, "wait_time") or ""
    return {
        "ranks": [ranks[at] for at in columns],
        "hosts": [hosts[ranks[at]] for at in columns],
        "states": [states.get(ranks[at], "") for at in columns],
        "rankCount": len(ranks),
        "pathCount": len(rows),
        "hasWait": any(row.get(wait_key) is not None for row in report),
        "sampled": "rank_max_ns" in report._sampled,
        "paths": [*map(describe, paths, names)],
    }
