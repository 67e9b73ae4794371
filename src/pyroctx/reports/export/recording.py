"""A run as an exporter gets it: its rows, and its events on one time axis."""

import functools
import itertools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from pyroctx.reports import notes
from pyroctx.reports.figure import changed
from pyroctx.reports.merge import checks, parts
from pyroctx.reports.merge.merger import Merger, public
from pyroctx.reports.merge.tool import Tool, Tools
from pyroctx.reports.model import Report, key_of
from pyroctx.reports.read import readers, runs
from pyroctx.reports.read.census import Census
from pyroctx.reports.read.files import BadFile, File, open_file
from pyroctx.reports.read.reader import Part, Summary
from pyroctx.reports.read.timeline import Batch, Catalogue, Process, spellable
from pyroctx.reports.read.tree import Tree
from pyroctx.reports.render.printable import PrintableReport

Stack = tuple[tuple[str, str, int], ...]  # from the outermost in: a name, its file and a line

_SECOND = 10**9
_LATEST_NS = 2**61  # leaves room in 64 bits for a duration and a shift
# Past this, two processes of one host name did not share a clock: it was booted in between.
_SAME_CLOCK_NS = 60 * _SECOND


class Source(NamedTuple):
    """A file that has events."""

    rank: int
    host: str
    start_ns: int
    offset: int  # from its clock to the time since 1970
    path: str
    size: int
    state: str


def _check_clock(file: File) -> None:
    if file.start_ns >= _LATEST_NS or not 0 <= file.unix_ns(file.start_ns) < 2**62:
        raise BadFile("damaged: its clock is impossible")


class Recording:
    """Only one file is open at a time.

    `notes` says what was skipped or lost, and is whole once the processes have been read.
    """

    def __init__(self, folder: Path, on_progress: Callable[[float], object]) -> None:
        """`on_progress` gets each further share of the work that is done."""
        self.folder = folder
        self.notes: list[str] = []
        self._catalogue = Catalogue()
        self.names = self._catalogue.names  # text and category; grows as batches are read
        self._on_progress = on_progress
        self._tools = Tools()
        self._unknown: set[str] = set()
        self._size = 0
        self._sampled: list[str] = []  # the files whose readers have stacks
        self._skipped: set[str] = set()
        census, found = Census(), []
        for path in runs.files_of(folder):
            if file := self._survey(path):
                census.add(file)
                whose = file.rank, file.host, file.start_ns, file._wall_offset_ns
                found.append(Source(*whose, path, file._used, file.state))
                self._size += len(file.data)
        self.notes += census.missing_notes() + census.repeat_notes() + census.size_notes()
        self.notes += notes.fault_notes(census.faults())
        for state in ("running", "killed", "unknown"):
            self.notes += census.state_notes(state)

        # Each process read its own offset, with its own error, and the wall clock drifts.
        clocks: dict[str, int] = {}
        self._sources: list[Source] = []
        for each in sorted(found):
            shared = clocks.setdefault(each.host, each.offset)
            is_same = abs(each.offset - shared) < _SAME_CLOCK_NS
            self._sources.append(each._replace(offset=shared) if is_same else each)
        self.has_timeline = bool(self._sources)
        starts = (each.start_ns + each.offset for each in self._sources)
        # Times since 1970 are too large for a double to hold their nanoseconds.
        self.origin_unix_ns = (min(starts, default=0) // _SECOND - 1) * _SECOND

    def _survey(self, path: str) -> File | None:
        """The file, if it has events and its reader accepts it."""
        try:
            file = open_file(path)
            tool = self._tools.of(file)
            if readers.implements(tool.reader, "stacks"):
                self._sampled.append(path)
            if readers.implements(tool.reader, "timeline"):
                _check_clock(file)
                tool.read(parts.of_rows(file, Tree()))
                self._unknown |= file._unknown
                if not tool.failure:
                    return file
            self.notes += tool.notes()
        except BadFile as error:
            self._skipped.add(path)
            self.notes.append(notes.skipped(path, error))
        return None

    def _process(self, file: File, catalogue: Catalogue) -> Process:
        weight = len(file.data) / max(1, self._size)
        return Process(file, catalogue, lambda share: self._on_progress(share * weight))

    def processes(self) -> Iterator[tuple[Process, Iterator[Batch]]]:
        """Read each one's batches before you ask for the next. Raises FileNotFoundError if none."""
        if not self.has_timeline:
            raise runs.NoRun(
                f"{self.folder} holds no trace that can be read. Record one with"
                f" PYROCTX_TOOLS_LIBS={readers.tool_for('timeline')}. The formats hatchet and"
                f" speedscope need only the {readers.tool_for('time')}."
            )
        return self._processes()

    def _processes(self) -> Iterator[tuple[Process, Iterator[Batch]]]:
        yield from filter(None, map(self._open, self._sources))
        self._finish()

    def _open(
        self, source: Source, most: int | None = None
    ) -> tuple[Process, Iterator[Batch]] | None:
        try:
            file = open_file(source.path)
            tool = self._tools.of(file)
            process = self._process(file, self._catalogue)
            process.max_events = most
            batches = tool.guarded(_start, tool, process, may_refuse=True)
        except BadFile as error:
            self.notes.append(notes.skipped(source.path, error))
            return None
        if file._cut:
            name = os.path.basename(source.path)
            self.notes.append(f"{name} lacks its later events: its disk could not be written.")
        self.notes += notes.filter_notes(file.tool, file._filter)
        if batches is None:
            return None
        return process, _on_axis(tool, process, batches, source.offset - self.origin_unix_ns)

    def _finish(self) -> None:
        for tool in self._tools.in_order():
            self.notes += tool.guarded(_last_notes, tool, str(self.folder)) or tool.notes()
        self.notes += notes.unknown_notes(self._unknown)

    def stacks(self) -> dict[str, dict[Stack, int]]:
        """For each profile's title, the nanoseconds of each sampled stack, in all processes."""
        profiles: dict[str, dict[Stack, int]] = {}
        for path in self._sampled:
            try:
                file = open_file(path)
                tool = self._tools.of(file)
                process = self._process(file, Catalogue())
                found = tool.guarded(_stacks, tool, process, may_refuse=True)
            except BadFile as error:
                self.notes.append(notes.skipped(path, error))
                continue
            self.notes += tool.notes()
            for title, stack, ns in found or ():
                times = profiles.setdefault(title, {})
                times[stack] = times.get(stack, 0) + ns
        return profiles

    def report(self, from_events: bool = True) -> Report:
        """The merged rows. If no tool has times, `from_events` sums them from the timeline.

        The column that serves as the rows' time has the role "time", whichever tool's it is.
        """
        report = self._merge(Merger(PrintableReport(str(self.folder))))
        if from_events and self.has_timeline and not key_of(report, "time"):
            report = self._merge(_FromEvents(self))
        if time := report._time or report._device_time:
            report.columns[time] = changed(report.columns[time], role="time")
        self.notes += report.notes
        return report

    def _merge(self, merger: Merger) -> Report:
        merger.read(runs.files_of(self.folder).items())
        return public(merger.finish())


class _FromEvents(Merger):
    def __init__(self, recording: Recording) -> None:
        super().__init__(PrintableReport(str(recording.folder)))
        self._recording = recording

    def part(self, file: File, tool: Tool) -> Part:
        if readers.implements(tool.reader, "totals"):
            _check_clock(file)
            process = self._recording._process(file, Catalogue())
            if part := tool.guarded(self._of_totals, tool, process, may_refuse=True):
                return part
        return super().part(file, tool)

    def _of_totals(self, tool: Tool, process: Process) -> Part:
        part = parts.of_totals(process.file, self.tree, tool.reader.totals(process))
        for name, values in part.columns.items():
            part.columns[name] = checks.column(name, tool.figure(name), values, len(part._nodes))
        return part


def _stacks(tool: Tool, process: Process) -> list[tuple[str, Stack, int]]:
    @functools.cache  # so that stacks share their frames
    def plain(name: str, file: str, line: int) -> tuple[str, str, int]:
        return spellable(name), spellable(file), int(line)

    found = [
        (spellable(title), tuple(itertools.starmap(plain, frames)), int(ns))
        for title, frames, ns in tool.reader.stacks(process)
    ]
    return [each for each in found if each[2] > 0]


def _start(tool: Tool, process: Process) -> Iterator[Batch]:
    batches = iter(tool.reader.timeline(process))
    process.labels = [spellable(label) for label in process.labels]
    return batches


def _next(tool: Tool, process: Process, batches: Iterator[Batch], shift_ns: int) -> Batch | None:
    if batch := next(batches, None):
        if not tool.built_in:
            checks.batch(batch, process)
        batch.time = (batch.time + shift_ns).clip(0)
        batch.new_tracks, process._new_tracks = process._new_tracks, []
    return batch


def _on_axis(
    tool: Tool, process: Process, batches: Iterator[Batch], shift_ns: int
) -> Iterator[Batch]:
    while batch := tool.guarded(_next, tool, process, batches, shift_ns):
        yield batch


def _last_notes(tool: Tool, folder: str) -> list[str]:
    tool.reader.finish(summary := Summary(folder, (), set()))
    checks.summary(summary)
    return summary.notes
