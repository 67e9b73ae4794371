"""Stops the bus's heartbeat thread during the calls that need a single-threaded process.

From 3.12 on, `os.fork` warns of a second thread, and `os.unshare` and `os.setns` can fail.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable

from pyroctx.hooks import _bus
from pyroctx.support import variables


def wanted() -> bool:
    """Whether PYROCTX_HEARTBEAT allows the thread. Raises ConfigError."""
    return variables.switch(variables.HEARTBEAT) is not False


def _without_heartbeat(function: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(function)
    def call(*arguments: object, **keywords: object) -> None:
        _bus.hold_heartbeat()
        try:
            function(*arguments, **keywords)
        finally:
            _bus.release_heartbeat()

    return call


@functools.cache
def pause_around_os_calls() -> None:
    if sys.version_info >= (3, 12):
        os.register_at_fork(
            before=_bus.heartbeat_before_fork, after_in_parent=_bus.heartbeat_after_fork
        )
    for name in {"unshare", "setns"}.intersection(dir(os)):
        setattr(os, name, _without_heartbeat(getattr(os, name)))
