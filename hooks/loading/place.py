"""Where a process stands in its run."""

import os
import time

from pyroctx.hooks.loading import facts


def _start_of(pid: int) -> list[int] | None:
    """The process and when it started, on the clock of the files. It is right to 10 ms."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as stat:
            ticks = int(stat.read().rpartition(b")")[2].split()[19])
    except OSError:
        return None
    age = time.clock_gettime_ns(time.CLOCK_BOOTTIME) - ticks * 10**9 // os.sysconf("SC_CLK_TCK")
    return [pid, time.monotonic_ns() - age]


class Place:
    def __init__(
        self,
        folder: str,
        base: str,
        first: bool,
        rank: int = 0,
        ranks: int | None = None,
        local: str | None = None,
    ) -> None:
        self.folder = folder
        self.base = base  # relative paths in the selection start here, wherever a child has moved
        self.first = first  # whether this is the topmost process of its rank that has tools
        self.rank = rank
        self.ranks = ranks  # how many the launcher started; None without one
        self.local = local  # where to record until the tools finish, if not in `folder`
        self.program: int | None = None  # in a C program's helper, that program's process id
        self.is_session = False  # if so, the run starts with its tools and not with the process

    @property
    def prints_warnings(self) -> bool:
        """Only one process of a job gives the warnings that all would have."""
        return self.first and self.rank == 0

    def about(self) -> dict[str, object]:
        """What each file says of the process that wrote it."""
        return {
            "host": os.uname().nodename,
            "rank": self.rank,
            "ranks": self.ranks,
            "started": None if self.is_session else _start_of(self.program or os.getpid()),
            **facts.of_process(self.program, self.rank),
        }
