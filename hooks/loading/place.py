"""Where a process stands in its run."""

import os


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

    @property
    def prints_warnings(self) -> bool:
        """Only one process of a job gives the warnings that all would have."""
        return self.first and self.rank == 0

    def about(self) -> dict[str, object]:
        """What each file says of the process that wrote it."""
        return {"host": os.uname().nodename, "rank": self.rank, "ranks": self.ranks}
