"""The lines in which the tool hotspots found the program's own threads."""

from __future__ import annotations

import os
import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import Any

# These spin while other ranks, a GPU or other threads do the work.
_SPINNING = r"lib(mpi|open-|mca_|pmix|uc[pst]\b|fabric|psm|cuda|amdhip|hsa-|gomp|i?omp)|mca_"
# Imports, and the one line that a whole backward pass runs beneath.
_NOT_THE_PROGRAMS = ("<frozen importlib", "torch/autograd/graph.py")


class Line:
    def __init__(self, entry: dict[str, Any]) -> None:
        self.path, self.waiting = tuple(entry["path"]), bool(entry["waiting"])
        self.file, self.number, self.function = entry["file"], entry["line"], entry["function"]
        self.time_ns = 0
        self.natives: dict[str, int] = {}  # the time in each library, or system call

    def __str__(self) -> str:
        _, in_package, file = self.file.rpartition("-packages/")
        file = file if in_package else os.path.basename(file)
        function = self.function[:60]
        return f"{file}:{self.number} ({function})" if self.number else f"{function} ({file})"

    @property
    def native(self) -> str | None:
        """The library or system call that has most of the time."""
        name = max(self.natives, key=self.natives.__getitem__, default=None)
        return name if name and 2 * self.natives[name] > self.time_ns else None

    @property
    def can_be_mended(self) -> bool:
        if any(each in self.file for each in _NOT_THE_PROGRAMS):
            return False
        return bool(self.file) and not re.match(_SPINNING, self.native or "")


class Lines(list[Line]):
    """The heaviest first."""

    def __init__(self, entries: Iterable[dict[str, Any]], has_launcher: bool) -> None:
        """A launcher, or a pool's parent, only waits for the other processes."""
        found: dict[tuple[object, ...], Line] = {}
        self.running_ns = 0  # of all threads
        for entry in entries:
            time_ns, waiting = entry["time_ns"], entry["waiting"]
            self.running_ns += 0 if waiting else time_ns
            if entry["other_thread"] or (has_launcher and waiting and not entry["path"]):
                continue
            key = *entry["path"], entry["file"], entry["line"] or entry["function"], waiting
            line = found.get(key) or found.setdefault(key, Line(entry))
            line.time_ns += time_ns
            if native := entry["native"] if waiting else os.path.basename(entry["library"] or ""):
                line.natives[native] = line.natives.get(native, 0) + time_ns
        super().__init__(sorted(found.values(), key=lambda line: (-line.time_ns, line.path)))
        self.total_ns = sum(line.time_ns for line in self)

    def hint(self, path: Sequence[str], ns: float) -> str:
        """The end of a sentence on `ns` in `path`: the line that took it, or how to find that."""
        if not self:
            return ", and add the tool hotspots to see the lines"
        inside = (each for each in self if each.path[: len(path) or 1] == tuple(path))
        line = next((each for each in inside if each.can_be_mended), None)
        return f", starting at {line}" if line and 2 * line.time_ns > ns else ""
