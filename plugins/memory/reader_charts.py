"""The memory tool's charts: each process, and each host, on the run's clock."""

from __future__ import annotations

import itertools
from collections import Counter

from pyroctx.plugins.memory.reader_file import Course
from pyroctx.plugins.memory.reader_text import size
from pyroctx.reports import Summary

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    Points = list[tuple[float, float]]
    Mark = tuple[str, float, float, str]

_PROCESSES = 1024  # of those that ended well
_HOST_INTERVALS = 128
_FATES = {"killed": "killed", "unknown": "killed or still running"}


def _labels(courses: Sequence[Course]) -> list[str]:
    """As short as they can be and still differ. After an exec, a process has two files."""
    of_rank = Counter(each.rank for each in courses)
    several_hosts = len({each.host for each in courses}) > 1
    seen: Counter[str] = Counter()
    labels = []
    for each in courses:
        parts = [f"rank {each.rank}"] * (len(of_rank) > 1 or each.rank > 0)
        parts += [f"pid {each.pid}"] * (of_rank[each.rank] > 1 or not parts)
        label = ", ".join(parts) + f" on {each.host}" * several_hosts
        seen[label] += 1
        labels.append(label + f" ({seen[label]})" * (seen[label] > 1))
    return labels


def _line(course: Course, values: Sequence[int], start: float) -> Points:
    """Each interval's figure stands at its middle. A level stretch needs only its ends."""
    last, step = len(values) - 1, course.interval
    points: Points = [
        (start + min((at + 0.5) * step, course.seconds), value)
        for at, value in enumerate(values)
        if not (0 < at < last and values[at - 1] == value == values[at + 1])
    ]
    return [(start, values[0]), *points, (start + course.seconds, values[-1])] if values else []


def _start(course: Course, summary: Summary) -> float:
    return (course.start_unix_ns - summary.start_unix_ns) / 1e9


def _alerts(label: str, course: Course, start: float) -> Iterator[Mark]:
    for each in course.failures:
        text = f"{each['space']} ran out of memory in {'/'.join(each['path'])}"
        yield label, start + each["seconds"], each["held_bytes"], text
    if course.state in _FATES:
        where = "; ".join("/".join(path) for path in course.open)
        text = _FATES[course.state] + (f" in {where}" if where else ", with no region open")
        level = (course.resident[-1] or course.tracked[-1]) if course.tracked else 0
        yield label, start + course.seconds, level, text


def _peaks(named: dict[str, Course], summary: Summary) -> Iterator[Mark]:
    label, course = max(named.items(), key=lambda each: each[1].peak)
    if course.peak:
        text = f"peak {size(course.peak)} tracked, in {'/'.join(course.peak_path)}"
        yield label, _start(course, summary) + course.peak_seconds, course.peak, text
    label, course = max(named.items(), key=lambda each: max(each[1].resident, default=0))
    line = _line(course, course.resident, _start(course, summary))
    seconds, most = max(line[1:], key=lambda point: point[1], default=(0, 0))
    if most:
        yield label, seconds, most, f"highest reading {size(most)} resident"


def _draw_processes(summary: Summary, courses: Sequence[Course]) -> None:
    shown = [each for at, each in enumerate(courses) if at < _PROCESSES or each.is_troubled]
    named = dict(zip(_labels(shown), shown, strict=True))
    lines: dict[str, dict[str, Points]] = {}
    alerts: list[Mark] = []
    for label, each in named.items():
        start = _start(each, summary)
        resident = [point for point in _line(each, each.resident, start) if point[1]]
        lines[label] = {"tracked": _line(each, each.tracked, start), "resident": resident}
        alerts += _alerts(label, each, start)
    caption = "The most in each interval."
    if len({each.host for each in shown}) > 1:
        caption += " Hosts are aligned by their wall clocks."
    if left_out := len(courses) - len(shown):
        caption += f" {left_out:,} other process(es) left out, none of them killed."
    summary.add_chart("Memory over time", "bytes", lines, caption, _peaks(named, summary), alerts)


def _sum(courses: Sequence[Course], summary: Summary) -> Points:
    """Of the resident memory. A process counts from its start to its last reading."""
    changes: Points = []
    for each in courses:
        start, levels = _start(each, summary), [0, *each.resident, 0]
        changes += (
            (start + min(at * each.interval, each.seconds), after - before)
            for at, (before, after) in enumerate(itertools.pairwise(levels))
        )
    changes.sort(key=lambda change: change[0])  # stable, so a process rises before it ends
    first, last = changes[0][0], changes[-1][0]
    step = (last - first) / _HOST_INTERVALS or 1
    highest: dict[int, tuple[float, float]] = {}  # level and time, by interval
    level = 0.0
    for (seconds, change), (until, _) in itertools.pairwise(changes):
        level += change
        for moment in (seconds, until) if until > seconds else ():
            at = int((moment - first) / step)
            highest[at] = max(highest.get(at, (0, 0)), (level, moment))
    return [(seconds, level) for level, seconds in highest.values()]


def _draw_hosts(summary: Summary, courses: Sequence[Course]) -> None:
    """It is a host's memory that runs out, or a job's share of it, and not a process's."""
    by_host: dict[str, list[Course]] = {}
    for each in courses:
        if any(each.resident):
            by_host.setdefault(each.host, []).append(each)
    if all(len(found) == 1 for found in by_host.values()):
        return
    sums = {host: line for host, found in by_host.items() if (line := _sum(found, summary))}
    tops = {host: max(line, key=lambda point: point[1]) for host, line in sums.items()}
    if hosts := sorted(sums, key=lambda host: -tops[host][1]):
        seconds, most = tops[hosts[0]]
        summary.add_chart(
            "Memory of each host",
            "bytes",
            {host: {"resident": sums[host]} for host in hosts},
            "The sum of its processes, as an upper bound: a page that they share counts in each.",
            [(hosts[0], seconds, most, f"peak at most {size(most)} resident")],
        )


def draw(summary: Summary, courses: Sequence[Course]) -> None:
    """`courses` has the most important first."""
    if any(each.tracked or each.is_troubled for each in courses):
        _draw_processes(summary, [each for each in courses if each.tracked or each.is_troubled])
        _draw_hosts(summary, courses)
