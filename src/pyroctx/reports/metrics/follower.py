"""Reading a folder's files again and again, while jobs write them and people move them."""

import contextlib
import os
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from pyroctx.reports import notes
from pyroctx.reports.merge.merger import Merger
from pyroctx.reports.metrics import readings
from pyroctx.reports.metrics.store import Share, Store
from pyroctx.reports.model import Report
from pyroctx.reports.read import readers, runs
from pyroctx.reports.read.files import BadFile, File, open_file
from pyroctx.reports.views import View

STATES = ("running", "unknown", "killed", "finished")  # a process has the first of its files'
_LIVE = STATES[:2]
_CHECKED_BYTES = 16 << 20


class _Followed:
    def __init__(self, file: File) -> None:
        self.tool, self.filter = file.tool, file._filter
        self.process = file.host, file.pid, file.rank
        self.has_columns = bool(file.columns)
        self.state = ""  # until it has been read, and if it holds nothing to serve
        self.checksum: int | None = None
        self.outlived_its_death = False
        self.share: Share | None = Share()  # None once there is no more to read


def _without_blocking(path: str, flags: int) -> int:
    """In case a pipe has taken the file's place, which on Windows none can."""
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))


def _checksum(path: str) -> int:
    """Writing through a mapping need not change a file's time. Raises BadFile."""
    try:
        with open(path, "rb", opener=_without_blocking) as stream:
            return zlib.crc32(stream.read(_CHECKED_BYTES) or b"")
    except OSError as error:
        raise BadFile(error.strerror) from None


class Follower:
    """Follows a run's folder, or an output folder's newest run and every later one."""

    def __init__(self, folder: Path, view: View, store: Store) -> None:
        self._folder, self._view, self.store = folder, view, store
        self._readers = readers.installed()  # once, since it searches every package
        # By name, which is unique to a file and stays when it is moved.
        self._files: dict[str, _Followed] = {}
        self._passed_over: set[Path] = set()
        with contextlib.suppress(runs.NoRun):
            newest = runs.find_run(folder)
            self._passed_over = {each for each in self._folders() if runs.files_of(each)} - {newest}
        self._is_run = bool(runs.files_of(folder))
        # What the last look found.
        self.levels: Counter[int] = Counter()
        self.states: Counter[str] = Counter()
        self.unreadable = 0
        self.notes: list[str] = []

    def _folders(self) -> Iterator[Path]:
        with contextlib.suppress(OSError):
            yield from sorted(set(self._folder.iterdir()) - self._passed_over)

    def _paths(self) -> dict[str, str]:
        folders = [self._folder, *(() if self._is_run else self._folders())]
        return {os.path.basename(path): path for each in folders for path in runs.files_of(each)}

    def look(self) -> None:
        self.notes, read, paths = [], set(), self._paths()
        for name, path in paths.items():
            try:
                if name not in self._files:
                    self._files[name] = _Followed(open_file(path))
                self._read(self._files[name], path)
                read.add(name)
            except BadFile as error:
                self.notes.append(notes.skipped(path, error))
        self.unreadable = len(paths) - len(read)

        self.levels = Counter()
        states: dict[tuple[str, int, int], str] = {}
        for name, file in self._files.items():
            if not file.state:
                continue
            state = "unknown" if name not in read and file.state in _LIVE else file.state
            states[file.process] = min(state, states.get(file.process, state), key=STATES.index)
            if file.share and name in read and state in _LIVE:
                self.levels.update(file.share.levels)
        self.states = Counter(states.values())

    def _read(self, file: _Followed, path: str) -> None:
        if not file.share:
            return
        # Taken first, so that what is written while we read counts as a change the next time.
        checksum = _checksum(path)
        if checksum == file.checksum and file.state != "running":
            if file.state == "finished":
                file.share = None
            return
        merger = Merger(Report(os.path.dirname(path)), self._view)
        merger._tools._points = self._readers
        merger._add(open_file(path))
        report = merger.finish()
        [process] = merger.census.processes.values()
        # From another container of the same host, a live process looks dead.
        file.outlived_its_death |= file.state == process.state == "killed"
        is_alive = file.outlived_its_death and process.state == "killed"
        file.state, file.checksum = "unknown" if is_alive else process.state, checksum
        self.store.update(file.share, readings.of_report(file.tool, report))
        if report.columns:
            self.notes += notes.filter_notes(file.tool, file.filter)
        elif not file.has_columns:  # such as a trace, which is dear to read
            file.share, file.state = None, ""
        self.notes += (note for tool in merger._tools.in_order() for note in tool.notes())
