"""Each path's time on each rank. A rank's time is that of all its processes and threads."""

from __future__ import annotations

from array import array

from pyroctx.reports.figure import Figure
from pyroctx.reports.model import DEVICE_KIND, RANK_KEYS
from pyroctx.reports.read.tree import Tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Hashable, Iterator, Mapping, Sequence


class RankTimes:
    """Which column is the rows' time is known only at the end, so all that may be are kept.

    That takes eight bytes for each row of each file, since a rank's files come in no order, and
    eight more for a file whose paths no other has.
    """

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._kept: dict[Hashable, list[tuple[int, array[int], array[float]]]] = {}
        self._node_lists: dict[bytes, array[int]] = {}
        self._chosen: list[tuple[Hashable, Mapping[int, int]]] = []

    def add(
        self,
        column: Hashable,
        figure: Figure,
        rank: int,
        nodes: Sequence[int],
        times: Sequence[float],
    ) -> None:
        if figure.merge == "tree":
            sums: dict[int, float] = {}
            for node, time in zip(nodes, times, strict=True):
                for each in self._tree.chain(node) if time else ():
                    sums[each] = sums.get(each, 0) + time
            nodes, times = list(sums), list(sums.values())
        packed = array("I", nodes)
        # Most ranks have the same paths, so they share one list.
        packed = self._node_lists.setdefault(packed.tobytes(), packed)
        self._kept.setdefault(column, []).append((rank, packed, array("d", times)))

    def less(self, earlier: RankTimes) -> RankTimes:
        """The times since `earlier`, which has the same columns and node numbers."""
        since = RankTimes(self._tree)
        since._kept = {column: list(files) for column, files in self._kept.items()}
        for column, files in earlier._kept.items():
            since._kept.setdefault(column, []).extend(
                (rank, nodes, array("d", (-time for time in times))) for rank, nodes, times in files
            )
        return since

    def choose(self, column: Hashable, rows: Mapping[int, int], on_device: bool | None) -> None:
        """Use this column: for kernels, for the other rows, or with None for all.

        `rows` gives the row that each node counts for.
        """
        if on_device is not None:
            kinds = self._tree.kinds
            rows = {n: row for n, row in rows.items() if (kinds[n] == DEVICE_KIND) == on_device}
        self._chosen.append((column, rows))

    def by_rank(self, rows: Sequence[int]) -> Iterator[tuple[int, dict[int, int]]]:
        """Each rank's time in each of these rows. It is 0 where the rank never came."""
        wanted = set(rows)
        parts: dict[int, list[tuple[array[int], array[float], dict[int, int]]]] = {}
        for column, all_rows in self._chosen:
            counted = {node: row for node, row in all_rows.items() if row in wanted}
            for rank, nodes, times in self._kept.get(column, ()):
                parts.setdefault(rank, []).append((nodes, times, counted))
        for rank in sorted(parts):
            sums = dict.fromkeys(rows, 0)
            for nodes, times, counted in parts[rank]:
                for node, time in zip(nodes, times, strict=True):
                    if node in counted:
                        sums[counted[node]] += int(time)
            yield rank, sums

    def columns(self, rows: Sequence[int]) -> dict[str, list[int]]:
        """The least, the mean and the greatest time of each row, and who has the greatest."""
        found: dict[int, list[int]] = {}
        ranks = 0
        for rank, sums in self.by_rank(rows):
            ranks += 1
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
            figures[1] //= ranks
        return {
            key: [each[at] for each in found.values()] for at, key in enumerate(RANK_KEYS) if ranks
        }
