"""The files that this process's tools have written, and the faults that the bus counted."""

from collections.abc import Sequence

from pyroctx.support import terminal

_LOST = 4  # FAULT_DROPPED in bus.h


class Recorded:
    def __init__(self) -> None:
        self.files: list[str] = []
        self.images: dict[str, bytes] = {}  # the contents of files that are not whole on disk
        self.faults: tuple[int, ...] = ()  # in the order of `fault` in bus.h
        self.lost: dict[str, int] = {}  # lost events, for each tool that has no file to note them

    def add(self, tool: str, file: tuple[str, bytes | None] | None, faults: Sequence[int]) -> None:
        lost = faults[_LOST]
        if file:
            path, image = file
            self.files.append(path)
            self.images |= {path: image} if image else {}
        elif lost:
            self.lost[tool], lost = lost, 0
        faults = [*faults[:_LOST], lost, *faults[_LOST + 1 :]]
        self.faults = tuple(map(max, faults, self.faults or [0] * len(faults)))

    def warn_of_losses(self) -> None:
        for tool, count in self.lost.items():
            terminal.warn(f"{tool} lost {count:,} event(s), because a queue or a table was full.")
