"""The tools of the process: started at import, finished and reported at exit."""

import atexit
import contextlib
import os
import shlex
import sys
from collections.abc import Iterable

from pyroctx.hooks import _bus
from pyroctx.hooks.loading import selection
from pyroctx.hooks.loading.place import Place
from pyroctx.hooks.loading.recorded import Recorded
from pyroctx.hooks.loading.toolset import Toolset, running
from pyroctx.runtime import job
from pyroctx.support import terminal, variables

EXIT_ROWS = 100
EXIT_FILES = 2000  # reading more would keep the job's nodes waiting
_LAST = -(10**9)

_toolset: Toolset | None = None
_first_pid: int | None = None


def prepare(choices: Iterable[object], source: str, place: Place) -> Toolset:
    selected = selection.select(choices, source, place.base)
    return Toolset(selected, place, warns=place.prints_warnings and source == variables.TOOLS)


def start() -> None:
    """Start the tools that PYROCTX_TOOLS_LIBS names. A second call does nothing."""
    global _toolset, _first_pid
    # A C program that embeds Python may have started them, and our events then go to those.
    if _toolset or (_bus.enabled() and not running()):
        return
    place = job.join()
    toolset = prepare([os.environ.get(variables.TOOLS, "")], variables.TOOLS, place)
    if place.local or place.ranks or place.rank:
        # Now, since at exit there may be no descriptor left to import it.
        from pyroctx.runtime import gather  # noqa: F401
    toolset.start()
    _toolset = toolset
    _first_pid = os.getpid() if place.first else None
    atexit.register(_at_exit)
    _finish_without_atexit()
    os.register_at_fork(after_in_child=_finish_without_atexit)


def _finish_without_atexit() -> None:
    """Children of multiprocessing leave by os._exit, but run its finalizers first."""
    util = sys.modules.get("multiprocessing.util")
    if util and _toolset and _first_pid != os.getpid():
        util.Finalize(None, finish, exitpriority=_LAST)
        # A forked child clears the finalizers, and then calls this.
        util.register_after_fork(
            _toolset, lambda _: util.Finalize(None, finish, exitpriority=_LAST)
        )


def _at_exit() -> None:
    util = sys.modules.get("multiprocessing.util")
    if util and not util.is_exiting() and sys.modules["multiprocessing"].active_children():
        # Its own exit handler is still to come, and waits for the children.
        util.Finalize(None, finish, exitpriority=_LAST)
    else:
        finish()


def finish() -> None:
    recorded = _toolset.finish() if _toolset else None
    if _toolset and recorded:
        conclude(_toolset.place, recorded, prints=_first_pid == os.getpid())
        stay_interrupted()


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

    if place.ranks and gather.is_last_rank(place):
        return True
    if place.rank == 0 and not gather.others_finish_within(place, seconds=2):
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
    if (place.ranks or place.rank) and not _is_last_rank(place, folder):
        return
    try:
        _print_table(folder, recorded)
    except Exception as error:  # such as no descriptor or memory left: the program itself is done
        terminal.warn(f"cannot print the table: {type(error).__name__}: {error}. {_later(folder)}")


def _print_table(folder: str, recorded: Recorded) -> None:
    from pyroctx.reports import load
    from pyroctx.reports.read import runs
    from pyroctx.reports.render import table

    files = runs.files_of(folder, recorded.images)
    if len(files) > EXIT_FILES:
        terminal.warn(f"the run has {len(files):,} files. {_later(folder)}")
    elif files:
        terminal.write(table.render(load.from_files(folder, files, most=EXIT_ROWS), most=EXIT_ROWS))
    else:
        warn_of_faults(recorded)
