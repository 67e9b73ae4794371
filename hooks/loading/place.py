"""A process as /proc shows it, and its place in a run: the folder, the rank and the job."""

import os
import time

from pyroctx.hooks.loading import facts


class Process:
    """A snapshot of a process, from /proc. `str()` gives a name that no other process has had."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        # /proc may be that of another namespace, in which we have another id.
        self._folder = "/proc/self" if pid == os.getpid() else f"/proc/{pid}"
        fields = self.read("stat").rpartition(")")[2].split()
        self.exists = bool(fields)
        self.state, *numbers = fields or ["?", *"0" * 19]
        self._parent, self.group, _, terminal, _, flags = map(int, numbers[:6])
        self.has_terminal, self._is_exiting = terminal != 0, bool(flags & 4)
        self.has_waited_for_a_child = numbers[7] != "0"  # by their page faults
        self._ticks = int(numbers[18])  # from the host's start to this one's

    def __str__(self) -> str:
        return f"{_pid_namespace()} {self.pid} {self._ticks}"

    def read(self, name: str) -> str:
        try:
            with open(f"{self._folder}/{name}", "rb") as file:
                return os.fsdecode(file.read())
        except OSError:
            return ""

    def parent(self) -> "Process | None":
        return Process(self._parent) if self._parent else None

    def age_ns(self) -> int:
        """The time since the process started, accurate to 10 ms."""
        started = self._ticks * 10**9 // os.sysconf("SC_CLK_TCK")
        return time.clock_gettime_ns(time.CLOCK_BOOTTIME) - started

    def started_before(self, name: str) -> bool:
        return self._ticks < int(name.rpartition(" ")[2] or 0)

    @staticmethod
    def named(name: str) -> "Process | None":
        """The process that now has the id in `name`. None on another host or in a container."""
        where, *numbers = name.rsplit(" ", 2)
        is_ours = Process(os.getpid()).read("stat").startswith(f"{os.getpid()} ")
        return Process(int(numbers[0])) if is_ours and where == _pid_namespace() else None

    @staticmethod
    def has_ended(name: str) -> bool:
        """Whether the process of this name has ended. False if we cannot tell."""
        now = Process.named(name)
        return now is not None and (str(now) != name or now._is_exiting)


def _pid_namespace() -> str:
    """Names the host or the container in which our process ids are valid."""
    namespace = os.stat("/proc/self/ns/pid").st_ino if os.path.exists("/proc/self/ns/pid") else 0
    return f"{os.uname().nodename} {namespace}"


def _start_of(pid: int) -> list[int] | None:
    """The process's id and its start time, on the clock of the files."""
    process = Process(pid)
    return [pid, time.monotonic_ns() - process.age_ns()] if process.exists else None


class Place:
    """Where a process records, and which rank of which job it is."""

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
        self.ranks = ranks  # how many the launcher started; None if none says so
        self.local = local  # where to record until the tools finish, if not in `folder`
        self.program: int | None = None  # in a C program's helper, that program's process id
        self.is_session = False  # if so, the run starts with its tools and not with the process
        self.launcher: str | None = None  # its name in runtime/launchers.py
        self.job: str | None = None  # the scheduler's id for the job
        # These two are a `Process` as text: the one that is `first`, and the one that the launcher
        # started. They differ if the launcher itself runs below a process with tools.
        self.first_process = ""
        self.top: str | None = None
        self.uses_fallback_folder = False  # the output folder cannot be written
        self.warnings: list[str] = []  # about the folder: given once something is recorded

    @property
    def prints_warnings(self) -> bool:
        """Whether this is the one process that prints the warnings common to the whole job."""
        return self.first and self.rank == 0

    def about(self) -> dict[str, object]:
        """What each file says of the process that wrote it."""
        return {
            "host": os.uname().nodename,
            "rank": self.rank,
            "ranks": self.ranks,
            "launcher": self.launcher,
            "job": self.job,
            "top": self.top,
            "started": None if self.is_session else _start_of(self.program or os.getpid()),
            **facts.of_process(self.program, self.rank),
        }
