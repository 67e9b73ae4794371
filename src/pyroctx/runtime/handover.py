"""Decides who prints the table if the first process calls `exec`, or leaves a daemon behind."""

import contextlib
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from pyroctx.hooks.loading.place import Place
from pyroctx.hooks.loading.recorded import Recorded
from pyroctx.reports.read import files, runs
from pyroctx.runtime import gather
from pyroctx.support import variables


class ExecTarget:
    """The program that a call of `os.execv` or `os.execve` names."""

    def __init__(
        self, path: Any = "", argv: Sequence[Any] = (), env: Mapping[Any, Any] | None = None
    ) -> None:
        self.path = f"/proc/self/fd/{path}" if isinstance(path, int) else os.fsdecode(path)
        self._words = [self.path, *map(os.fsdecode, argv)]
        given = os.environ if env is None else env
        self._variables = {os.fsdecode(name): os.fsdecode(given[name]) for name in given}

    def can_run(self) -> bool:
        """False for the misses of `os.execvp`, which tries every folder of PATH in turn."""
        return os.path.isfile(self.path) and os.access(self.path, os.X_OK)

    def may_take_over(self) -> bool:
        """Whether it could continue the run: it is Python, and inherits our variables."""
        ours = (name for name in os.environ if name.startswith(("_PYROCTX_RUN", variables.PREFIX)))
        if any(self._variables.get(name) != os.environ[name] for name in ours):
            return False
        with contextlib.suppress(OSError), open(self.path, "rb") as program:
            if (line := program.readline(200)).startswith(b"#!"):
                return b"python" in line
        return os.path.basename(os.path.realpath(self.path)).startswith("python")

    def is_sure_to_take_over(self) -> bool:
        """Whether it will import pyroctx: it is this program again, or is under `pyroctx run`."""
        is_us = bool({*sys.argv[:1], *map(os.path.abspath, sys.argv[:1])} & {*self._words} - {"-c"})
        return is_us or "/pyroctx/bootstrap" in self._variables.get("PYTHONPATH", "")


def _readable(found: runs.Files) -> list[files.File]:
    opened = []
    for path, image in found.items():
        with contextlib.suppress(files.BadFile):
            opened.append(files.open_file(path, image))
    return opened


def has_rows(recorded: Recorded) -> bool:
    own = {path: recorded.images.get(path) for path in recorded.files}
    return any(file.paths for file in _readable(own))


def is_last_orphan(place: Place) -> bool:
    """True for one process: when no other of this rank and host is still recording."""
    host = f".{os.uname().nodename}."
    found = runs.files_of(place.local or place.folder)
    here = _readable({path: None for path in found if host in os.path.basename(path)})
    if any(f.rank == place.rank and f.paths and f.state == "running" for f in here):
        return False
    return gather.claim_task(place, f"orphan-{place.rank}-{len(here)}")
