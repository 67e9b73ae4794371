"""Each path's time on each rank. A rank's time is that of all its processes and threads."""

from array import array
from collections.abc import Iterator, Mapping

from pyroctx.reports.model import RANK_KEYS, Row
from pyroctx.reports.sheet import Sheet
from pyroctx.reports.tree import Tree


class RankTimes:
    """Twelve bytes for each row of a file, since a rank's files come in no order."""

    def __init__(self) -> None:
        self._parts: dict[int, list[tuple[array[int], array[float]]]] = {}

    def add(self, rank: int, sheet: Sheet, tree: Tree) -> None:
        """Takes what `model.time_of` takes."""
        times = sheet.columns.get("total_ns")
        if "device_ns" in sheet.columns:
            on_device = zip(sheet.places, sheet.columns["device_ns"], strict=True)
            times = [time if tree.kinds[node] == "gpu" else 0 for node, time in on_device]
        if times is not None:
            self._parts.setdefault(rank, []).append((array("I", sheet.places), array("d", times)))

    def by_rank(self, rows: Mapping[int, int]) -> Iterator[tuple[int, dict[int, int]]]:
        """`rows` gives the row that each node counts for. Other nodes are left out."""
        for rank, parts in sorted(self._parts.items()):
            sums = dict.fromkeys(rows.values(), 0)
            for nodes, times in parts:
                for node, time in zip(nodes, times, strict=True):
                    if node in rows:
                        sums[rows[node]] += int(time)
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
