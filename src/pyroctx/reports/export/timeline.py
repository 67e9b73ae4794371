"""The trace files of a run, on one time axis. Only one of them is open at a time."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from pyroctx.reports import notes
from pyroctx.reports.export.layout import Catalogue, Process
from pyroctx.reports.export.records import LATEST_NS, TraceFile
from pyroctx.reports.merge import merger as merge
from pyroctx.reports.read import runs
from pyroctx.reports.read.census import Census, state_of
from pyroctx.reports.read.files import BadFile, RecordFile, open_file
from pyroctx.reports.tools.trace import dropped_note

_SECOND = 10**9
# Past this, two processes of one host name did not share a clock: it was booted in between.
_SAME_CLOCK_NS = 60 * _SECOND


class Timeline:
    """`notes` says what was skipped or lost, and is whole once the processes have been read.

    `on_progress` gets each further share of the work that is done.
    """

    def __init__(self, folder: Path, on_progress: Callable[[float], object]) -> None:
        self.folder = folder
        self.catalogue = Catalogue()
        self.notes: list[str] = []
        self._on_progress = on_progress
        self._size = 0
        census, found = Census(), []
        for path in runs.files_of(folder):
            if trace := self._open(path):
                file = trace.file
                census.add(file)
                found.append((file.rank, file.host, file.start_ns, file.wall_offset_ns, path))
                self._size += len(file.data)
        self.notes += census.missing_notes() + notes.fault_notes(census.faults())
        for state in ("running", "killed", "unknown"):
            self.notes += census.state_notes(state)

        # Each process read its own offset, with its own error, and the wall clock drifts.
        clocks: dict[str, int] = {}
        self._files: list[tuple[str, int]] = []  # path, offset to the time since 1970
        starts = []
        for _, host, start_ns, own, path in sorted(found):
            shared = clocks.setdefault(host, own)
            offset = shared if abs(own - shared) < _SAME_CLOCK_NS else own
            self._files.append((path, offset))
            starts.append(start_ns + offset)
        # Times since 1970 are too large for a double to hold their nanoseconds.
        self.origin_ns = (min(starts, default=0) // _SECOND - 1) * _SECOND

    def _advance(self, nbytes: float) -> None:
        self._on_progress(nbytes / self._size)

    def __bool__(self) -> bool:
        return bool(self._files)

    def require(self) -> None:
        if not self:
            raise runs.NoRun(
                f"{self.folder} holds no trace that can be read. Record one with"
                " PYROCTX_TOOLS_LIBS=trace. The formats hatchet and speedscope need only the timer."
            )

    def _open(self, path: str) -> TraceFile | None:
        try:
            file = open_file(path)
            if file.format != "trace":
                return None
            if file.start_ns >= LATEST_NS or not 0 <= file.start_ns + file.wall_offset_ns < 2**62:
                raise BadFile("damaged: its clock is impossible")
            return TraceFile(file, self._advance)
        except BadFile as error:
            self.notes.append(merge.skipped(path, error))
            return None

    def processes(self) -> Iterator[Process]:
        """Read each one's events before you ask for the next."""
        dropped = still_open = 0
        for path, offset in self._files:
            if trace := self._open(path):
                yield Process(trace, offset - self.origin_ns, self.catalogue)
                dropped += trace.dropped
                still_open += trace.still_open
                self._note_losses(trace.file, trace.damaged)
        if dropped:
            self.notes.append(dropped_note(dropped))
        if still_open:
            self.notes.append(f"{still_open:,} call(s) had not ended, and are shown as open.")

    def _note_losses(self, file: RecordFile, damaged: int) -> None:
        name = os.path.basename(file.name)
        if damaged:
            # A running job's newest records may have names that it wrote after we read those.
            cause = "damaged" if state_of(file) in ("finished", "killed") else "still being written"
            self.notes.append(f"{name} is {cause}: {damaged:,} of its records are left out.")
        if file.cut:
            self.notes.append(f"{name} lacks its later events: its disk could not be written.")
        self.notes += notes.filter_notes(file.run.get("tool", ""), file.run.get("filter", {}))
