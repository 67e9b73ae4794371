"""What the sources that wrap a library's allocator share."""

import os
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Protocol

from pyroctx.hooks import when_imported


class Wrapped(Protocol):
    def send(self, on: bool) -> None: ...


class Switch:
    """Turns an allocator's events on and off, and wraps it once the program has imported it.

    Blocks may be freed at any time, so the allocator stays wrapped for the life of the process.
    `wrap` returns None if it cannot, and must not raise: that would fail the program's import.
    """

    def __init__(self, module: str, wrap: Callable[[ModuleType], Wrapped | None]) -> None:
        self._module, self._wrap = module, wrap
        self._wrapped: Wrapped | None = None
        self._asked = self._sending = False
        self._lock = lock = threading.RLock()
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )

    def send(self, on: bool) -> None:
        with self._lock:
            self._sending = on
            if self._wrapped:
                self._wrapped.send(on)
            elif not self._asked:
                self._asked = True
                when_imported(self._module, self._imported)

    def _imported(self, module: ModuleType) -> None:
        with self._lock:
            self._wrapped = self._wrap(module)
            self.send(self._sending)
