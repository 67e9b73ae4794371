"""Who took part in a run, and who is missing, still running or killed."""

from __future__ import annotations

import os

from pyroctx.reports import notes
from pyroctx.reports.read.files import File

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection


class Member:
    """A process of the run."""

    __slots__ = ("faults", "host", "pid", "rank", "start_ns", "state")

    def __init__(self, file: File) -> None:
        self.host, self.pid, self.rank = file.host, file.pid, file.rank
        self.start_ns = file.start_ns + file._wall_offset_ns  # since 1970
        self.state = "finished"
        self.faults: tuple[int, ...] = ()


class Census:
    def __init__(self) -> None:
        self.processes: dict[tuple[str, int], Member] = {}
        self.ranks: set[int] = set()
        self.size = 1  # how many ranks the job has, heard of or not

    def add(self, file: File) -> Member:
        process = self.processes.setdefault((file.host, file.pid), Member(file))
        if process.state == "finished":
            process.state = file.state
        # Each tool of a process counted the same faults.
        process.faults = tuple(map(max, file._faults, process.faults or file._faults))
        self.ranks.add(file.rank)
        self.size = max(self.size, file._ranks or 0, len(self.ranks))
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
            f"{sum(map(len, gaps)):,} of {self.size:,} ranks missing, with no readable file:"
            f" {notes.rank_list(gaps)}."
        ]

    def state_notes(self, state: str) -> list[str]:
        here = os.uname().nodename, os.getpid()
        found = [
            process
            for key, process in self.processes.items()
            if process.state == state and (key != here or state != "running")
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
