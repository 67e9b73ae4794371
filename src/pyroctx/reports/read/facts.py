"""What a run's files say about the run: its program, its size, its settings and its metadata."""

import contextlib
import datetime
from collections.abc import Container
from pathlib import Path

from pyroctx.reports.read import runs
from pyroctx.reports.read.census import Census
from pyroctx.reports.read.files import BadFile, File, open_file
from pyroctx.reports.read.metadata import Metadata

Value = str | int | None


def _texts(found: object) -> dict[str, str]:
    """Only the entries that are strings, since a damaged file can hold anything."""
    pairs = found.items() if isinstance(found, dict) else ()
    return {key: value for key, value in pairs if isinstance(value, str)}


class Facts:
    """Where processes differ, the facts are those of the lowest rank's first process."""

    def __init__(self, folder: Path, skipped: Container[str] = ()) -> None:
        self.folder = folder
        self.name = folder.resolve().name
        self.metadata: dict[str, str] = {}
        self.files: dict[int, list[str]] = {}  # by rank
        self._census = Census()
        self._first: tuple[tuple[bool, int, int], dict[str, object]] | None = None
        self._metadata = Metadata(self.metadata)
        for path in (each for each in runs.files_of(folder) if each not in skipped):
            with contextlib.suppress(BadFile):  # a report of the run says why
                self._add(open_file(path))
        members = self._census.processes.values()
        self.start_ns = min((each.start_ns for each in members), default=0)  # since 1970
        self.hosts = sorted({each.host for each in members})
        run: dict[str, object] = self._first[1] if self._first else {}
        self.program, self.job = map(_texts(run).get, ("program", "job"))
        self.threads, self.versions = _texts(run.get("threads")), _texts(run.get("versions"))
        cpus = run.get("cpus")
        self.cpus = cpus if type(cpus) is int and 0 < cpus < 2**31 else None

    def _add(self, file: File) -> None:
        self._census.add(file)
        self.files.setdefault(file.rank, []).append(file.name)
        # A launcher that is written in Python can have files too, but no number of ranks.
        order = file._ranks is None, file.rank, file.unix_ns(file.start_ns)
        if not self._first or order < self._first[0]:
            self._first = order, file._run
        self._metadata.add(file)

    @property
    def started(self) -> str | None:
        """In ISO 8601, and the local time zone."""
        if not 0 < self.start_ns < 2**63:
            return None
        return datetime.datetime.fromtimestamp(self.start_ns // 10**9).astimezone().isoformat()

    @property
    def state(self) -> str:
        states = {each.state for each in self._census.processes.values()}
        if unfinished := [each for each in ("running", "killed", "unknown") if each in states]:
            return unfinished[0]
        return "partial" if self._census.missing_notes() else "finished" if states else "unreadable"

    def own(self) -> dict[str, Value]:
        counts = (value for key, value in self.threads.items() if key.endswith("_NUM_THREADS"))
        return {
            "run": self.name,
            "started": self.started,
            "program": self.program,
            "job": self.job,
            "ranks": self._census.size if self.files else None,
            "hosts": len(self.hosts),
            "processes": len(self._census.processes),
            "threads": next(counts, None),
            "cpus": self.cpus,
        }

    def by_key(self) -> dict[str, Value]:
        """Every key for --by and --where. A key that the program declared wins over one of ours."""
        return {**self.own(), **self.threads, **self.versions, **self.metadata}
