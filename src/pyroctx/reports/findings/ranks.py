"""Each rank's time in a path, and how much of it was waiting for other ranks."""

from __future__ import annotations

import itertools
import operator

from pyroctx.reports.findings.evidence import Evidence
from pyroctx.reports.model import ToolId
from pyroctx.reports.read.files import ROOT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from array import array
    from collections.abc import Collection, Iterator, Sequence

    _Files = list[tuple[int, array[int], array[float]]]

_START_UP = ("MPI_Init", "MPI_Init_thread")  # ranks wait there for the launcher, and for imports


def _alike(files: _Files) -> Iterator[tuple[array[int], list[int], list[array[float]]]]:
    """The files that share their nodes: those nodes, and each file's rank and values."""
    groups: dict[bytes, _Files] = {}
    for _, run in itertools.groupby(files, lambda file: id(file[1])):
        same = list(run)
        groups.setdefault(same[0][1].tobytes(), []).extend(same)
    for group in groups.values():
        yield group[0][1], [file[0] for file in group], [file[2] for file in group]


class Ranks:
    """Lists have a value for each of `numbers`. The work is done in C loops where it can be,
    since a job may have ten thousand ranks.
    """

    def __init__(self, evidence: Evidence, timer: ToolId | None, mpi: ToolId | None) -> None:
        self._tree = evidence.tree
        self._times = [*_alike(evidence.by_rank.get((timer, "total_ns"), []) if timer else [])]
        self._waits = [*_alike(evidence.by_rank.get((mpi, "wait_ns"), []) if mpi else [])]
        self.numbers = sorted({rank for _, ranks, _ in self._times for rank in ranks})

    def peaks(self, least_ns: float) -> dict[int, float]:
        """The paths in which some process has this much time. The mean may hide one rank's."""
        found: dict[int, float] = {}
        for nodes, _, values in self._times:
            peaks = values[0] if len(values) == 1 else map(max, *values)
            for node, peak in zip(nodes, peaks, strict=True):
                if peak >= least_ns:
                    found[node] = max(peak, found.get(node, 0))
        return found

    def _sum(
        self,
        groups: Sequence[tuple[array[int], list[int], list[array[float]]]],
        wanted: Collection[int],
    ) -> list[float]:
        sums = dict.fromkeys(self.numbers, 0.0)
        for nodes, ranks, values in groups:
            if not (
                rows := [*itertools.compress(itertools.count(), map(wanted.__contains__, nodes))]
            ):
                continue
            picked = map(operator.itemgetter(*rows), values)
            for rank, value in zip(ranks, map(sum, picked) if rows[1:] else picked, strict=True):
                if rank in sums:
                    sums[rank] += value
        return list(sums.values())

    def _counts(self, node: int) -> bool:
        """A range repeats the time of the regions that it overlaps."""
        return self._tree.kinds[node] != "range" and self._tree.names[node] not in _START_UP

    def time(self, node: int) -> list[float]:
        """ROOT stands for all regions."""
        if node != ROOT:
            return self._sum(self._times, {node})
        outermost = (each for each, above in enumerate(self._tree.parents) if each and not above)
        return self._sum(self._times, set(filter(self._counts, outermost)))

    def calls(self) -> set[int]:
        """The paths that are communication."""
        return {
            node
            for nodes, _, values in self._waits
            for node in itertools.compress(nodes, map(any, zip(*values, strict=True)))
            if self._counts(node)
        }

    def wait(self, calls: Collection[int]) -> list[float]:
        return self._sum(self._waits, calls)
