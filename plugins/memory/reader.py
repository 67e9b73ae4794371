"""The memory tool's files: spaces, peaks and timelines. docs/memory.md describes them."""

from __future__ import annotations

import heapq
import struct
from collections import Counter

from pyroctx.reports import BadFile, Figure, File, Part, Reader, Summary

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping
    from typing import Any

_TIMELINE_RECORD, _LEDGER_RECORD, _ACCOUNT_RECORD = 64, 65, 66
_SLOTS = 256
_TIMELINE = struct.Struct(f"<5Q{2 * _SLOTS}Q")
_LEDGER = struct.Struct("<IIQQQI")
_ACCOUNT = struct.Struct("<HHI5Qqq")
_RULES = {"allocated_bytes": "tree", "peak_bytes": "max", "allocations": "tree", "_open": "sum"}
ROOT = 0  # as a path
_OUTSIDE = "(outside regions)"

# What JSON keeps, and what is printed below the table.
_PROCESSES, _PATHS = 16, 100
_PRINTED_PROCESSES, _PRINTED_PATHS = 3, 5
_LONGEST_PATH = 100
_CHARTED_PROCESSES = 12

Data = dict[str, "Any"]
size = Figure("bytes").text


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


def _records(process: _Process, wanted: int, layout: struct.Struct) -> Iterator[tuple[int, ...]]:
    for kind, offset, length in process.file.records:
        if kind == wanted:
            if length < layout.size:
                raise BadFile(f"damaged: the record at byte {offset} is too short")
            yield layout.unpack_from(process.file.data, offset)


def _ledgers(process: _Process) -> dict[int, _Ledger]:
    """A running job may not have filled its newest record yet, or may name a path after it."""
    found: dict[int, _Ledger] = {}
    for number, label, held, peak, peak_ns, path in _records(process, _LEDGER_RECORD, _LEDGER):
        space = process.file.labels.get(label)
        found.setdefault(number, _Ledger(space, held, peak, peak_ns, process.nodes.get(path, ROOT)))
    for number, _, path, *figures in _records(process, _ACCOUNT_RECORD, _ACCOUNT):
        if number not in found or path not in process.nodes:
            raise BadFile("damaged: an account has an unknown ledger or path")
        allocated, allocations, held, held_at_peak, saved_for_peak, _, peak = figures
        ledger, node = found[number], process.nodes[path]
        ledger.allocated[node] += allocated
        ledger.allocations[node] += allocations
        ledger.holders[node] += held
        ledger.holders_at_peak[node] += held_at_peak if saved_for_peak == ledger.peak else held
        ledger.peaks[node] = max(ledger.peaks[node], peak)
    return found


def _path(process: _Process, node: int) -> list[str]:
    names = []
    while node != ROOT:
        node, name = process.above[node]
        names.append(name)
    return names[::-1] or [_OUTSIDE]


def _largest(counts: Mapping[int, int]) -> list[int]:
    return heapq.nlargest(_PATHS, filter(counts.get, counts), key=counts.__getitem__)


def _holders(process: _Process, held: Counter[int]) -> list[Data]:
    return [{"path": _path(process, node), "bytes": held[node]} for node in _largest(held)]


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
    return [[*path] or [_OUTSIDE] for path, _ in (+spare).most_common(_PATHS)]


def _details(process: _Process, ledgers: dict[int, _Ledger], state: str) -> Data:
    file = process.file
    empty = (file.start_ns, 0, -1, 0, 0)
    start_ns, slot_ns, last, resident, resident_peak, *slots = next(
        _records(process, _TIMELINE_RECORD, _TIMELINE), empty
    )
    return {
        "host": file.host,
        "pid": file.pid,
        "rank": file.rank,
        "state": state,
        **_summary(process, ledgers.get(0, _Ledger(None, 0, 0, 0, ROOT)), start_ns),
        "resident_bytes": resident,
        "resident_peak_bytes": resident_peak,
        "open": _innermost_open(process),
        "spaces": {
            ledger.space: {**_summary(process, ledger, start_ns), "rows": _rows(process, ledger)}
            for ledger in ledgers.values()
            if ledger.space is not None
        },
        "timeline": [
            [index * slot_ns / 1e9, *slots[2 * index : 2 * index + 2]]
            for index in range(min(last + 1, _SLOTS))
        ],
    }


def _joined(path: list[str]) -> str:
    text = "/".join(path)
    return text if len(text) <= _LONGEST_PATH else "..." + text[3 - _LONGEST_PATH :]


def _holder_lines(total: int, holders: list[Data]) -> list[str]:
    shown = [(each["bytes"], _joined(each["path"])) for each in holders[:_PRINTED_PATHS]]
    if len(holders) > len(shown):
        shown.append((total - sum(nbytes for nbytes, _ in shown), "(other paths)"))
    return [f"    {size(nbytes):>10}  {path}" for nbytes, path in shown]


def _process_lines(process: Data, named: bool) -> list[str]:
    who = f"rank {process['rank']}, process {process['pid']} on {process['host']}"
    end = "at exit" if process["state"] == "finished" else "at its last event"
    lines = [
        f"memory{f' of {who}' if named else ''}: high-water mark {size(process['peak_bytes'])}"
        f" tracked, {size(process['resident_peak_bytes'])} resident;"
        f" {end} {size(process['held_bytes'])} tracked, {size(process['resident_bytes'])} resident"
    ]
    when = "open when it was killed" if process["state"] == "killed" else "open"
    lines += [f"  {when}: {_joined(path)}" for path in process["open"][:_PRINTED_PATHS]]
    if len(process["open"]) > _PRINTED_PATHS:
        lines.append(f"  {when}: more paths, which `pyroctx report --format json` lists")
    for name, space in process["spaces"].items():
        lines.append(
            f"  {name[:_LONGEST_PATH]}: {size(space['allocated_bytes'])} in"
            f" {space['allocations']:,} allocation(s); peak {size(space['peak_bytes'])}"
            f" after {space['peak_seconds']:,.2f} s, held by"
        )
        lines += _holder_lines(space["peak_bytes"], space["held_at_peak"])
        if space["held_bytes"]:
            lines.append(f"  {name[:_LONGEST_PATH]}: {size(space['held_bytes'])} held {end} by")
            lines += _holder_lines(space["held_bytes"], space["held_at_end"])
    return lines


def _draw(summary: Summary, processes: list[Data], count: int) -> None:
    with_points = [each for each in processes if each["timeline"]]
    largest = sorted(with_points, key=lambda each: -each["peak_bytes"])[:_CHARTED_PROCESSES]
    by = "rank" if len(largest) == len({each["rank"] for each in largest}) > 1 else "pid"
    lines: dict[str, dict[str, list[tuple[float, float]]]] = {}
    for each in sorted(largest, key=lambda each: (each["rank"], each["pid"])):
        label = f"{by} {each[by]}"
        lines[f"{label} on {each['host']}" if label in lines else label] = {
            "tracked": [(seconds, tracked) for seconds, tracked, _ in each["timeline"]],
            "resident": [(seconds, resident) for seconds, _, resident in each["timeline"]],
        }
    among = f" The {len(lines)} largest of {count:,} processes." * (len(lines) < count)
    if lines:
        summary.chart(
            "Memory over time", "bytes", lines, f"solid: tracked, dotted: resident.{among}"
        )


class MemoryReader(Reader):
    version = 1
    order = 30
    columns = {
        "allocated_bytes": Figure("bytes", priority=70, diff=False),
        "peak_bytes": Figure("bytes", role="peak", priority=100),
        "allocations": Figure("count", priority=10, diff=False, flame=False),
    }

    def __init__(self) -> None:
        self._count = 0
        self._kept: list[tuple[tuple[int, ...], Data]] = []  # a heap, the lightest on top
        self._spaces: dict[str, dict[str, int]] = {}
        self._untracked: str | None = None

    def add(self, part: Part) -> None:
        if not part.file.columns.items() >= _RULES.items():
            raise BadFile("damaged: it lacks the memory tool's columns")
        process, state = _Process(part), part.file.state
        ledgers = _ledgers(process)
        # A process that was killed is the one that its user is looking for.
        weight = (
            state == "killed",
            state == "unknown",
            ledgers[0].peak if 0 in ledgers else 0,
            -self._count,
        )
        if len(self._kept) < _PROCESSES:
            heapq.heappush(self._kept, (weight, _details(process, ledgers, state)))
        elif weight > self._kept[0][0]:
            heapq.heapreplace(self._kept, (weight, _details(process, ledgers, state)))
        self._count += 1
        self._untracked = part.file.metadata.get("numpy.untracked", self._untracked)
        for ledger in ledgers.values():
            if ledger.space is not None:
                merged = self._spaces.setdefault(ledger.space, {})
                for key, value in _totals(ledger).items():
                    so_far = merged.get(key, 0)
                    merged[key] = max(so_far, value) if key == "peak_bytes" else so_far + value

    def finish(self, summary: Summary) -> None:
        for row in summary.rows:
            row["peak_bytes"] = row["peak_bytes"] or 0
        processes = [process for _, process in sorted(self._kept, reverse=True)]
        printed = processes[:_PRINTED_PROCESSES]
        lines = [line for each in printed for line in _process_lines(each, self._count > 1)]
        if self._count > len(printed):
            lines.append(f"memory: {self._count - len(printed):,} more process(es) not shown.")
        summary.data = {
            "process_count": self._count,
            "spaces": self._spaces,
            "processes": processes,
        }
        summary.lines = lines
        _draw(summary, processes, self._count)
        if self._untracked:
            summary.notes.append(f"memory did not know this NumPy, and missed {self._untracked}.")
