"""One process's file of the memory tool (docs/formats.md), as the keys of docs/memory.md."""

from __future__ import annotations

import heapq
import re
import struct
from array import array
from collections import Counter

from pyroctx.reports import BadFile, File, Part

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping
    from typing import Any

_TIMELINE_RECORD, _LEDGER_RECORD, _ACCOUNT_RECORD, _NAME_RECORD, _FAILURE_RECORD = range(64, 69)
_SLOTS = 256
_TIMELINE_HEAD = struct.Struct("<5Q")
_TIMELINE = struct.Struct(f"<5Q{2 * _SLOTS}Q")
_READING = struct.Struct("<QQ")
_LEDGER = struct.Struct("<IIQQQI")
_ACCOUNT = struct.Struct("<B3xI5Qqq")
_NAME = struct.Struct("<II5Q")
_FAILURE = struct.Struct("<IIQQQII")
_HOLDER = struct.Struct("<QQ")
_NUMBER = re.compile(r"\b\d+\b")

ROOT = 0  # as a path
OUTSIDE = "(outside regions)"
_PATHS = 100  # in each list
_OPEN_PATHS = 5  # on a chart

Data = dict[str, "Any"]


class _Ledger:
    """One space of one process, or all of its spaces. The counters go by the process's nodes."""

    def __init__(
        self, space: str | None, held: int, peak: int, peak_ns: int, peak_node: int
    ) -> None:
        self.space, self.held = space, held
        self.peak, self.peak_ns, self.peak_node = peak, peak_ns, peak_node
        self.allocated: Counter[int] = Counter()
        self.allocations: Counter[int] = Counter()
        self.holders: Counter[int] = Counter()
        self.holders_at_peak: Counter[int] = Counter()
        self.peaks: Counter[int] = Counter()
        self.names_at_peak: dict[str, tuple[int, int]] = {}  # bytes, and how many blocks


class _Process:
    """One file. A node stands for the path ids that read the same once filtered names are gone."""

    def __init__(self, part: Part) -> None:
        self.part = part
        self.file: File = part.file
        self.nodes = {ROOT: ROOT}  # by path id
        self.above: dict[int, tuple[int, str]] = {}  # each node's parent and name, parents first
        known: dict[tuple[int, str, str], int] = {}
        for number, (above, name, kind, hidden) in self.file.paths.items():
            node = parent = self.nodes[above]
            if not hidden:
                node = known.setdefault((parent, name, kind), number)
                self.above[node] = parent, name
            self.nodes[number] = node


def _bodies(process: _Process, wanted: int, least: int) -> Iterator[bytes]:
    for kind, offset, length in process.file.records:
        if kind == wanted:
            if length < least:
                raise BadFile(f"damaged: the record at byte {offset} is too short")
            yield process.file.data[offset : offset + length]


def _records(process: _Process, wanted: int, layout: struct.Struct) -> Iterator[tuple[int, ...]]:
    return map(layout.unpack_from, _bodies(process, wanted, layout.size))


def _ledgers(process: _Process) -> dict[int, _Ledger]:
    """A running job may not have filled its newest record yet, or may name a path after it."""
    found: dict[int, _Ledger] = {}
    for number, label, held, peak, peak_ns, path in _records(process, _LEDGER_RECORD, _LEDGER):
        space = process.file.labels.get(label)
        found.setdefault(number, _Ledger(space, held, peak, peak_ns, process.nodes.get(path, ROOT)))
    for number, path, *figures in _records(process, _ACCOUNT_RECORD, _ACCOUNT):
        if number not in found or path not in process.nodes:
            raise BadFile("damaged: an account has an unknown ledger or path")
        allocated, allocations, held, held_at_peak, saved_for_peak, _, peak = figures
        ledger, node = found[number], process.nodes[path]
        ledger.allocated[node] += allocated
        ledger.allocations[node] += allocations
        ledger.holders[node] += held
        ledger.holders_at_peak[node] += held_at_peak if saved_for_peak == ledger.peak else held
        ledger.peaks[node] = max(ledger.peaks[node], peak)
    spaces = {ledger.space: ledger for ledger in found.values()}
    labels = process.file.labels
    for label, name, *figures, saved_for_peak in _records(process, _NAME_RECORD, _NAME):
        if label in labels and name in labels and (owner := spaces.get(labels[label])):
            nbytes, blocks = figures[2:] if saved_for_peak == owner.peak else figures[:2]
            if nbytes:
                owner.names_at_peak[labels[name]] = nbytes, blocks
    return found


def _path(process: _Process, node: int) -> list[str]:
    names = []
    while node != ROOT:
        node, name = process.above[node]
        names.append(name)
    return names[::-1] or [OUTSIDE]


def _largest(counts: Mapping[int, int]) -> list[int]:
    return heapq.nlargest(_PATHS, filter(counts.get, counts), key=counts.__getitem__)


def _holders(process: _Process, held: Counter[int]) -> list[Data]:
    return [{"path": _path(process, node), "bytes": held[node]} for node in _largest(held)]


def _alike(process: _Process, held: Counter[int]) -> list[Data]:
    """A deep model spreads its memory thinly, so this adds up paths that differ only in numbers."""
    nbytes: Counter[tuple[str, ...]] = Counter()
    paths: Counter[tuple[str, ...]] = Counter()
    for node, own in held.items():
        if own:
            pattern = tuple(_NUMBER.sub("*", name) for name in _path(process, node))
            nbytes[pattern] += own
            paths[pattern] += 1
    return [
        {"path": list(pattern), "bytes": total, "paths": paths[pattern]}
        for pattern, total in nbytes.most_common()
        if paths[pattern] > 1
    ][:_PATHS]


def _blocks(ledger: _Ledger) -> list[Data]:
    largest = heapq.nlargest(_PATHS, ledger.names_at_peak.items(), key=lambda each: each[1])
    return [{"name": name, "bytes": nbytes, "blocks": count} for name, (nbytes, count) in largest]


def _with_descendants(process: _Process, own: Counter[int]) -> Counter[int]:
    whole = own.copy()
    for node, (parent, _) in reversed(process.above.items()):
        if parent != ROOT:
            whole[parent] += whole[node]
    return whole


def _totals(ledger: _Ledger) -> dict[str, int]:
    return {
        "allocated_bytes": ledger.allocated.total(),
        "peak_bytes": ledger.peak,
        "allocations": ledger.allocations.total(),
        "held_bytes": ledger.held,
    }


def _summary(process: _Process, ledger: _Ledger, start_ns: int) -> Data:
    return {
        **_totals(ledger),
        "peak_seconds": max(0, ledger.peak_ns - start_ns) / 1e9,
        "peak_path": _path(process, ledger.peak_node),
        "held_at_peak": _holders(process, ledger.holders_at_peak),
        "held_at_end": _holders(process, ledger.holders),
    }


def _rows(process: _Process, ledger: _Ledger) -> list[Data]:
    allocated = _with_descendants(process, ledger.allocated)
    allocations = _with_descendants(process, ledger.allocations)
    return [
        {
            "path": _path(process, node),
            "allocated_bytes": allocated[node],
            "peak_bytes": ledger.peaks[node],
            "allocations": allocations[node],
        }
        for node in _largest(ledger.peaks)
    ]


def _innermost_open(process: _Process) -> list[list[str]]:
    """Each path that has an open call with none open inside it."""
    calls: Counter[tuple[str, ...]] = Counter()
    for row, count in enumerate(process.part.columns["_open"]):
        if count:
            calls[process.part.path(row)] += count
    spare = calls.copy()
    for path, count in (+calls).items():
        spare[path[:-1]] -= count
    return [[*path] or [OUTSIDE] for path, _ in (+spare).most_common(_PATHS)]


def _failures(process: _Process, start_ns: int) -> list[Data]:
    """The last failed allocation in each space. A later record of a space replaces an earlier."""
    found: dict[int, Data] = {}
    for body in _bodies(process, _FAILURE_RECORD, _FAILURE.size):
        label, path, count, time_ns, nbytes, holders, _ = _FAILURE.unpack_from(body)
        end = _FAILURE.size + holders * _HOLDER.size
        if end > len(body):
            raise BadFile("damaged: a failed allocation has more holders than room for them")
        if not count or label not in process.file.labels:
            continue  # it is being written
        held: Counter[int] = Counter()
        for holder, own in _HOLDER.iter_unpack(body[_FAILURE.size : end]):
            held[process.nodes.get(holder, ROOT)] += own
        found[label] = {
            "space": process.file.labels[label],
            "count": count,
            "seconds": max(0, time_ns - start_ns) / 1e9,
            "path": _path(process, process.nodes.get(path, ROOT)),
            "requested_bytes": nbytes,
            "held_bytes": held.total(),
            "held_by": _holders(process, held),
            "held_by_alike": _alike(process, held),
        }
    return list(found.values())


class Course:
    """One process's memory over time, for charts. Seconds count from its own start."""

    def __init__(self, recording: Recording, intervals: int) -> None:
        process, start_ns = recording._process, recording._start_ns
        file, whole = process.file, recording._whole
        self.host, self.pid, self.rank, self.state = file.host, file.pid, file.rank, recording.state
        self.start_unix_ns = file.unix_ns(start_ns)
        self.peak, self.peak_path = whole.peak, _path(process, whole.peak_node)
        self.peak_seconds = max(0, whole.peak_ns - start_ns) / 1e9
        self.failures = recording.failures
        self.is_troubled = bool(self.failures) or self.state in ("killed", "unknown")
        self.open = _innermost_open(process)[:_OPEN_PATHS] if self.is_troubled else []

        slot_ns, tracked, resident = recording._slots()
        last_slot = (len(tracked) - 1) * slot_ns / 1e9
        self.seconds = max(0, last_slot, recording._read_seconds or 0)  # of its last reading
        merged = -(-len(tracked) // intervals) or 1
        self.interval = merged * slot_ns / 1e9
        self.tracked, self.resident = (
            array("Q", [max(each[at : at + merged]) for at in range(0, len(each), merged)])
            for each in (tracked, resident)
        )


class Recording:
    """What one process recorded. Its totals are read at once, and its details only on request."""

    def __init__(self, part: Part) -> None:
        self._process = process = _Process(part)
        self._ledgers = _ledgers(process)
        file = part.file
        self.state = file.state
        self._whole = self._ledgers.get(0) or _Ledger(None, 0, 0, 0, ROOT)
        self.peak = self._whole.peak
        self.spaces = {
            ledger.space: _totals(ledger)
            for ledger in self._ledgers.values()
            if ledger.space is not None
        }
        self._timeline = next(_bodies(process, _TIMELINE_RECORD, _TIMELINE.size), b"")
        # Version 1 lacks the last two fields, and a process with no event lacks the record.
        body = self._timeline.ljust(_TIMELINE.size + _READING.size, b"\0")
        start_ns, _, _, resident, peak = _TIMELINE_HEAD.unpack_from(body)
        read_ns, watched = _READING.unpack_from(body, _TIMELINE.size)
        self._start_ns = start_ns or file.start_ns
        self._read_seconds = max(0, read_ns - self._start_ns) / 1e9 if read_ns else None
        # An old reading says nothing of now, and only a lower bound of the peak.
        self.resident = resident if resident and (watched or self.state == "finished") else None
        self.resident_peak = peak or None
        self.failures = _failures(process, self._start_ns)

    def _slots(self) -> tuple[int, list[int], list[int]]:
        """An interval's length, and the most that was tracked and resident in each."""
        if not self._timeline:
            return 0, [], []
        _, slot_ns, last, _, _, *slots = _TIMELINE.unpack_from(self._timeline)
        return slot_ns, slots[: 2 * last + 2 : 2], slots[1 : 2 * last + 2 : 2]

    def _points(self) -> list[list[float]]:
        slot_ns, *columns = self._slots()
        return [[at * slot_ns / 1e9, *each] for at, each in enumerate(zip(*columns, strict=True))]

    def details(self) -> Data:
        process, start_ns, file = self._process, self._start_ns, self._process.file
        return {
            "host": file.host,
            "pid": file.pid,
            "rank": file.rank,
            "state": self.state,
            **_summary(process, self._whole, start_ns),
            "resident_bytes": self.resident,
            "resident_peak_bytes": self.resident_peak,
            "resident_seconds": self._read_seconds,
            "open": _innermost_open(process),
            "out_of_memory": self.failures,
            "spaces": {
                ledger.space: {
                    **_summary(process, ledger, start_ns),
                    "blocks_at_peak": _blocks(ledger),
                    "rows": _rows(process, ledger),
                }
                for ledger in self._ledgers.values()
                if ledger.space is not None
            },
            "timeline": self._points(),
        }
