"""Each path's time on each rank. A rank's time is that of all its processes and threads."""

from array import array
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pyroctx.reports.merge.sheet import Sheet
from pyroctx.reports.model import RANK_KEYS, Row
from pyroctx.reports.read.tree import Tree


class _Times(NamedTuple):
    """Of one file. Twelve bytes a row, and all are kept, since a rank's files come in no order."""

    nodes: "array[int]"
    times: "array[float]"
    on_device: bool


class RankTimes:
    """The time is the one that `model.time_of` takes."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._parts: dict[int, list[_Times]] = {}
        self._has_host_times = False

    def add(self, rank: int, sheet: Sheet) -> None:
        if "total_ns" in sheet.columns:
            self._has_host_times = True
            part = _Times(array("I", sheet.places), array("d", sheet.columns["total_ns"]), False)
        elif "device_ns" in sheet.columns:
            sums: Counter[int] = Counter()
            for node, time in zip(sheet.places, sheet.columns["device_ns"], strict=True):
                for each in self._tree.chain(node) if time else ():
                    sums[each] += time
            part = _Times(array("I", sums), array("d", sums.values()), True)
        else:
            return
        self._parts.setdefault(rank, []).append(part)

    def by_rank(self, rows: Mapping[int, int]) -> Iterator[tuple[int, dict[int, int]]]:
        """`rows` gives the row that each node counts for. Other nodes are left out."""
        device_rows = rows
        if self._has_host_times:
            device_rows = {n: row for n, row in rows.items() if self._tree.kinds[n] == "gpu"}
        for rank, parts in sorted(self._parts.items()):
            sums = dict.fromkeys(rows.values(), 0)
            for nodes, times, on_device in parts:
                counted = device_rows if on_device else rows
                for node, time in zip(nodes, times, strict=True):
                    if node in counted:
                        sums[counted[node]] += int(time)
            yield rank, sums

    def columns(self, rows: Mapping[int, int]) -> dict[int, Row]:
        """A rank that never entered a path counts as 0 there."""
        found: dict[int, list[int]] = {}
        for rank, sums in self.by_rank(rows):
            for row, time in sums.items():
                if not (figures := found.get(row)):
                    found[row] = [time, time, time, rank]
                    continue
                figures[1] += time
                if time < figures[0]:
                    figures[0] = time
                elif time > figures[2]:
                    figures[2:] = time, rank
        for figures in found.values():
            figures[1] //= len(self._parts)
        return {row: dict(zip(RANK_KEYS, figures, strict=True)) for row, figures in found.items()}
