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
from pyroctx.support.errors import cause_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from functools import partial

EXIT_ROWS = 100
EXIT_FILES = 2000  # reading more would keep the job's nodes waiting

_toolset: Toolset | None = None
_pid: int | None = None  # in which the tools started; a forked child has another
_has_files = False
_has_forked: int | None = None  # the id of the last process that forked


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
    register_rank(place)
    _has_files = bool(toolset.recorded().files)
    if _has_files:
        _warn_of_folder(place)


def register_rank(place: Place) -> None:
    if place.local or place.launcher:
        # Now, since at exit there may be no descriptor left to import it.
        from pyroctx.runtime import gather

        if place.launcher and place.first:
            gather.register_rank(place)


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
        prints = (place.first and _pid == os.getpid()) or _prints_as_orphan(place, recorded)
        collect_and_print(place, recorded, prints)
        keep_sigint_status()


def _is_orphan(place: Place) -> bool:
    """Whether the run's first process has ended, and a process outside the run has adopted us."""
    us = Process(os.getpid())
    # A daemon that has little to do can get here before its parent has had time to leave.
    is_young = exits.is_exiting and _pid != us.pid and us.age_ns() < 5e8
    for tries_left in reversed(range(25 if is_young else 1)):
        parent = Process(os.getppid())
        if parent.started_before(place.first_process):
            return Process.has_ended(place.first_process)
        if not tries_left or parent.state not in "RD":
            break
        time.sleep(0.002)
    return False


def _prints_as_orphan(place: Place, recorded: Recorded) -> bool:
    """Whether to print the table here, because we outlived the process that would print it."""
    # A daemon may leave all its work to children. A fork server also forks, but was not forked.
    has_forked = _has_forked == os.getpid() != _pid
    if not (recorded.files or has_forked) or not _is_orphan(place):
        return False
    from pyroctx.runtime import handover

    if prints := (has_forked or handover.has_rows(recorded)) and handover.is_last_orphan(place):
        place.first = True
        register_rank(place)
    return prints


def _exec(call: partial[object]) -> object:
    """No exit handler runs after `exec`, so the tools finish before it."""
    from pyroctx.runtime import handover

    try:
        target = handover.ExecTarget(*call.args, **call.keywords)
    except (TypeError, ValueError):  # the call itself will refuse them
        target = handover.ExecTarget()
    if not _toolset or not target.can_run() or not (recorded := _toolset.finish()):
        return call()
    try:
        place, hands_over = _toolset.place, target.may_take_over()
        has_rows = handover.has_rows(recorded)
        collect_and_print(place, recorded, prints=place.first and has_rows and not hands_over)
        may_be_lost = hands_over and has_rows and not target.is_sure_to_take_over()
        if may_be_lost and place.prints_warnings:
            terminal.warn(
                f"exec: if the next program prints no table, {_report_hint(place.folder)}"
            )
        return call()
    finally:  # it failed, and the program goes on
        _start_tools()


def _exit_at_once(call: partial[object]) -> object:
    """Handle `os._exit`. Its caller wants no clean-up, so only say where the figures are.

    The caller may be a watchdog that has found the file system stuck, so no file is touched.
    """
    try:
        if exits.is_exiting:  # from an exit handler: the program is done
            exits.end()
        elif _toolset and _toolset in running():
            folder = _toolset.place.local or _toolset.place.folder
            if _toolset.place.prints_warnings and _has_files:
                terminal.warn(f"the program left by os._exit. {_report_hint(folder)}")
    finally:
        call()
    return None


def keep_sigint_status() -> None:
    """Make Python still die of SIGINT after an uncaught Ctrl-C.

    Python does so only if the last source text that it ran ended in KeyboardInterrupt. Many imports
    run source text, so our own work at exit would otherwise change the exit status.
    """
    if getattr(sys, "last_type", None) is KeyboardInterrupt and not hasattr(sys, "ps1"):
        with contextlib.suppress(KeyboardInterrupt):
            exec("raise KeyboardInterrupt")


def collect_and_print(place: Place, recorded: Recorded, prints: bool) -> None:
    """Once the tools have finished, move their files to the run, and perhaps print the table."""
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
    """Move this process's files out of PYROCTX_LOCAL_DIR. Return the folder that has them."""
    if not place.local:
        return place.folder
    from pyroctx.runtime import gather

    try:
        gather.move_from_local(place, set(recorded.files) - recorded.images.keys())
    except OSError as error:
        terminal.warn(f"cannot copy to {place.folder}: {error}. The files stay in {place.local}.")
        return place.local
    return place.folder


def _report_hint(folder: str) -> str:
    return f"`pyroctx report {shlex.quote(folder)}` prints the table."


def _is_last_rank(place: Place, folder: str) -> bool:
    from pyroctx.runtime import gather

    if gather.is_last_rank(place):
        return True
    if not place.ranks and gather.has_printed(place):
        if gather.claim_task(place, "warn"):
            terminal.warn(
                f"rank {place.rank} started after the table was printed. {_report_hint(folder)}"
            )
    elif place.rank == 0 and not gather.others_finish_within(place, seconds=2):
        if place.uses_fallback_folder:  # other hosts do not share it
            return True
        terminal.warn(
            f"other ranks are missing or still running. The last one, or {_report_hint(folder)}"
        )
    return False


def print_report(place: Place, recorded: Recorded) -> None:
    """Called by each rank's first process after its tools finish. Only the last rank prints."""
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
        terminal.warn(f"cannot print the table: {cause_of(error)}. {_report_hint(folder)}")
    warn_of_children(place, recorded)


def warn_of_children(place: Place, recorded: Recorded) -> None:
    """Warn if the disk failed: we have our own records in memory, but not our children's."""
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
        terminal.warn(f"the run has {len(files):,} files. {_report_hint(folder)}")
    elif files:
        report = load.from_files(folder, files, most=EXIT_ROWS)
        terminal.write(table.render(report, EXIT_ROWS, terminal.width(2, table.WIDTH)))
    else:
        warn_of_faults(recorded)
