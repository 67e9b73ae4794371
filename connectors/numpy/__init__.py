"""The source `numpy`: an allocate and a deallocate event for the memory of each array."""

import os
import threading
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from pyroctx.connectors.numpy.handler import WrappedHandler
from pyroctx.hooks import echo, when_imported

# Arrays keep their handler for good, so this state outlives each start and stop.
_lock = threading.RLock()
_handler: WrappedHandler | None = None
_waits_for_import = False
_sending = False


def _wrap_handler(numpy: ModuleType) -> None:
    global _handler
    with _lock:
        try:
            _handler = WrappedHandler(numpy)
        except Exception as error:  # the program's import of NumPy must not fail
            echo(f"pyroctx: NumPy's arrays are not tracked: {error!r}")
        else:
            _handler.send(_sending)


def _send(on: bool) -> None:
    global _sending, _waits_for_import
    with _lock:
        _sending = on
        if _handler:
            _handler.send(on)
        elif not _waits_for_import:
            _waits_for_import = True
            when_imported("numpy", _wrap_handler)


class NumpySource:
    """The memory of NumPy's arrays, on all threads. It does not import NumPy."""

    pyroctx_options: dict[str, Any] = {}

    def start(self, options: Mapping[str, Any]) -> None:
        _send(True)

    def stop(self) -> None:
        _send(False)


os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)
