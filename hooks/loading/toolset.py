"""Tools that start and finish together: those of the process, or those of one session."""

from __future__ import annotations

import contextlib
import os
import select  # noqa: F401  for `terminal`: at exit there may be no descriptor left to import it
from collections.abc import Sequence

from pyroctx.hooks import _bus, tasks
from pyroctx.hooks.loading import companions, compiler, options, selection, sources
from pyroctx.hooks.loading.place import Place
from pyroctx.hooks.loading.recorded import Recorded
from pyroctx.hooks.loading.selection import Selected
from pyroctx.hooks.loading.tool import Tool, warn_if_unavailable
from pyroctx.hooks.plugin import ConfigError, Run, Unavailable
from pyroctx.support import terminal
from pyroctx.support.errors import cause_of


def _handles(tools: Sequence[Tool]) -> tuple[_bus.Tool, ...]:
    return tuple(tool.handle for tool in tools if tool.handle)


class Toolset:
    def __init__(self, selected: Sequence[Selected], place: Place, warns: bool = False) -> None:
        """Validates every tool and source, so that nothing has started if one is wrong.

        `warns` says to warn of misspelt variables too.
        """
        self.place = place
        self.run = Run(place.folder, place.rank)
        self.tools: list[Tool] = []
        self._sources: dict[str, sources.Source] = {}
        self._acquired: list[sources.Source] = []
        self._attached = False
        found = self._import_sources(selected)
        if warns:
            options.warn_misspelt([*selected, *found.values()])
        for each in selected:
            with warn_if_unavailable(each.name, place):
                tool = Tool(each)
                for name in sources.asked_by(each.plugin):
                    if name not in self._sources:
                        self._sources[name] = sources.Source(found[name])
                self._add(tool)

    @staticmethod
    def _import_sources(selected: Sequence[Selected]) -> dict[str, Selected]:
        """Also checks that the tools' companions are installed, but imports none of those."""
        found = {}
        for each in selected:
            try:
                for name in sources.asked_by(each.plugin):
                    if name not in found:
                        found[name] = sources.select(name)
                for module in companions.asked_by([each.plugin]):
                    selection.find_installed("companion", module)
            except ConfigError as error:
                raise ConfigError(f"tool {each.name!r}: {error}") from error.__cause__
        return found

    def _add(self, tool: Tool) -> None:
        """Add the tool under a unique file name, by which reports tell it from the others."""
        number = 1
        while any(tool.file_name == other.file_name for other in self.tools):
            number += 1
            tool.file_name = f"{tool.name}_{number}"
        self.tools.append(tool)

    def _in_order(self, hook: str) -> list[Tool]:
        listed = range(len(self.tools))
        order = compiler.Order([tool.hooks for tool in self.tools])
        return [self.tools[i] for i in order.of(hook, listed[:: -1 if hook == "finalize" else 1])]

    def wanted_sources(self) -> list[sources.Source]:
        """The sources that the tools ask for, without repeats."""
        names = (name for tool in self.tools for name in sources.asked_by(tool.plugin))
        return [self._sources[name] for name in dict.fromkeys(names)]

    def start(self) -> None:
        started: list[Tool] = []
        try:
            for tool in self.tools:
                tool.load(self.place)
            for tool in self._in_order("initialize"):
                with warn_if_unavailable(tool.name, self.place):
                    tool.call("initialize", self.run)
                    started.append(tool)
        except BaseException:
            self._stop(self.tools, finalize=started[::-1])
            raise
        self._stop([tool for tool in self.tools if tool not in started], finalize=[])
        self.tools = [tool for tool in self.tools if tool in started]
        order = compiler.Order([tool.hooks for tool in self.tools if tool.handle])
        _bus.attach(_handles(self.tools), order.table())
        self._attached = True
        _running.append(self)
        try:
            tasks.tools_started()
            _bus.tools_changed()
            for source in self.wanted_sources():
                self._acquired.append(source.acquire(self.place))
        except BaseException:
            self.finish()
            raise
        if not self.place.program:  # a C program's helper imports nothing for it
            for module in companions.asked_by([tool.plugin for tool in self.tools]):
                companions.wait_for(module, self._start_companion)

    def _start_companion(self, module: str) -> None:
        """This runs inside the program's import, which must not fail because of it."""
        try:
            tool = Tool(companions.select(module))
            tool.filter = {}  # it adds to the others' figures, and has none to filter
            self._add(tool)
            tool.load(self.place)
            tool.call("initialize", self.run)
            _bus.attach(_handles([tool]), compiler.Order([tool.hooks]).table())
            for name in sources.asked_by(tool.plugin, always=False):
                self._acquired.append(sources.Source(sources.select(name)).acquire(self.place))
        except Exception as error:
            cause = cause_of(error)
            terminal.warn(f"the companion for {module} cannot start, and the job goes on: {cause}")

    def recorded(self, into: Recorded | None = None) -> Recorded:
        recorded = into or Recorded()
        for tool in self.tools:
            if tool.handle:
                recorded.add(tool.name, _bus.file_of(tool.handle), _bus.faults(tool.handle))
        return recorded

    def finish(self, into: Recorded | None = None) -> Recorded | None:
        """Stop the tools and return their files, added to `into`. None if already stopped."""
        if not self._attached:
            return None
        self._attached = False
        _running.remove(self)
        companions.withdraw(self._start_companion)
        try:
            with contextlib.ExitStack() as releases:  # each runs, even if another raises
                for source in self._acquired:
                    releases.callback(source.release)
        finally:
            recorded = self._stop(self.tools, self._in_order("finalize"), into)
        recorded.warn_of_losses()
        _bus.raise_held()
        return recorded

    def _stop(
        self, tools: Sequence[Tool], finalize: Sequence[Tool], into: Recorded | None = None
    ) -> Recorded:
        handles = _handles(tools)
        if handles:
            _bus.detach(handles)
        try:
            if handles:
                _bus.tools_changed()
                tasks.tools_finished()
            for tool in finalize:
                tool.call("finalize", self.run)
            return self.recorded(into)
        finally:
            for tool in tools:
                if tool.handle:
                    _bus.unload(tool.handle)
                tool.handle = None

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
