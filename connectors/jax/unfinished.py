"""Finds the regions that end while the work that they handed to JAX goes on.

We keep weak references to the outputs of each path's latest call, and a thread asks them now and
then whether they are ready. Only time that is certain counts: from a region's end to a look that
found its work unfinished. So the figure is a lower bound, and a region that waits gets none.
"""

import atexit
import os
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any

from pyroctx.connectors.jax import internals, regions

_PERIOD_S = 0.01
_LAST_LOOKS = 2
# Of the wall time, for seeing calls. A program that makes many small ones has only some seen.
_SHARE, _SAVED_NS = 0.005, 20_000_000
_MOST_FOR_A_CALL_NS = 500_000  # beyond that, it was a garbage collection or the scheduler
# The very latest output is held until it is ready, in case the program has dropped it.
_MOST_HELD_BYTES = 64 << 20


class UnfinishedWork:
    def __init__(self, warn: Callable[[str, Exception], None]) -> None:
        self._warn = warn
        self._latest: dict[int, list[weakref.ref[Any]]] = {}  # by path; empty once it is ready
        self._held: Any = None
        self._allowance_ns: float = _SAVED_NS
        self._looked_ns = time.monotonic_ns()
        self._stopped = self._failed = False
        self._needed = threading.Event()
        self._threads: dict[int, threading.Thread] = {}  # by process: a forked child needs its own
        self._fast_calls = internals.FastCalls(self.called)
        self._fast_calls.repair_thread()
        self._fast_calls.listen(True)
        # Before JAX's own handler, which on a GPU waits for the work and lets no look through.
        atexit.register(self.stop)

    def called(self, outputs: Any) -> None:
        """On the program's thread, after each call. What it raises, the program would get."""
        if self._failed or self._stopped:
            return
        began_ns = time.monotonic_ns()
        try:
            if (path := regions.work_started()) and (arrays := internals.arrays_among(outputs)):
                self._latest[path] = list(map(weakref.ref, arrays))
                self._held = arrays[-1] if arrays[-1].nbytes <= _MOST_HELD_BYTES else None
            self._allowance_ns -= min(time.monotonic_ns() - began_ns, _MOST_FOR_A_CALL_NS)
            if self._allowance_ns < 0:
                self._fast_calls.listen(False)
            if path or self._allowance_ns < 0:
                self._wake()
        except (AttributeError, TypeError, RuntimeError) as error:
            self._fail(error)

    def _wake(self) -> None:
        if os.getpid() not in self._threads:
            thread = threading.Thread(target=self._run, name="pyroctx-jax", daemon=True)
            if self._threads.setdefault(os.getpid(), thread) is thread:
                thread.start()
        if not self._needed.is_set():
            self._needed.set()

    def after_compiling(self) -> None:
        if not self._failed and not self._stopped:
            self._fast_calls.repair_thread()
            self._fast_calls.listen(self._allowance_ns > 0)

    def stop(self) -> None:
        atexit.unregister(self.stop)
        self._stopped = True
        self._fast_calls.listen(False)
        if (thread := self._threads.get(os.getpid())) and thread.is_alive():
            self._needed.set()
            thread.join()
            self._fast_calls.listen(False)
            self._held = None

    def _fail(self, error: Exception) -> None:
        self._failed, self._held = True, None
        self._fast_calls.listen(False)
        self._warn("asynchronous calls are not seen", error)

    def _run(self) -> None:
        regions.name_thread()
        try:
            while not self._stopped and not self._failed:
                self._needed.wait()
                time.sleep(_PERIOD_S * (not self._stopped))
                self._needed.clear()
                if self._look() or self._allowance_ns < 0 or self._stopped:
                    self._needed.set()
            # The tools may finish right after a region, too soon to tell whether its work is long.
            for _ in range(_LAST_LOOKS):
                if self._look():
                    time.sleep(_PERIOD_S)
            self._look()
        except Exception as error:
            self._fail(error)

    def _look(self) -> bool:
        """Returns whether any work is unfinished."""
        since_ns, self._looked_ns = self._looked_ns, time.monotonic_ns()
        unfinished = False
        for path, outputs in self._latest.copy().items():
            arrays = [array for each in outputs if (array := each()) is not None]
            if any(map(internals.is_unfinished, arrays)):
                regions.work_unfinished(path, since_ns, self._looked_ns)
                unfinished = True
            else:
                outputs.clear()
        if (held := self._held) is not None and not internals.is_unfinished(held):
            self._held = None if self._held is held else self._held
        earned_ns = (self._looked_ns - since_ns) * _SHARE
        self._allowance_ns = min(_SAVED_NS, self._allowance_ns + earned_ns)
        self._fast_calls.listen(self._allowance_ns > 0 and not self._stopped and not self._failed)
        return unfinished
