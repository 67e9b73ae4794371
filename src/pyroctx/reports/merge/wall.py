"""The wall time of a run, and the part of it that was outside all regions."""

from __future__ import annotations

from pyroctx.reports import notes
from pyroctx.reports.merge.tool import Tool
from pyroctx.reports.model import Wall
from pyroctx.reports.read.files import File
from pyroctx.reports.read.reader import Part

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

# The timer's columns for tasks and ranges: the time that its totals count twice, and their number.
_OVERLAP, _OVERLAPPING = "_overlap_ns", "_overlapping"
_SKIP = "_skip_ns"  # adds up to the time of the calls that have only skipped ones around them
_SLACK_NS = 10**6  # a forked child's first call begins just before its file is made
_ONE_BEAT_NS = 5 * 10**8


def _start(file: File) -> int:
    """A forked child's file repeats what its parent's says, so the process id must match."""
    match file._run.get("started"):
        case [file.pid, int(started)] if 0 <= started <= file.start_ns:
            return started
    return file.start_ns


class _Span:
    """From the first start to the last end of some processes of one host."""

    __slots__ = ("cut_first", "cut_last", "end", "start", "tools_start")

    def __init__(self, start: int, tools_start: int, end: int, cut: bool) -> None:
        self.start, self.tools_start, self.end = start, tools_start, end
        # Whether the process that began first, or the one that ended last, has no end on record.
        self.cut_first = self.cut_last = cut

    def widen(self, other: _Span) -> None:
        if other.start < self.start:
            self.start, self.cut_first = other.start, other.cut_first
        self.tools_start = min(self.tools_start, other.tools_start)
        if other.end > self.end:
            self.end, self.cut_last = other.end, other.cut_last


class _Marked:
    """How long each thread of one rank was inside some region, by one tool's times."""

    __slots__ = ("known", "longest", "threads")

    def __init__(self) -> None:
        self.longest = self.threads = 0
        self.known = True


def _marked_by_thread(part: Part, roles: dict[str, str], now: int | None) -> list[int] | None:
    """None if it cannot be told. With `now`, the open calls count up to then."""
    nodes, threads, columns = part._by_thread
    parents, groups = part._tree.parents, part._tree.groups
    outermost = [at for at, node in enumerate(nodes) if parents[node] in groups]

    def column(name: str) -> Sequence[int]:
        return [columns[name][at] for at in outermost] if name in columns else [0] * len(outermost)

    counts = column(roles.get("open", "") if now else "")
    if sum(counts) > 0 and any(column(_OVERLAPPING)):
        return None
    times = zip(column(roles["time"]), column(_OVERLAP), strict=True)
    ages = zip(counts, column(roles.get("open_since", "")), strict=True)
    marked: dict[int, int] = {}
    for at, (total, twice), (count, since) in zip(outermost, times, ages, strict=True):
        # The writer takes no lock, so a call that it is just opening may have no begin yet.
        age = now - since if now and count == 1 and part.file.start_ns - _SLACK_NS < since else 0
        if nodes[at] not in groups:
            marked[threads[at]] = marked.get(threads[at], 0) + total - twice + max(0, age)
    # Beside tasks or ranges this time might count twice. Left out, it only weakens the bound.
    if _SKIP in columns and not any(column(_OVERLAPPING)):
        for thread, time_ns in zip(threads, columns[_SKIP], strict=True):
            marked[thread] = marked.get(thread, 0) + time_ns
    marked.pop(0, None)  # it stands for many threads
    return list(marked.values())


class Walls:
    def __init__(self) -> None:
        self._hosts: dict[str, _Span] = {}
        self._marked: dict[Tool, dict[int, _Marked]] = {}  # by rank

    def add(self, part: Part, tool: Tool, state: str, until: int) -> None:
        """`until` is the file's end, or now, or its last sign of life."""
        file = part.file
        now, cut = None if file._end_ns else until, not file._end_ns and state != "running"
        roles = {figure.role or "": name for name, figure in tool.described.items()}
        if roles.get("time") in part._by_thread[2]:
            rank = self._marked.setdefault(tool, {}).setdefault(file.rank, _Marked())
            threads = _marked_by_thread(part, roles, now)
            rank.known &= threads is not None and not notes.is_sampled(file._filter)
            rank.longest = max([rank.longest, *(threads or ())])
            rank.threads += len(threads or ())
            if cut and file._alive_ns:  # calls may have ended after the last heartbeat
                busy_until = file.start_ns + max(threads or [0])
                until = min(max(until, busy_until), until + _ONE_BEAT_NS)
        span = _Span(_start(file), file.start_ns, until, cut)
        self._hosts.setdefault(file.host, span).widen(span)

    def finish(self, tools: Iterable[Tool]) -> Wall:
        """Hosts share no clock, so the one that took longest gives the wall time."""
        span = max(self._hosts.values(), key=lambda each: each.end - each.start, default=None)
        if not span or span.end == span.tools_start:
            return Wall()
        wall = Wall(span.end - span.start, span.tools_start - span.start)
        wall.at_least = any(each.cut_first or each.cut_last for each in self._hosts.values())
        timer = next((tool for tool in tools if tool in self._marked and not tool.failure), None)
        if timer:
            ranks = self._marked[timer].values()
            # More than the wall time means overlaps that the file does not tell of.
            if all(
                each.known and each.longest <= span.end - span.start + _SLACK_NS for each in ranks
            ):
                mean = sum(each.longest for each in ranks) // len(ranks)
                wall.unmarked_ns = max(0, span.end - span.start - mean)
                wall.at_most = bool(timer.filter) or any(each.threads > 1 for each in ranks)
        return wall
