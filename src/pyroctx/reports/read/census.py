"""Who took part in a run, and who is missing, still running or killed."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from pyroctx.reports import notes
from pyroctx.reports.read.files import RecordFile

# "unknown" is running or killed, on a host or of a user whose processes we cannot see.
State = Literal["finished", "running", "killed", "unknown"]


def state_of(file: RecordFile) -> State:
    """A process id may have been used again, but only the writer has the file mapped to write."""
    if file.end_ns:
        return "finished"
    if file.host != os.uname().nodename:
        return "unknown"
    if isinstance(file.data, bytes):  # this process's own record, in memory
        return "running"
    name = os.fsencode(os.path.basename(file.name))
    try:
        os.getsid(file.pid)  # /proc may hide another user's process; this does not
        with open(f"/proc/{file.pid}/maps", "rb") as maps:
            if any(name in line and b" rw-s " in line for line in maps):
                return "running"
    except ProcessLookupError:
        pass
    except OSError:
        return "unknown"
    return "finished" if file.has_finished() else "killed"


@dataclass(slots=True)
class Process:
    host: str
    pid: int
    rank: int
    start_ns: int  # since 1970
    state: State = "finished"
    faults: tuple[int, ...] = ()


class Census:
    def __init__(self) -> None:
        self.processes: dict[tuple[str, int], Process] = {}
        self.ranks: set[int] = set()
        self.size = 1  # how many ranks the job has, heard of or not

    def add(self, file: RecordFile) -> Process:
        met = Process(file.host, file.pid, file.rank, file.start_ns + file.wall_offset_ns)
        process = self.processes.setdefault((met.host, met.pid), met)
        if process.state == "finished":
            process.state = state_of(file)
        # Each tool of a process counted the same faults.
        process.faults = tuple(map(max, file.faults, process.faults or file.faults))
        self.ranks.add(file.rank)
        self.size = max(self.size, file.run.get("ranks") or 0, len(self.ranks))
        return process

    def faults(self) -> list[int]:
        return [*map(sum, zip(*(each.faults for each in self.processes.values()), strict=True))]

    def name(self, processes: Collection[Process]) -> str:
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

    def state_notes(self, state: State) -> list[str]:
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
