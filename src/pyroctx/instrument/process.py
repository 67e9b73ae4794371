"""PYROCTX_INSTRUMENT: instrumentation for the life of a process, and for all of a run's."""

import contextlib
import os
import shutil
from collections.abc import Iterable

from pyroctx.hooks.loading import toolset
from pyroctx.hooks.loading.place import Place
from pyroctx.instrument import patterns, switch
from pyroctx.runtime import exits, job
from pyroctx.runtime import process as runtime
from pyroctx.support import variables

# In the run's folder until the end. Other processes tell the first which entries they have matched.
_MATCHED = ".matched"


def matches(place: Place) -> str:
    return os.path.join(place.folder, _MATCHED)


def _mark(place: Place, entry: str) -> str:
    return switch.match_folder(matches(place), entry)


def warn_unmatched(place: Place, entries: Iterable[str]) -> None:
    """Of those that no other process has matched either."""
    if place.prints_warnings:
        switch.warn_unmatched(each for each in entries if not os.path.exists(_mark(place, each)))
        shutil.rmtree(matches(place), ignore_errors=True)
        with contextlib.suppress(OSError):
            os.rmdir(place.folder)  # if it held nothing else


def start() -> None:
    """Starts the tools too."""
    pid = os.getpid()

    def on_match(entry: str) -> None:
        if (
            place
            and entry != patterns.SCRIPT
            and not (place.prints_warnings and pid == os.getpid())
        ):
            with contextlib.suppress(OSError):
                os.makedirs(_mark(place, entry), exist_ok=True)

    def after_the_table() -> None:
        if place and pid == os.getpid():
            warn_unmatched(place, instrumentation.unmatched)
            runtime.keep_sigint_status()

    entries = patterns.parse([variables.get(variables.INSTRUMENT)], variables.INSTRUMENT)
    instrumentation = switch.Instrumentation(entries, on_match)
    place: Place | None = None
    exits.at_end(after_the_table)
    runtime.start()
    # None runs if a C program that embeds Python has started the tools.
    place = toolset.running()[-1].place if toolset.running() else job.join()
    instrumentation.start(matches(place))
    exits.at_end(instrumentation.stop)
