"""Who took part in a run, and who is missing, still running or killed."""

from __future__ import annotations

import os

from pyroctx.reports import notes
from pyroctx.reports.read.files import File, this_host

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection


class Member:
    """A process of the run."""

    __slots__ = ("faults", "host", "pid", "rank", "start_ns", "state")

    def __init__(self, file: File) -> None:
        self.host, self.pid, self.rank = file.host, file.pid, file.rank
        self.start_ns = file.unix_ns(file.start_ns)
        self.state = "finished"
        self.faults: tuple[int, ...] = ()


class Census:
    def __init__(self) -> None:
        # With the rank, since ranks in containers of their own can have one host and one id.
        self.processes: dict[tuple[str, int, int], Member] = {}
        self.ranks: set[int] = set()
        self.size = 1  # how many ranks the job has, with a file or not
        self._is_size_unknown = self._has_launcher = False
        self._starts: dict[int, set[str]] = {}  # the processes that were started as each rank

    def add(self, file: File) -> Member:
        process = self.processes.setdefault((file.host, file.pid, file.rank), Member(file))
        process.start_ns = min(process.start_ns, file.unix_ns(file.start_ns))
        if process.state == "finished":
            process.state = file.state
        # Each tool of a process counted the same faults.
        process.faults = tuple(map(max, file._faults, process.faults or file._faults))
        self.ranks.add(file.rank)
        self.size = max(self.size, file._ranks or 0, len(self.ranks))
        if file._run.get("launcher"):
            self._has_launcher = True
            if file._ranks is None:
                self._is_size_unknown, self.size = True, max(self.size, file.rank + 1)
        if isinstance(top := file._run.get("top"), str):
            self._starts.setdefault(file.rank, set()).add(top)
        return process

    def faults(self) -> list[int]:
        return [*map(sum, zip(*(each.faults for each in self.processes.values()), strict=True))]

    def name(self, processes: Collection[Member]) -> str:
        """By rank where those are all that the ranks have, and otherwise by process id."""
        ranks = {each.rank for each in processes}
        listed = notes.rank_list(notes.spans(ranks))
        whole = sum(each.rank in ranks for each in self.processes.values()) == len(processes)
        if self.size > 1 and whole:
            return listed
        pids = notes.listing([str(each.pid) for each in processes], most=4)
        of = f" of {listed}" if self.size > 1 else ""
        return f"{notes.count(len(processes), 'process')}{of} (pid {pids})"

    def size_notes(self) -> list[str]:
        """Where nothing tells whether ranks are missing."""
        if self._is_size_unknown:
            has = notes.rank_list(notes.spans(self.ranks))
            return [f"the launcher gave no job size, so this may be partial: it has {has}."]
        if not self._has_launcher and (started := len(self._starts.get(0, ()))) > 1:
            return [
                f"{started:,} programs were started with this PYROCTX_RUN_ID, and are added up."
                " Nothing says how many belong to the job, so this may be partial."
            ]
        return []

    def repeat_notes(self) -> list[str]:
        again = [rank for rank, starts in self._starts.items() if len(starts) > 1]
        if not again or not self._has_launcher:
            return []
        most = max(len(self._starts[rank]) for rank in again)
        return [
            f"{notes.rank_list(notes.spans(again))} started more than once, as after a restart."
            f" The figures add up all {most:,} starts."
        ]

    def missing_notes(self) -> list[str]:
        gaps: list[range] = []
        start = 0
        for span in [*notes.spans(self.ranks), range(self.size, self.size)]:
            if gap := range(start, min(span.start, self.size)):
                gaps.append(gap)
            start = span.stop
        if not gaps or not self.ranks:
            return []
        return [
            f"{sum(map(len, gaps)):,} of {'at least ' * self._is_size_unknown}{self.size:,} ranks"
            f" missing, with no readable file: {notes.rank_list(gaps)}."
        ]

    def state_notes(self, state: str) -> list[str]:
        here = this_host(), os.getpid()
        found = [
            process
            for key, process in self.processes.items()
            if process.state == state and (key[:2] != here or state != "running")
        ]
        if not found:
            return []
        who = self.name(found)
        if state == "running":
            return [f"still running, and counted so far: {who}."]
        if state == "killed":
            return [f"killed or left early, and counted up to then: {who}."]
        hosts = notes.listing(sorted({each.host for each in found}), most=4)
        return [f"still running or killed, which cannot be told from here: {who} on {hosts}."]
