"""Each path's time on each rank: that of all its processes and threads, open calls included."""

from __future__ import annotations

from array import array

from pyroctx.reports.figure import Figure
from pyroctx.reports.merge.roles import may_be_time
from pyroctx.reports.model import DEVICE_KIND, OPEN_TIME, RANK_KEYS
from pyroctx.reports.read.tree import Tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Hashable, Iterator, Mapping, Sequence

    _Choices = list[tuple[Hashable, Mapping[int, int]]]

_OPEN_WAIT = "open wait"  # as a column: the open calls that are waiting for other ranks


def is_wanted(figure: Figure, built_in: bool) -> bool:
    """Whether `RankTimes` may need the column."""
    if figure.role in (OPEN_TIME, "open", "wait_time", "open_waits"):
        return True
    return may_be_time(figure) and bool(figure.role or not built_in)


class _Blame:
    """Which rank holds the others up in one row: the one with the most time outside communication.

    In a row that is nearly all waiting, that time is noise. There it is the rank that waited least,
    since it came last.
    """

    def __init__(self) -> None:
        self._least_work = self._least_wait = 2**64
        self._most_work, self._most_wait = (-1, 0), 0
        self._last_to_come = 2**64, 0

    def add(self, rank: int, time: int, wait: int) -> None:
        work = max(0, time - wait)
        self._least_work = min(self._least_work, work)
        self._least_wait = min(self._least_wait, wait)
        self._most_work = max(self._most_work, (work, -rank))
        self._most_wait = max(self._most_wait, wait)
        if time or wait:
            self._last_to_come = min(self._last_to_come, (wait, rank))

    def rank(self) -> int:
        if 10 * (self._most_work[0] - self._least_work) < self._most_wait - self._least_wait:
            return self._last_to_come[1]
        return -self._most_work[1]


class RankTimes:
    """Which column is the rows' time is known only at the end, so all that may be are kept.

    That takes eight bytes for each row of each file, since a rank's files come in no order, and
    eight more for a file whose paths no other has.
    """

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._kept: dict[Hashable, list[tuple[int, array[int], array[float]]]] = {}
        self._node_lists: dict[bytes, array[int]] = {}
        self._chosen: _Choices = []
        self._waits: _Choices = []
        self._waiting: dict[int, set[int]] = {}  # by rank, the nodes with open communication
        self._unended: dict[int, set[int]] = {}  # by rank, the nodes with any open call
        self._open: set[Hashable] = set()  # the columns of open calls

    def add(
        self,
        column: Hashable,
        figure: Figure,
        rank: int,
        nodes: Sequence[int],
        times: Sequence[float],
    ) -> None:
        if figure.role in ("open", "open_waits"):
            if open_now := [n for n, count in zip(nodes, times, strict=True) if (count or 0) > 0]:
                found = self._waiting if figure.role == "open_waits" else self._unended
                found.setdefault(rank, set()).update(open_now)
            return
        if figure.role == OPEN_TIME:
            if not any(times):
                return
            self._open.add(column)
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
        """The times since `earlier`, which has the same columns and node numbers.

        A call counts in the window in which it ends, so open ones are left out.
        """
        since = RankTimes(self._tree)
        since._kept = {column: list(files) for column, files in self._kept.items()}
        for column, files in earlier._kept.items():
            since._kept.setdefault(column, []).extend(
                (rank, nodes, array("d", (-time for time in times))) for rank, nodes, times in files
            )
        for column in self._open | earlier._open:
            del since._kept[column]
        return since

    def choose(self, column: Hashable, rows: Mapping[int, int], on_device: bool | None) -> None:
        """Use this column: for kernels, for the other rows, or with None for all.

        `rows` gives the row that each node counts for.
        """
        if on_device is not None:
            kinds = self._tree.kinds
            rows = {n: row for n, row in rows.items() if (kinds[n] == DEVICE_KIND) == on_device}
        self._chosen.append((column, rows))

    def choose_wait(
        self, column: Hashable, open_column: Hashable, rows: Sequence[Mapping[int, int]]
    ) -> None:
        """Take this column off the times, in finding the slowest rank. Call it once."""
        for rank, nodes, times in self._kept.get(open_column, ()):
            waiting = self._waiting.get(rank, ())
            waits = [time * (node in waiting) for node, time in zip(nodes, times, strict=True)]
            self.add(_OPEN_WAIT, Figure("ns", "tree"), rank, nodes, waits)
            self._open.add(_OPEN_WAIT)
        self._waits += ((each, level) for each in (column, _OPEN_WAIT) for level in rows)

    def by_rank(self, rows: Sequence[int]) -> Iterator[tuple[int, dict[int, int]]]:
        """Each rank's time in each of these rows. It is 0 where the rank never came."""
        return ((rank, times) for rank, times, _ in self._with_waits(rows, []))

    def with_waits(
        self, rows: Sequence[int]
    ) -> Iterator[tuple[int, dict[int, int], dict[int, int]]]:
        """As `by_rank`, and the part of each time that is waiting. Empty if no tool has that."""
        return self._with_waits(rows, self._waits)

    def open_nodes(self) -> Mapping[int, set[int]]:
        """For each rank that has open calls, their nodes in the tree."""
        return self._unended

    def _with_waits(
        self, rows: Sequence[int], waits: _Choices
    ) -> Iterator[tuple[int, dict[int, int], dict[int, int]]]:
        wanted = set(rows)
        parts: dict[int, list[tuple[array[int], array[float], dict[int, int], int]]] = {}
        for is_wait, choices in enumerate([self._chosen, waits]):
            for column, all_rows in choices:
                counted = {node: row for node, row in all_rows.items() if row in wanted}
                for rank, nodes, times in self._kept.get(column, ()):
                    if rank in parts or not is_wait:
                        parts.setdefault(rank, []).append((nodes, times, counted, is_wait))
        for rank in sorted(parts):
            both = dict.fromkeys(rows, 0), dict.fromkeys(rows if waits else (), 0)
            for nodes, times, counted, is_wait in parts[rank]:
                sums = both[is_wait]
                for node, time in zip(nodes, times, strict=True):
                    if node in counted:
                        sums[counted[node]] += int(time)
            yield rank, *both

    def columns(self, rows: Sequence[int]) -> dict[str, list[int]]:
        """The least, the mean and the greatest time of each row, and the slowest rank."""
        found: dict[int, list[int]] = {}
        ranks = 0
        blames = {row: _Blame() for row in rows} if self._waits else {}
        for rank, sums, waits in self._with_waits(rows, self._waits):
            ranks += 1
            for row, blame in blames.items():
                blame.add(rank, sums[row], waits[row])
            for row, time in sums.items():
                if not (figures := found.get(row)):
                    found[row] = [time, time, time, rank]
                    continue
                figures[1] += time
                if time < figures[0]:
                    figures[0] = time
                elif time > figures[2]:
                    figures[2:] = time, rank
        for row, figures in found.items():
            figures[1] //= ranks
            if blames:
                figures[3] = blames[row].rank()
        return {
            key: [each[at] for each in found.values()] for at, key in enumerate(RANK_KEYS) if ranks
        }
