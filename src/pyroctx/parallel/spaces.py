"""Where chunks run: in the calling thread, on our thread pool, or on the program's executor.

The executor does the scheduling. This module submits chunks, and takes the results in order.
"""

import concurrent.futures
import contextvars
import functools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, wait
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Generic, TypeVar

from pyroctx.hooks import _bus
from pyroctx.support import terminal, variables

T = TypeVar("T")
Item = TypeVar("Item")

# The most futures that one kernel has at once, so that tiny chunks need no unbounded memory.
_WINDOW = 1024


class _ThisThread(threading.local):
    in_body = False  # of a kernel that has spread its chunks already


_this_thread = _ThisThread()
_running: dict[threading.Event, int] = {}  # what `fence` waits for, and its thread


@functools.cache
def _parse_thread_count(text: str) -> int | None:
    """The first of a list, which is OpenMP's count for the outermost level."""
    first = text.split(",")[0].strip()
    if first.isdecimal() and int(first):
        return int(first)
    terminal.warn(f"OMP_NUM_THREADS: ignored {text!r}: use a whole number from 1 up.")
    return None


def _cpu_count() -> int:
    """macOS and Windows cannot say which cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count() -> int:
    text = variables.get("OMP_NUM_THREADS")
    return (text and _parse_thread_count(text)) or _cpu_count()


@functools.lru_cache(maxsize=1)
def _pool(workers: int) -> Executor:
    """Naming the class imports its module, which fails once Python is exiting."""
    return concurrent.futures.ThreadPoolExecutor(workers, thread_name_prefix="pyroctx")


def _forked() -> None:
    """The pool's threads, and the kernels of other threads, stayed with the parent."""
    _pool.cache_clear()
    _running.clear()


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_forked)


def wait_for_others() -> None:
    """A body waits for nothing: its own kernel is among those that are running."""
    own = threading.get_ident()
    running = _running.copy()
    if not _this_thread.in_body and own not in running.values():
        for done in running:
            done.wait()


class _Task(Generic[Item, T]):
    """A function as a worker calls it: under the caller's path, with its context variables."""

    def __init__(self, function: Callable[[Item], T]) -> None:
        self.function: Callable[[Item], T] | None = function  # None once the rest is cancelled
        self._path = _bus.here()
        self._context = contextvars.copy_context()

    def __reduce__(self) -> tuple[Any, ...]:
        """Neither the path nor the context means anything in another process."""
        return _Task, (self.function,)

    def __call__(self, item: Item) -> list[T]:
        return self._context.copy().run(self.run, item, self._path)

    def run(self, item: Item, path: AbstractContextManager[None]) -> list[T]:
        """The one result, or none if the kernel has failed."""
        function, outer = self.function, _this_thread.in_body
        _this_thread.in_body = True
        try:
            with path:
                return [function(item)] if function else []
        except BaseException:
            self.function = None
            raise
        finally:
            _this_thread.in_body = outer


class Space:
    """The space of one kernel. While it is entered, a fence on another thread waits."""

    def __init__(self, given: object) -> None:
        self._executor = given if isinstance(given, Executor) else None
        name = given.strip().lower() if isinstance(given, str) else None
        if self._executor is None and name not in ("threads", "serial"):
            raise (TypeError if name is None else ValueError)(
                f"space must be 'threads', 'serial' or a concurrent.futures.Executor, not {given!r}"
            )
        # A worker that waits for its own pool could wait for ever.
        own_worker = threading.current_thread() in getattr(given, "_threads", ())
        if name == "serial" or own_worker or _this_thread.in_body:
            self._executor, self.threads = None, 1
        else:
            self.threads = thread_count()
        self._done = threading.Event() if self.spreads else None

    @property
    def spreads(self) -> bool:
        return self._executor is not None or self.threads > 1

    def __enter__(self) -> None:
        if self._done:
            _running[self._done] = threading.get_ident()

    def __exit__(self, *exception: object) -> None:
        if self._done:
            _running.pop(self._done, None)
            self._done.set()

    def each(self, function: Callable[[Item], object], items: Sequence[Item]) -> None:
        self.run(functools.partial(_without_result, function), items, _discard)

    def write(self, function: Callable[[Item], None], items: Sequence[Item]) -> None:
        """As `each`, for a function of ours whose writes would be lost in another process."""
        given = self._executor
        if given is None or isinstance(given, concurrent.futures.ThreadPoolExecutor):
            self.each(function, items)
        else:
            _run_here(function, items, _discard)

    def run(
        self,
        function: Callable[[Item], T],
        items: Sequence[Item],
        take: Callable[[T], None],
    ) -> None:
        """`take` gets each result in the calling thread, in the order of `items`."""
        if self._executor is None and min(self.threads, len(items)) <= 1:
            _run_here(function, items, take)
            return
        for start in range(0, len(items), _WINDOW):
            for result in self._spread(_Task(function), items[start : start + _WINDOW]):
                take(result)

    def _spread(self, task: _Task[Item, T], items: Sequence[Item]) -> list[T]:
        futures: list[Future[list[T]]] = []
        try:
            if self._executor is None:
                return _share_with_pool(self.threads - 1, task, items, futures)
            for item in items:
                futures.append(self._executor.submit(task, item))
            wait(futures, return_when="FIRST_EXCEPTION")
            for future in futures:
                if future.done() and (error := future.exception()) is not None:
                    raise error
            return [result for future in futures for result in future.result()]
        finally:
            # No body runs, or is kept alive by the pool, after the kernel has ended.
            task.function = None
            wait([future for future in futures if not future.cancel()])


def _discard(result: object) -> None:
    pass


def _without_result(function: Callable[[Item], object], item: Item) -> None:
    """A future would keep it alive, and another process would have to send it back."""
    function(item)


def _run_here(
    function: Callable[[Item], T], items: Sequence[Item], take: Callable[[T], None]
) -> None:
    for item in items:
        take(function(item))


def _share_with_pool(
    workers: int, task: _Task[Item, T], items: Sequence[Item], futures: list[Future[list[T]]]
) -> list[T]:
    """The caller takes back each chunk that no worker has begun, so a busy pool stops nothing."""
    try:
        for item in items:
            futures.append(_pool(workers).submit(task, item))
    except RuntimeError as error:
        if "shutdown" not in str(error):  # once Python is exiting, pools take no more work
            raise
    own = {}
    for index, item in enumerate(items):
        if index >= len(futures) or futures[index].cancel():
            own[index] = task.run(item, nullcontext())
    parts = [own[index] if index in own else futures[index].result() for index in range(len(items))]
    return [result for part in parts for result in part]
