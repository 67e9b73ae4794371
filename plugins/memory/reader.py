"""The memory tool's part of a report: its processes, spaces and hosts."""

from __future__ import annotations

import heapq
from collections import Counter

from pyroctx.plugins.memory import reader_charts, reader_text
from pyroctx.plugins.memory.reader_file import Course, Data, Recording
from pyroctx.reports import BadFile, Figure, File, Part, Reader, Summary

_RULES = {"allocated_bytes": "tree", "peak_bytes": "max", "allocations": "tree", "_open": "sum"}
_PROCESSES = 16  # with all their details
_FINE, _COARSE = 256, 32  # the intervals on a chart of those processes, and of the others
# What a source declares as metadata when it cannot see everything, and the note for that.
_BLIND_SPOTS = {
    "numpy.untracked": "memory did not know this NumPy, and missed {}.",
    "torch.untracked": "memory's figures for torch lack {}.",
}


class _Host:
    """The sums of its processes' peaks. Those need not have come at once, so each is a bound."""

    def __init__(self) -> None:
        self._ranks: set[int] = set()
        self._peaks: dict[tuple[int, int], Counter[tuple[str, str]]] = {}  # by process id and rank
        self._resident_is_known = True

    def add(self, file: File, recording: Recording) -> None:
        self._ranks.add(file.rank)
        self._resident_is_known &= recording.resident is not None
        peaks = Counter(
            {("space", name): each["peak_bytes"] for name, each in recording.spaces.items()}
        )
        peaks["all", "tracked"] = recording.peak
        peaks["all", "resident"] = recording.resident_peak or 0
        # A process with several files, as after an exec, has the highest of their peaks.
        process = file.pid, file.rank
        self._peaks[process] = peaks | self._peaks.get(process, Counter())

    def data(self) -> Data:
        sums: Counter[tuple[str, str]] = sum(self._peaks.values(), Counter())
        return {
            "process_count": len(self._peaks),
            "rank_count": len(self._ranks),
            "peak_bytes": sums["all", "tracked"],
            "resident_peak_bytes": sums["all", "resident"] if self._resident_is_known else None,
            "spaces": {name: total for (of, name), total in sums.most_common() if of == "space"},
        }


def _fullest_first(host: tuple[str, Data]) -> tuple[float, str]:
    """One whose figure is unknown had a process killed, so it goes before the others."""
    return -(host[1]["resident_peak_bytes"] or float("inf")), host[0]


class MemoryReader(Reader):
    version = 2
    order = 30
    columns = {
        "allocated_bytes": Figure("bytes", priority=70, diff=False),
        "peak_bytes": Figure("bytes", role="peak", priority=100),
        "allocations": Figure("count", priority=10, diff=False, flame=False),
    }

    def __init__(self) -> None:
        self._count = 0
        self._kept: list[tuple[tuple[int, ...], Data, Course]] = []  # a heap, the lightest on top
        self._courses: dict[tuple[int, ...], Course] = {}  # of all processes, by their weight
        self._spaces: dict[str, dict[str, int]] = {}
        self._hosts: dict[str, _Host] = {}
        self._notes: dict[str, str] = {}

    def add(self, part: Part) -> None:
        file = part.file
        if not file.columns.items() >= _RULES.items():
            raise BadFile("damaged: it lacks the memory tool's columns")
        recording = Recording(part)
        # A process that ran out of memory, or was killed, is the one that its user is looking for.
        # A launcher kills the other ranks once one has failed.
        weight = (
            bool(recording.failures),
            recording.state == "killed",
            recording.state == "unknown",
            recording.peak,
            -self._count,
        )
        if len(self._kept) < _PROCESSES or weight > self._kept[0][0]:
            keep = heapq.heappush if len(self._kept) < _PROCESSES else heapq.heapreplace
            keep(self._kept, (weight, recording.details(), Course(recording, _FINE)))
        self._courses[weight] = Course(recording, _COARSE)
        self._count += 1
        self._hosts.setdefault(file.host, _Host()).add(file, recording)
        for key in _BLIND_SPOTS.keys() & file.metadata.keys():
            self._notes[key] = _BLIND_SPOTS[key].format(file.metadata[key])
        for space, totals in recording.spaces.items():
            merged = self._spaces.setdefault(space, {})
            for key, value in totals.items():
                so_far = merged.get(key, 0)
                merged[key] = max(so_far, value) if key == "peak_bytes" else so_far + value

    def finish(self, summary: Summary) -> None:
        for row in summary.rows:
            row["peak_bytes"] = row["peak_bytes"] or 0
        processes = [process for _, process, _ in sorted(self._kept, reverse=True)]
        by_name = ((name, host.data()) for name, host in self._hosts.items())
        hosts = dict(sorted(by_name, key=_fullest_first))
        summary.data = {
            "process_count": self._count,
            "spaces": self._spaces,
            "hosts": hosts,
            "processes": processes,
        }
        summary.lines = reader_text.lines(processes, self._count, hosts)
        if not summary.brief:
            courses = self._courses | {weight: fine for weight, _, fine in self._kept}
            reader_charts.draw(summary, [courses[each] for each in sorted(courses, reverse=True)])
        summary.notes += sorted(self._notes.values())
