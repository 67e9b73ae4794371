"""Following generators, tasks and greenlets while tools are on, and PYROCTX_INHERIT.

The extension does nearly all of it. This module patches ThreadPoolExecutor and gevent, which do not
pass a context on to the work that they start.
"""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any

from pyroctx.hooks import _bus, imports
from pyroctx.support import variables

_inheriting = False


def tools_started() -> None:
    """Call after tools are attached. Raises ConfigError for a bad PYROCTX_INHERIT."""
    global _inheriting
    _inheriting = _bus.follow_tasks(variables.switch(variables.INHERIT))
    if _inheriting:
        _patch_libraries()
        imports.when_imported("greenlet", lambda _: _bus.trace_greenlets())


def tools_finished() -> None:
    """Call after tools are detached."""
    global _inheriting
    _inheriting = _bus.follow_tasks(None)


@functools.cache
def _patch_libraries() -> None:
    imports.when_imported("concurrent.futures.thread", _patch_executor)
    imports.when_imported("gevent", _patch_gevent)


def _run_at(
    place: AbstractContextManager[None], function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    with place:
        return function(*args, **kwargs)


def _patch_executor(module: ModuleType) -> None:
    original = module.ThreadPoolExecutor.submit

    @functools.wraps(original)
    def submit(self: object, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        # Python 3.14's subclass sends its work to other interpreters, which have no regions.
        if _inheriting and all(c.__name__ != "InterpreterPoolExecutor" for c in type(self).__mro__):
            function = functools.partial(_run_at, _bus.here(), function)
        return original(self, function, *args, **kwargs)

    module.ThreadPoolExecutor.submit = submit


def _patch_gevent(module: ModuleType) -> None:
    def on_start(greenlet: object) -> None:
        if _inheriting:
            _bus.hand_down(greenlet)

    module.Greenlet.add_spawn_callback(on_start)
