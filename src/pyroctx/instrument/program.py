"""What an instrumenter works with."""

import contextlib
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

from pyroctx.instrument import probes
from pyroctx.support import imports


class Program:
    """The running program. All that is done through this is undone when instrumenting stops."""

    def __init__(self, name: str, on_match: Callable[[str], None]) -> None:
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
        probe.set(label, before, after, max(counts, default=0))
        imports.when_imported("torch._dynamo", lambda dynamo: _never_compile(dynamo, callbacks))

    def replace(self, owner: object, attribute: str, value: object) -> None:
        """Set an attribute that exists."""
        earlier = getattr(owner, attribute)
        self.at_stop(lambda: setattr(owner, attribute, earlier))
        setattr(owner, attribute, value)

    def at_stop(self, callback: Callable[[], object]) -> None:
        """Call back when instrumenting stops, while the tools still listen."""
        self._on_match(self._name)
        self._undo.callback(callback)

    def _guard(self, function: Callable[..., object], *arguments: object) -> None:
        try:
            function(*arguments)
        except Exception as error:
            probes.report(error, f"instrumenter {self._name!r} raised, and the job goes on")

    def _stop(self) -> None:
        self._stopped = True
        self._guard(self._undo.close)


def _never_compile(dynamo: Any, callbacks: list[Any]) -> None:
    """Where torch.compile leaves a watched function to Python, it would compile the callbacks."""
    for callback in callbacks:
        if code := getattr(callback, "__code__", None):
            dynamo.eval_frame.skip_code(code)
