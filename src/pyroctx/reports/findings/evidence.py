"""What findings need of each file, and merging would lose: whose time it is, and what was open."""

from __future__ import annotations

import itertools
import operator
from array import array

from pyroctx.reports.merge.tool import Tool
from pyroctx.reports.model import Report, ToolId
from pyroctx.reports.read.files import ROOT
from pyroctx.reports.read.reader import Part
from pyroctx.reports.read.tree import Tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

# A finding needs a loss of this much time, and of this share of the run.
LEAST_NS, LEAST_SHARE = 250_000_000, 0.1
_BY_RANK = ("total_ns", "wait_ns")


def is_worth_a_look(report: Report) -> bool:
    """Only a leak can show in so short a run. The others spare their process the rules' import."""
    is_long = (report.wall_ns or 0) - report._wall.before_tools_ns >= LEAST_NS
    return is_long or "memory" in report._sections


class OpenCall:
    """A call that had not ended, with nothing open inside it."""

    __slots__ = ("age_ns", "node", "quiet_ns", "rank", "state")

    def __init__(self, node: int, rank: int, state: str, age_ns: int, quiet_ns: int) -> None:
        self.node, self.rank, self.state, self.age_ns = node, rank, state, age_ns
        self.quiet_ns = quiet_ns  # the most time for which no call of its process can have ended


class Evidence:
    def __init__(self, merged: Tree, grouped: bool) -> None:
        """Under `--per` the merged tree repeats each path, so we keep one that does not."""
        self.grouped, self.tree = grouped, Tree() if grouped else merged
        self._merged, self._own_nodes = merged, [ROOT]
        self._last: tuple[list[int], array[int]] = [], array("I")
        # By tool and column: each file's rank, nodes and values. Most files share their nodes.
        self.by_rank: dict[tuple[ToolId, str], list[tuple[int, array[int], array[float]]]] = {}
        self.open_calls: dict[ToolId, list[OpenCall]] = {}
        self.lasted_ns: dict[int, int] = {}  # by rank: how long its longest process recorded
        self.began_ns: dict[int, int] = {}  # by rank: from the tools' start to its first real work

    @property
    def merged_size(self) -> int:
        return len(self._merged.parents)

    def nodes(self, nodes: Sequence[int]) -> Sequence[int]:
        """Ours, for those of the merged tree."""
        merged, own = self._merged, self._own_nodes
        if not self.grouped:
            return nodes
        for node in range(len(own), len(merged.parents)):
            path = own[merged.parents[node]], merged.names[node], merged.kinds[node]
            own.append(ROOT if node in merged.groups else self.tree.child(*path))
        return [own[node] for node in nodes]

    def add(
        self, tool: Tool, part: Part, stored: Mapping[str, Sequence[Any]], state: str, until_ns: int
    ) -> None:
        """After the tool's reader has seen the part. `stored` has its columns from before."""
        if not tool.built_in or not (names := [name for name in _BY_RANK if name in part.columns]):
            return
        if part._nodes != self._last[0]:
            self._last = part._nodes, array("I", self.nodes(part._nodes))
        file, nodes, columns = part.file, self._last[1], part.columns
        has_open = state != "finished" and any(columns.get("open_ns", ()))
        for name in names:
            values = map(operator.add, columns[name], columns["open_ns"]) if has_open else None
            kept = self.by_rank.setdefault((tool.id, name), [])
            kept.append((file.rank, nodes, array("d", values or columns[name])))
        self.lasted_ns[file.rank] = max(until_ns - file.start_ns, self.lasted_ns.get(file.rank, 0))
        if "first_ns" in columns and (began := _first_begin(stored)):
            since = max(0, began - file.start_ns)
            self.began_ns[file.rank] = min(since, self.began_ns.get(file.rank, since))
        if has_open:
            # Calls that ended on other threads meanwhile show as more time than has passed.
            quiet_ns = until_ns - file.start_ns - sum(columns["self_ns"])
            self.open_calls.setdefault(tool.id, []).extend(
                OpenCall(nodes[row], file.rank, state, age_ns, quiet_ns)
                for row, age_ns in _innermost(part)
            )


def _first_begin(columns: Mapping[str, Sequence[Any]]) -> int:
    """Of the heavier rows. A light one, such as MPI_Init, may well come before the imports."""
    least = max(columns["total_ns"], default=0) / 2
    heavy = itertools.compress(columns["_first"], map(least.__le__, columns["total_ns"]))
    return int(min(filter(None, heavy), default=0)) >> 64


def _innermost(part: Part) -> list[tuple[int, int]]:
    """The rows that are open with no open child, and the mean age of their calls."""
    counts, times = part.columns["open"], part.columns["open_ns"]
    rows = list(itertools.compress(range(len(times)), times))
    around = {part._tree.parents[part._nodes[row]] for row in rows}
    return [(row, times[row] // counts[row]) for row in rows if part._nodes[row] not in around]
