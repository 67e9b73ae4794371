"""What the source does while JAX is there and a tool listens."""

import contextlib
import threading
from collections.abc import Iterator

from pyroctx.connectors.jax import internals, regions
from pyroctx.connectors.jax.unfinished import UnfinishedWork
from pyroctx.hooks import echo
from pyroctx.instrument import Program


class _Thread(threading.local):
    compiling = False


class Watcher:
    def __init__(self) -> None:
        self._thread = _Thread()
        self._undo = undo = contextlib.ExitStack()
        self._work: UnfinishedWork | None = None
        self._warned = False
        with self._or_warn("compiling has no row"):
            internals.watch_stages(undo, self._stage)
        with self._or_warn("some tracing is not seen"):
            internals.watch_other_tracing(undo, self._stage)
        with self._or_warn("asynchronous calls are not seen"):
            self._work = UnfinishedWork(self._warn)
            undo.callback(self._work.stop)
            internals.watch_slow_calls(undo, self._work.called)

    def stop(self) -> None:
        self._undo.close()

    @contextlib.contextmanager
    def _stage(self, name: str) -> Iterator[None]:
        """A stage inside another, such as the tracing of an inner `jit`, is a part of that one."""
        if self._thread.compiling:
            yield
            return
        with Program.region("compile"), Program.region(name):
            try:
                self._thread.compiling = True
                regions.set_tracing(name == internals.TRACING)
                yield
            finally:
                self._thread.compiling = False
                regions.set_tracing(False)
                if self._work:
                    self._work.after_compiling()

    @contextlib.contextmanager
    def _or_warn(self, loss: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._warn(loss, error)

    def _warn(self, loss: str, error: Exception) -> None:
        if not self._warned:
            self._warned = True
            cause = f"{type(error).__name__}: {error}"
            echo(f"pyroctx: with JAX {internals.version()}, {loss}. The job goes on. ({cause})")
