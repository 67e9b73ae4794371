"""The object that an instrumenter receives. docs/run.md describes it."""

import contextlib
import inspect
from collections.abc import Callable, Sequence
from types import FrameType, ModuleType

from pyroctx.hooks import _bus, imports
from pyroctx.instrument import probes
from pyroctx.instrument.phase import Phase
from pyroctx.integrations import torch_internals


class Program:
    """The running program. Every change made through it is undone when instrumenting stops."""

    def __init__(
        self, name: str, on_match: Callable[[str], None], entries: Sequence[str] = ()
    ) -> None:
        self.entries = tuple(entries)  # all patterns and instrumenters that were asked for
        self._name = name
        self._on_match = on_match
        self._undo = contextlib.ExitStack()
        self._stopped = False

    def when_imported(self, module: str, callback: Callable[[ModuleType], None]) -> None:
        """Call back with the module once the program has imported it, or now if it has."""

        def guarded(imported: ModuleType) -> None:
            if not self._stopped:
                self._guard(callback, imported)

        imports.when_imported(module, guarded)

    def watch(
        self,
        function: Callable[..., object],
        label: str | None = None,
        *,
        before: Callable[..., str | None] | None = None,
        after: Callable[..., None] | None = None,
    ) -> None:
        """Make a region of each call of the function, which stays the same object.

        `before` and `after` run around each call, and get as many of its positional arguments as
        they have parameters, which must be the same number. `before` may return the label.
        """
        counts = {len(inspect.signature(each).parameters) for each in (before, after) if each}
        if len(counts) > 1:
            raise TypeError("`before` and `after` must have the same number of parameters")
        probe = probes.on_function(probes.unwrapped(function))
        if not probe:
            raise TypeError(f"the calls of {function!r} cannot be watched")
        earlier = probe.get()
        self.at_stop(lambda: probe.set(*earlier))
        callbacks = [each for each in (before, after) if each]
        by_pattern = None if earlier[1] or earlier[2] else earlier[0]
        probe.set(by_pattern if label is None else label, before, after, max(counts, default=0))
        imports.when_imported("torch._dynamo", lambda _: torch_internals.never_compile(callbacks))

    def replace(self, owner: object, attribute: str, value: object) -> None:
        """Set an attribute that exists."""
        earlier = getattr(owner, attribute)
        self.at_stop(lambda: setattr(owner, attribute, earlier))
        setattr(owner, attribute, value)

    def at_stop(self, callback: Callable[[], object]) -> None:
        """Call back when instrumenting stops, while the tools still listen."""
        self._on_match(self._name)
        self._undo.callback(callback)

    @staticmethod
    def region(name: str, *, kernel: bool = False) -> contextlib.AbstractContextManager[None]:
        """A `with` block that is a region, or a `for` kernel.

        The program's own marks are unaffected: `range_push` returns the same levels, and
        `range_pop` cannot close this region.
        """
        return _bus.implicit_scope(name, kernel)

    @staticmethod
    def push(owner: object, name: str) -> None:
        """Open such a region without `with`. Keep `owner` alive until the pop."""
        _bus.implicit_push(owner, name)

    @staticmethod
    def pop(owner: object) -> None:
        """Close the innermost region that was pushed for this owner."""
        _bus.implicit_pop(owner)

    @staticmethod
    def phase(name: str) -> Phase:
        """A region of one thread whose `begin` and `end` need not nest with other regions."""
        return Phase(name)

    @staticmethod
    def first_argument(frame: FrameType) -> object:
        """A running function's first argument, or None. Unlike `frame.f_locals`, this keeps no
        variable alive."""
        return _bus.first_argument(frame)

    def _guard(self, function: Callable[..., object], *arguments: object) -> None:
        try:
            function(*arguments)
        except Exception as error:
            probes.report(error, f"instrumenter {self._name!r} raised, and the job goes on")

    def _stop(self) -> None:
        self._stopped = True
        self._guard(self._undo.close)
