"""The tools of the process: started at import, finished and reported at exit."""

from __future__ import annotations

import contextlib
import os
import shlex
import sys
import time
from collections.abc import Iterable

from pyroctx.hooks import _bus
from pyroctx.hooks.loading import selection
from pyroctx.hooks.loading.place import Place, Process
from pyroctx.hooks.loading.recorded import Recorded
from pyroctx.hooks.loading.toolset import Toolset, running
from pyroctx.runtime import exits, job
from pyroctx.support import terminal, variables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from functools import partial

EXIT_ROWS = 100
EXIT_FILES = 2000  # reading more would keep the job's nodes waiting

_toolset: Toolset | None = None
_pid: int | None = None  # in which the tools started; a forked child has another
_has_files = False
_has_forked: int | None = None  # the last process that did


def prepare(choices: Iterable[object], source: str, place: Place) -> Toolset:
    selected = selection.select(choices, source, place.base)
    return Toolset(selected, place, warns=place.prints_warnings and source == variables.TOOLS)


def start() -> None:
    """Start the tools that PYROCTX_TOOLS_LIBS names. A second call does nothing."""
    # A C program that embeds Python may have started them, and our events then go to those.
    if _toolset or (_bus.enabled() and not running()):
        return
    _start_tools()
    exits.at_end(finish)
    exits.wrap("execv", _exec)
    exits.wrap("execve", _exec)
    exits.wrap("_exit", _exit_at_once)
    os.register_at_fork(after_in_parent=_note_fork)


def _start_tools() -> None:
    global _toolset, _pid, _has_files
    place = job.join()
    with exits.starting_tools():
        toolset = prepare([os.environ.get(variables.TOOLS, "")], variables.TOOLS, place)
        toolset.start()
    _toolset, _pid = toolset, os.getpid()
    arrive(place)
    _has_files = bool(toolset.recorded().files)
    if _has_files:
        _warn_of_folder(place)


def arrive(place: Place) -> None:
    if place.local or place.launcher:
        # Now, since at exit there may be no descriptor left to import it.
        from pyroctx.runtime import gather

        if place.launcher and place.first:
            gather.arrive(place)


def _warn_of_folder(place: Place) -> None:
    while place.prints_warnings and place.warnings:
        terminal.warn(place.warnings.pop(0))


def _note_fork() -> None:
    global _has_forked
    _has_forked = os.getpid()


def finish() -> None:
    recorded = _toolset.finish() if _toolset else None
    if _toolset and recorded:
        place = _toolset.place
        prints = (place.first and _pid == os.getpid()) or _is_heir(place, recorded)
        conclude(place, recorded, prints)
        stay_interrupted()


def _is_orphan(place: Place) -> bool:
    """Whether the first process has ended, and we have been handed to one that is not the run's."""
    us = Process(os.getpid())
    # A daemon that has little to do can get here before its parent has had time to leave.
    is_young = exits.is_exiting and _pid != us.pid and us.age_ns() < 5e8
    for naps_left in reversed(range(25 if is_young else 1)):
        parent = Process(os.getppid())
        if parent.started_before(place.first_process):
            return Process.has_ended(place.first_process)
        if not naps_left or parent.state not in "RD":
            break
        time.sleep(0.002)
    return False


def _is_heir(place: Place, recorded: Recorded) -> bool:
    """A process that outlives the first has figures which no table has shown."""
    # A daemon may leave the work to children. A fork server forks too, but is no fork itself.
    has_forked = _has_forked == os.getpid() != _pid
    if not (recorded.files or has_forked) or not _is_orphan(place):
        return False
    from pyroctx.runtime import heirs

    if is_heir := (has_forked or heirs.has_rows(recorded)) and heirs.is_last_orphan(place):
        place.first = True
        arrive(place)
    return is_heir


def _exec(call: partial[object]) -> object:
    """No exit handler runs after `exec`, so the tools finish before it."""
    from pyroctx.runtime import heirs

    try:
        successor = heirs.Successor(*call.args, **call.keywords)
    except (TypeError, ValueError):  # the call itself will refuse them
        successor = heirs.Successor()
    if not _toolset or not successor.can_run() or not (recorded := _toolset.finish()):
        return call()
    try:
        place, hands_over = _toolset.place, successor.may_take_over()
        has_rows = heirs.has_rows(recorded)
        conclude(place, recorded, prints=place.first and has_rows and not hands_over)
        may_be_lost = hands_over and has_rows and not successor.is_sure_to_take_over()
        if may_be_lost and place.prints_warnings:
            terminal.warn(f"exec: if the next program prints no table, {_later(place.folder)}")
        return call()
    finally:  # it failed, and the program goes on
        _start_tools()


def _exit_at_once(call: partial[object]) -> object:
    """Whoever calls `os._exit` wants no clean-up, so we only say where the figures are.

    It may be a watchdog that has found the file system stuck, so no file is touched.
    """
    try:
        if exits.is_exiting:  # from an exit handler: the program is done
            exits.end()
        elif _toolset and _toolset in running():
            folder = _toolset.place.local or _toolset.place.folder
            if _toolset.place.prints_warnings and _has_files:
                terminal.warn(f"the program left by os._exit. {_later(folder)}")
    finally:
        call()
    return None


def stay_interrupted() -> None:
    """After an uncaught Ctrl-C, Python ends by SIGINT, unless source text has run since, as it does
    in many imports. It goes by how the last such text ended."""
    if getattr(sys, "last_type", None) is KeyboardInterrupt and not hasattr(sys, "ps1"):
        with contextlib.suppress(KeyboardInterrupt):
            exec("raise KeyboardInterrupt")


def conclude(place: Place, recorded: Recorded, prints: bool) -> None:
    """What is left to do once a process's tools have finished."""
    if prints:
        print_report(place, recorded)
    else:
        _collect(place, recorded)


def warn_of_faults(recorded: Recorded) -> None:
    if any(recorded.faults):
        from pyroctx.reports.notes import fault_notes

        for note in fault_notes(recorded.faults):
            terminal.warn(note)


def _collect(place: Place, recorded: Recorded) -> str:
    """Returns the folder in which this process's files now are."""
    if not place.local:
        return place.folder
    from pyroctx.runtime import gather

    try:
        gather.move_from_local(place, set(recorded.files) - recorded.images.keys())
    except OSError as error:
        terminal.warn(f"cannot copy to {place.folder}: {error}. The files stay in {place.local}.")
        return place.local
    return place.folder


def _later(folder: str) -> str:
    return f"`pyroctx report {shlex.quote(folder)}` prints the table."


def _is_last_rank(place: Place, folder: str) -> bool:
    from pyroctx.runtime import gather

    if gather.is_last_rank(place):
        return True
    if not place.ranks and gather.has_printed(place):
        if gather.is_first_to(place, "warn"):
            terminal.warn(
                f"rank {place.rank} started after the table was printed. {_later(folder)}"
            )
    elif place.rank == 0 and not gather.others_finish_within(place, seconds=2):
        if place.is_spare:  # which other hosts do not share
            return True
        terminal.warn(
            f"other ranks are missing or still running. The last one, or {_later(folder)}"
        )
    return False


def print_report(place: Place, recorded: Recorded) -> None:
    """For a rank's first process, once its tools have finished. The last rank prints."""
    folder = _collect(place, recorded)
    if not recorded.files and not os.path.isdir(folder):
        warn_of_faults(recorded)
        return
    _warn_of_folder(place)
    if place.launcher and not _is_last_rank(place, folder):
        return
    try:
        _print_table(folder, recorded)
    except Exception as error:  # such as no descriptor or memory left: the program itself is done
        terminal.warn(f"cannot print the table: {type(error).__name__}: {error}. {_later(folder)}")
    warn_of_children(place, recorded)


def warn_of_children(place: Place, recorded: Recorded) -> None:
    """Only this process's own record can be read from memory."""
    if recorded.images:
        process = Process(place.program or os.getpid())
        if process.has_waited_for_a_child or process.read(f"task/{process.pid}/children"):
            terminal.warn("what child processes could not write to the disk is missing.")


def _print_table(folder: str, recorded: Recorded) -> None:
    from pyroctx.reports import load
    from pyroctx.reports.read import runs
    from pyroctx.reports.render import table

    files = runs.files_of(folder, recorded.images)
    if len(files) > EXIT_FILES:
        terminal.warn(f"the run has {len(files):,} files. {_later(folder)}")
    elif files:
        report = load.from_files(folder, files, most=EXIT_ROWS)
        terminal.write(table.render(report, EXIT_ROWS, terminal.width(2, table.WIDTH)))
    else:
        warn_of_faults(recorded)
