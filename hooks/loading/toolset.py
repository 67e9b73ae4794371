"""Tools that start and finish together: those of the process, or those of one session."""

from __future__ import annotations

import contextlib
import os
import select  # noqa: F401  for `terminal`: at exit there may be no descriptor left to import it
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pyroctx.hooks import _bus
from pyroctx.hooks.loading import compiler
from pyroctx.hooks.loading.selection import Selected
from pyroctx.hooks.loading.tool import Tool
from pyroctx.hooks.plugin import Run, Unavailable
from pyroctx.runtime.job import Place
from pyroctx.support import terminal


@dataclass
class Recorded:
    """What the tools of this process hold for a reader."""

    files: list[str] = field(default_factory=list)
    images: dict[str, bytes] = field(default_factory=dict)  # files that are not whole on disk
    faults: tuple[int, ...] = ()  # in the order of `fault` in bus.h
    lost: dict[str, int] = field(default_factory=dict)  # by the tools with no file to say it in

    def add(self, tool: str, file: tuple[str, bytes | None] | None, faults: Sequence[int]) -> None:
        *repaired, lost = faults
        if file:
            path, image = file
            self.files.append(path)
            self.images |= {path: image} if image else {}
        elif lost:
            self.lost[tool], lost = lost, 0
        self.faults = tuple(map(max, [*repaired, lost], self.faults or [0] * len(faults)))

    def warn_of_losses(self) -> None:
        for tool, count in self.lost.items():
            terminal.warn(f"{tool} lost {count:,} event(s), because a queue or a table was full.")


class Toolset:
    def __init__(self, selected: Sequence[Selected], place: Place) -> None:
        """Validates every tool, so that nothing has started if one is wrong."""
        self.place = place
        self.run = Run(place.folder, place.rank)
        self.tools: list[Tool] = []
        self._attached = False
        for each in selected:
            with self._unless_unavailable(each.name):
                self.tools.append(Tool(each))

    @contextlib.contextmanager
    def _unless_unavailable(self, name: str) -> Iterator[None]:
        try:
            yield
        except Unavailable as error:
            if self.place.speaks:
                terminal.warn(f"{name} cannot run here, and the job goes on without it: {error}")

    def _in_order(self, hook: str) -> list[Tool]:
        listed = range(len(self.tools))
        order = compiler.Order([tool.hooks for tool in self.tools])
        return [self.tools[i] for i in order.of(hook, listed[:: -1 if hook == "finalize" else 1])]

    def _rows(self) -> tuple[_bus.Tool, ...]:
        return tuple(tool.row for tool in self.tools if tool.row)

    def start(self) -> None:
        started: list[Tool] = []
        try:
            for tool in self.tools:
                tool.load(self.place)
            for tool in self._in_order("initialize"):
                with self._unless_unavailable(tool.name):
                    tool.call("initialize", self.run)
                    started.append(tool)
        except BaseException:
            self._stop(self.tools, finalize=started[::-1])
            raise
        self._stop([tool for tool in self.tools if tool not in started], finalize=[])
        self.tools = [tool for tool in self.tools if tool in started]
        _bus.attach(self._rows(), compiler.Order([tool.hooks for tool in self.tools]).table())
        self._attached = True
        _running.append(self)

    def recorded(self) -> Recorded:
        recorded = Recorded()
        for tool in self.tools:
            if tool.row:
                recorded.add(tool.name, _bus.file_of(tool.row), _bus.faults(tool.row))
        return recorded

    def finish(self) -> Recorded | None:
        """None if the tools had finished before."""
        if not self._attached:
            return None
        self._attached = False
        _running.remove(self)
        recorded = self._stop(self.tools, finalize=self._in_order("finalize"))
        recorded.warn_of_losses()
        _bus.raise_held()
        return recorded

    def _stop(self, tools: Sequence[Tool], finalize: Sequence[Tool]) -> Recorded:
        rows = tuple(tool.row for tool in tools if tool.row)
        nobody_inside = not rows or _bus.detach(rows)
        try:
            for tool in finalize:
                tool.call("finalize", self.run)
            return self.recorded()
        finally:
            for tool in tools:
                if tool.row and nobody_inside:
                    _bus.unload(tool.row)
                tool.row = None

    def _forked(self) -> None:
        for tool in self._in_order("initialize"):
            with contextlib.suppress(Unavailable):
                tool.call("initialize", self.run)


_running: list[Toolset] = []


def running() -> list[Toolset]:
    return _running.copy()


def _after_fork() -> None:
    for toolset in running():
        toolset._forked()


os.register_at_fork(after_in_child=_after_fork)
