"""Runs our clean-up last, however the process ends: by atexit, multiprocessing, exec or _exit."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

_LAST = -(10**9)  # as a priority among multiprocessing's finalizers

_calls: list[Callable[[], object]] = []
_started_in: int | None = None
_register, _exit = atexit.register, os._exit
is_exiting = False


def at_end(function: Callable[[], object]) -> None:
    """Call `function` after all the program's exit handlers. The last one added runs first."""
    global _started_in
    _calls.append(function)
    if _started_in is None:
        _started_in = os.getpid()
        _register(_AfterAllHandlers())
        _follow_multiprocessing()
        os.register_at_fork(after_in_child=_follow_multiprocessing)


def end() -> None:
    if _calls:
        try:
            _calls.pop()()
        finally:
            end()


class _HandlerLister:
    """Lists the exit handlers, which have no API: `atexit.unregister` compares it with each."""

    def __init__(self) -> None:
        self.seen: list[object] = []

    def __eq__(self, other: object) -> bool:
        self.seen.append(other)
        return False


class _AfterAllHandlers:
    """An exit handler that does its work in `__del__`, and so runs after all the others.

    Python releases the handlers once it has called them all, before it tears anything down.
    """

    def __init__(self) -> None:
        atexit.unregister(earlier := _HandlerLister())  # type: ignore[arg-type]
        # After `atexit.register(os._exit, 0)`, there is no later moment.
        self._can_wait = earlier.seen and not any(each is _exit for each in earlier.seen)

    def __call__(self) -> None:
        global is_exiting
        is_exiting = True
        if not self._can_wait:
            end()

    def __del__(self) -> None:
        # A handler that another handler registers is not called. And if the program is running,
        # it has only cleared the handlers, as a child of multiprocessing does.
        if is_exiting or not sys._getframe().f_back:
            end()


def _follow_multiprocessing() -> None:
    """multiprocessing's forked children skip atexit, but run its finalizers. So add one."""
    util = sys.modules.get("multiprocessing.util")

    def end_child() -> None:
        is_spawned = "--multiprocessing-fork" in sys.orig_argv and _started_in == os.getpid()
        if sys.modules["multiprocessing"].parent_process() and not is_spawned:
            end()

    if util:
        util.Finalize(None, end_child, exitpriority=_LAST)
        # A new child clears the finalizers, and then calls this.
        util.register_after_fork(end, lambda _: util.Finalize(None, end_child, exitpriority=_LAST))


class _Postponed:
    """Delays an exit handler until after those of `at_end`. `atexit.unregister` still finds it."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._function = function

    def __eq__(self, other: object) -> bool:
        return other == self._function

    def __call__(self, /, *arguments: object, **keywords: object) -> None:
        _calls.insert(0, functools.partial(self._function, *arguments, **keywords))


@contextlib.contextmanager
def starting_tools() -> Iterator[None]:
    """Delay the exit handlers that tools register here, so that they run after `finalize`."""
    register, is_starting = atexit.register, True  # a module may keep `postpone` for good

    def postpone(function: Any, /, *arguments: object, **keywords: object) -> Any:
        # multiprocessing's handler waits for the children, so it must run before the table.
        waits = is_starting and getattr(function, "__module__", "") != "multiprocessing.util"
        register(_Postponed(function) if waits else function, *arguments, **keywords)
        return function

    atexit.register = postpone
    try:
        if logging := sys.modules.get("logging"):  # a tool may log its results
            atexit.unregister(logging.shutdown)
            postpone(logging.shutdown)
        yield
    finally:
        atexit.register = register
        is_starting = False


class _Wrapped:
    """Replaces a function of `os`. Like a builtin, it can be pickled and never becomes a method."""

    def __init__(self, name: str, wrapper: Callable[..., object]) -> None:
        self._real, self._wrapper, self._pid = getattr(os, name), wrapper, os.getpid()
        functools.update_wrapper(self, self._real)
        self.__module__, self._name = "os", name

    def __call__(self, /, *arguments: object, **keywords: object) -> object:
        call = functools.partial(self._real, *arguments, **keywords)
        return self._wrapper(call) if os.getpid() == self._pid else call()

    def __reduce__(self) -> str:
        return self._name


def wrap(name: str, wrapper: Callable[[functools.partial[object]], object]) -> None:
    """Pass each call of `os.NAME` to `wrapper`, as a partial. Forked children are not affected."""
    wrapped = _Wrapped(name, wrapper)
    if getattr(os, name) in os.supports_fd:
        os.supports_fd.add(wrapped)
    setattr(os, name, wrapped)
