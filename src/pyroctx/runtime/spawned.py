"""Starts a session's tools in spawned child processes. Forked children inherit them instead."""

from __future__ import annotations

import json
import os
import sys

from pyroctx.hooks import ConfigError, _bus, when_imported
from pyroctx.hooks.loading.place import Place, Process
from pyroctx.hooks.loading.recorded import Recorded
from pyroctx.hooks.loading.toolset import Toolset
from pyroctx.reports.read import files, runs
from pyroctx.runtime import exits, process
from pyroctx.support import terminal, variables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

# For each running session's folder: its tools, the base of their relative paths, and its process.
_sessions: dict[str, tuple[list[str], str, str]] = {}
_spawns = 0


def _publish() -> None:
    if _sessions:
        os.environ[variables.SESSIONS] = json.dumps(_sessions)
    else:
        os.environ.pop(variables.SESSIONS, None)


class _Carrier:
    """Takes the sessions to a child, inside its pickled multiprocessing.Process.

    A variable is not enough: a fork server's children get the variables that the server began with.
    """

    @staticmethod
    def install(module: Any) -> None:
        getattr(module.current_process(), "_config", {})["pyroctx"] = _Carrier()

    def __reduce__(self) -> tuple[object, ...]:
        global _spawns
        _spawns += 1
        spawn = sys.modules.get("multiprocessing.spawn")
        # Another Python may have no pyroctx to unpickle this with.
        is_ours = not spawn or os.fsdecode(spawn.get_executable()) == sys.executable
        return (_join, (dict(_sessions),)) if _sessions and is_ours else (bool, ())


when_imported("multiprocessing.process", _Carrier.install)


def _join(sessions: dict[str, tuple[list[str], str, str]]) -> _Carrier:
    for folder, (entries, base, owner) in sessions.items():
        # On another host, or after its process, there is nobody to read what we would record.
        if folder in _sessions or not Process.named(owner) or Process.has_ended(owner):
            continue
        _sessions[folder] = entries, base, owner
        place = Place(folder, base, first=False)
        place.is_session = True
        try:
            with exits.starting_tools():
                toolset = process.prepare(entries, "session", place)
                toolset.start()
            exits.at_end(toolset.finish)
        except ConfigError as error:
            terminal.warn(f"the session does not record its child process {os.getpid()}: {error}")
    _publish()
    return _Carrier()


def join_inherited() -> None:
    """A fork server outlives the session, so it stays out, and its children get the carrier."""
    if "multiprocessing.forkserver import" not in "".join(sys.orig_argv[-1:]):
        _join(json.loads(os.environ[variables.SESSIONS]))


def _entry_for_children(choice: object) -> str | None:
    """The entry that loads this tool in a child. None if the child's results would be lost."""
    if isinstance(choice, str | os.PathLike):
        return os.fspath(choice)
    records = hasattr(choice, "pyroctx_columns") or hasattr(choice, "pyroctx_native")
    if isinstance(choice, type) and records and choice.__module__ != "__main__":
        entry = f"{choice.__module__}:{choice.__name__}"
        found = getattr(sys.modules.get(choice.__module__), choice.__name__, None)
        return entry if found is choice else None
    return None


def _activity(pid: int) -> list[str]:
    """Its counts of context switches, which change whenever the process has run."""
    status = Process(pid).read("status").splitlines()
    return [line for line in status if "ctxt_switches" in line]


class SharedSession:
    """Lets children join a session, from now until `close`."""

    def __init__(self, choices: Iterable[object], toolset: Toolset) -> None:
        self._toolset, self._spawns = toolset, _spawns
        entries = [(each, _entry_for_children(each)) for each in choices]
        kept = (each for each, entry in entries if entry is None)
        self._only_here = [getattr(each, "__name__", type(each).__name__) for each in kept]
        multiprocessing = sys.modules.get("multiprocessing")
        workers = multiprocessing.active_children() if multiprocessing else []
        self._earlier = {worker.pid: _activity(worker.pid) for worker in workers}
        if shared := [entry for _, entry in entries if entry]:
            _sessions[toolset.place.folder] = shared, toolset.place.base, str(Process(os.getpid()))
        if module := sys.modules.get("multiprocessing.process"):
            _Carrier.install(module)  # a child has another current process than at its import
        _publish()

    def close(self) -> None:
        """Call this before the tools finish, so that their files can note what they missed."""
        _sessions.pop(self._toolset.place.folder, None)
        _publish()
        if busy := sum(_activity(pid) != before for pid, before in self._earlier.items()):
            self._warn_and_note(
                f"the session did not record {busy:,} worker process(es) that ran during it, since"
                " they were started before it. Make the pool inside the session."
            )
        if self._only_here and _spawns != self._spawns:
            self._warn_and_note(
                f"{', '.join(self._only_here)} did not run in spawned child processes. Only a tool"
                " given by name, or an importable class with columns, is started there."
            )

    def _warn_and_note(self, note: str) -> None:
        terminal.warn(note)
        for tool in self._toolset.tools:
            if tool.handle:
                _bus.note(tool.handle, note)


def files_at_end(folder: str, recorded: Recorded) -> runs.Files:
    """The session's files, with a copy of each that a child is still writing to."""
    found = runs.files_of(folder, recorded.images)
    for path in found.keys() - recorded.files:
        try:
            file = files.open_file(path)
        except files.BadFile:
            continue  # the report will say so
        if file.state == "running":
            found[path] = bytes(file.data)
    return found
