"""The mpi tool's files: each rank's waiting, and the rank that the others wait for."""

import struct
from typing import NamedTuple

from pyroctx.reports import BadFile, Figure, Part, Reader, Summary

_RULES = {
    **dict.fromkeys(["wait_ns", "sent_bytes"], "tree"),
    **dict.fromkeys(["_calls", "_waiting", "_on_device"], "sum"),
}
_DURATION_RECORD = 64
_DURATION = struct.Struct("<Q")
_WAIT = Figure("ns", role="wait_time", priority=100, hide_zeros=True)


class _Rank(NamedTuple):
    wait_ns: int
    outside_ns: int  # the time outside communication


def _duration(part: Part) -> int | None:
    """For how long the tool listened. A process that has not finished does not say."""
    for kind, offset, size in part.file.records:
        if kind == _DURATION_RECORD:
            if size < _DURATION.size:
                raise BadFile(f"damaged: the record at byte {offset} is too short")
            return int(_DURATION.unpack_from(part.file.data, offset)[0])
    return None


def _of_calls(part: Part, column: str) -> int:
    """A column's sum, without the ranges, which repeat the calls that they overlap."""
    pairs = zip(part.columns[column], part.kinds, strict=True)
    return sum(value for value, kind in pairs if kind != "range")


class MpiReader(Reader):
    version = 1
    order = 15
    columns = {
        "wait_ns": _WAIT,
        "sent_bytes": Figure("bytes", priority=95, hide_zeros=True),
        "_waiting": Figure(role="open_waits"),
    }

    def __init__(self) -> None:
        self._ranks: dict[int, _Rank] = {}
        self._heard = self._on_device = self._unfinished = False

    def add(self, part: Part) -> None:
        columns = part.columns
        if not part.file.columns.items() >= _RULES.items():
            raise BadFile("damaged: its columns are not the mpi tool's")
        for name in _RULES.keys() - {"_waiting"}:  # a call may end on another thread
            if min(columns[name], default=0) < 0:
                raise BadFile(f"damaged: its column {name} is negative")
        duration = _duration(part)
        # An open range is waiting only if its process is in a call.
        if not _of_calls(part, "_waiting"):
            columns["_waiting"] = [0] * len(columns["_waiting"])
        if not any(columns["_calls"]):
            return
        self._heard = True
        self._on_device |= any(columns["_on_device"])
        if duration is None:
            self._unfinished = True
            return
        wait = _of_calls(part, "wait_ns")
        # Of a rank's processes, the one that waits most stands for it.
        found, rank = _Rank(wait, max(0, duration - wait)), part.file.rank
        self._ranks[rank] = max(found, self._ranks.get(rank, found))

    def finish(self, summary: Summary) -> None:
        if not self._heard:
            for row in summary.rows:
                row["wait_ns"] = row["sent_bytes"] = None
            summary.notes.append("mpi saw no call of MPI or torch.distributed.")
        elif self._on_device:
            summary.notes.append(
                "NCCL's calls return before the GPU has communicated, so wait and the slowest rank"
                " leave out that waiting. The tool gpu shows it, as the kernels named nccl."
            )
        elif len(self._ranks) > 1 and not (self._unfinished or summary.sampled):
            self._compare_ranks(summary)

    def _compare_ranks(self, summary: Summary) -> None:
        ranks = dict(sorted(self._ranks.items()))
        slowest = max(ranks, key=lambda rank: ranks[rank].outside_ns)
        fastest = min(ranks, key=lambda rank: ranks[rank].outside_ns)
        share = sum(each.wait_ns for each in ranks.values()) / max(1, sum(map(sum, ranks.values())))
        summary.lines.append(
            f"mpi: rank {slowest} is the slowest, with {_WAIT.text(ranks[slowest].outside_ns)}"
            f" outside communication; rank {fastest} has {_WAIT.text(ranks[fastest].outside_ns)}."
            f" The ranks wait for {share:.0%} of their time."
        )
        summary.data = {
            "slowest_rank": slowest,
            "ranks": [{"rank": rank, **each._asdict()} for rank, each in ranks.items()],
        }
