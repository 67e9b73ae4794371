"""Switching instrumentation on and off."""

import contextlib
import hashlib
import os
from collections.abc import Callable, Iterable, Sequence

from pyroctx.hooks import ConfigError
from pyroctx.instrument import patterns
from pyroctx.instrument.functions import Functions
from pyroctx.instrument.program import Program
from pyroctx.support import terminal, variables
from pyroctx.support.errors import cause_of

_Listen = Callable[[str], contextlib.AbstractContextManager[object]]


def _load(name: str) -> Callable[[Program], None]:
    try:
        instrument: Callable[[Program], None] = patterns.instrumenters()[name].load()
    except Exception as error:
        raise ConfigError(f"cannot load the instrumenter {name!r}: {cause_of(error)}") from error
    return instrument


def match_folder(folder: str, entry: str) -> str:
    """It exists once any process that shares `folder` has matched the entry."""
    return os.path.join(folder, hashlib.sha256(entry.encode()).hexdigest()[:16])


class Instrumentation:
    """`entries` come from patterns.parse. `on_match` is called at each one's first match."""

    def __init__(
        self, entries: Sequence[str], on_match: Callable[[str], None] = lambda entry: None
    ) -> None:
        known = patterns.instrumenters()
        self.unmatched = list(entries)
        self._on_match = on_match
        self._programs = {
            Program(e, self._matched, entries): _load(e) for e in entries if e in known
        }
        self._listening = contextlib.ExitStack()
        globs = [patterns.Pattern(entry) for entry in entries if entry not in known]
        self._functions = Functions(globs, self._matched) if globs else None

    def _matched(self, entry: str) -> None:
        if entry in self.unmatched:
            self.unmatched = [each for each in self.unmatched if each != entry]
            self._on_match(entry)

    def listen(self, folder: str) -> contextlib.ExitStack:
        """Start the parts of instrumenters for native code. Closing the result stops them."""
        for program, instrument in self._programs.items():
            if listen := getattr(instrument, "pyroctx_listen", None):
                program._guard(self._listen, program, listen, match_folder(folder, program._name))
        return self._listening

    def _listen(self, program: Program, listen: _Listen, matched: str) -> None:
        def stop() -> None:
            program._guard(context.__exit__, None, None, None)
            if os.path.exists(matched):
                self._matched(program._name)

        context = listen(matched)
        context.__enter__()
        self._listening.callback(stop)

    def start(self, folder: str | None = None) -> None:
        """`folder` is for `match_folder`, and need not exist. By default it is a temporary one."""
        if not folder:
            import tempfile

            scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
            folder = self._listening.enter_context(scratch)
        self.listen(folder)
        for program, instrument in self._programs.items():
            program._guard(instrument, program)
        if self._functions:
            self._functions.start()

    def stop(self) -> None:
        if self._functions:
            self._functions.stop()
        for program in reversed(self._programs):
            program._stop()
        self._listening.close()


def warn_unmatched(entries: Iterable[str]) -> None:
    for entry in entries:
        known = patterns.instrumenters()
        if entry in known and hasattr(_load(entry), "pyroctx_listen"):
            terminal.warn(f"{entry!r} matched nothing: the program made no such marks.")
        elif entry in known:
            terminal.warn(f"{entry!r} matched nothing: the program did not import its framework.")
        elif entry != patterns.SCRIPT:
            hint = variables.suggestion(entry, known, cutoff=0.75)
            terminal.warn(
                f"the pattern {entry!r} matched nothing in the modules that were imported.{hint}"
            )
