"""The tools of the process: started at import, finished and reported at exit."""

import atexit
import os
import sys
from collections.abc import Iterable

from pyroctx.hooks import job, options, selection, terminal, variables
from pyroctx.hooks.toolset import Recorded, Toolset

EXIT_ROWS = 100
_LAST = -(10**9)

_toolset: Toolset | None = None
_first_pid: int | None = None


def prepare(choices: Iterable[object], source: str, place: job.Place) -> Toolset:
    selected = selection.select(choices, source, place.base)
    if place.first and source == variables.TOOLS:
        options.warn_misspelt(selected)
    return Toolset(selected, place)


def start() -> None:
    """Start the tools that PYROCTX_TOOLS_LIBS names. A second call does nothing."""
    global _toolset, _first_pid
    if _toolset:
        return
    place = job.join()
    toolset = prepare([os.environ.get(variables.TOOLS, "")], variables.TOOLS, place)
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
    if _toolset and recorded and _first_pid == os.getpid():
        print_report(_toolset.place, recorded)


def warn_of_faults(recorded: Recorded) -> None:
    if any(recorded.faults):
        from pyroctx.reports.notes import fault_notes

        for note in fault_notes(recorded.faults):
            terminal.warn(note)


def print_report(place: job.Place, recorded: Recorded) -> None:
    if not recorded.files and not os.path.isdir(place.folder):
        warn_of_faults(recorded)
        return
    from pyroctx.reports import merge, runs, table

    files = runs.files_of(place.folder, recorded.images)
    if files:
        terminal.write(table.render(merge.merge(place.folder, files), most=EXIT_ROWS))
    else:
        warn_of_faults(recorded)
