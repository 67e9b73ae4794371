"""Sources of events. Each starts with the first tool that asks for it, and stops with the last."""

from __future__ import annotations

import _thread
import os

from pyroctx.hooks import _bus
from pyroctx.hooks.loading import compiler, selection
from pyroctx.hooks.loading.place import Place
from pyroctx.hooks.loading.tool import Tool, warn_if_unavailable
from pyroctx.hooks.plugin import ConfigError, Unavailable
from pyroctx.support.errors import cause_of

# Kokkos decides at its own start whether it has a tool, so this source runs for every tool.
_ALWAYS = ("kokkos",)

_running: dict[object, Source] = {}
_lock = _thread.RLock()


class Source(Tool):
    """Like a tool, it has options and may be native. It has `start` and `stop` instead of hooks."""

    role = "source"

    def __init__(self, selected: selection.Selected) -> None:
        super().__init__(selected)
        self._users = 0
        self._started = False
        # A session with other options may need another library, or the same one set up otherwise.
        self._key = self.name, self.native and (self.native.library, repr(self.native.settings))

    def _check(self, is_native: bool) -> None:
        if self.hooks.found or not (is_native or hasattr(self.plugin, "start")):
            raise ConfigError("a source has no hooks, but a method `start` or `pyroctx_native`.")

    def _call(self, method: str, *arguments: object) -> bool:
        """Call a method and return whether it succeeded. Unlike a hook, it may send events."""
        try:
            if function := getattr(self.plugin, method, None):
                function(*arguments)
        except Exception as error:
            refusal = method == "start" and isinstance(error, ConfigError | Unavailable)
            if refusal or not self.handle_error(error):
                raise
            return False
        return True

    def _start(self, place: Place) -> None:
        if self.native:
            self.load(place)
        if self.handle:
            _bus.attach((self.handle,), compiler.Order([self.hooks]).table())
        with warn_if_unavailable(self.name, place):
            self._started = self._call("start", self.options)

    def _stop(self) -> None:
        try:
            if self._started:
                self._call("stop")
        finally:
            handle, self.handle, self._started = self.handle, None, False
            if handle:
                _bus.detach((handle,))
                _bus.unload(handle)

    def acquire(self, place: Place) -> Source:
        """Start this source unless an equal one runs. Return the one to `release` later."""
        with _lock:
            source = _running.setdefault(self._key, self)
            source._users += 1
            try:
                if source._users == 1:
                    source._start(place)
            except BaseException:
                source.release()
                raise
            return source

    def release(self) -> None:
        """Stop the source if this was its last user. In any case, flush its buffered events."""
        with _lock:
            self._users -= 1
            if not self._users:
                del _running[self._key]
                self._stop()
            elif self.handle:
                _bus.flush(self.handle)


def names_in(given: object) -> list[str]:
    """The names in a plugin's attribute. It may be a string, as `("numpy")` is by mistake."""
    texts = given if isinstance(given, tuple | list | set | frozenset) else [given]
    return " ".join(map(str, texts)).replace(",", " ").replace(";", " ").lower().split()


def asked_by(plugin: object, always: bool = True) -> list[str]:
    return [*_ALWAYS * always, *names_in(getattr(plugin, "pyroctx_sources", ()))]


def select(name: str) -> selection.Selected:
    """Import an installed source. Raises ConfigError."""
    point = selection.find_installed("source", name)
    try:
        return selection.load_installed(point)
    except Exception as error:
        message = f"cannot load the source {name!r}: {cause_of(error)}"
        raise ConfigError(message) from error


def _after_fork() -> None:
    global _lock
    _lock = _thread.RLock()


os.register_at_fork(after_in_child=_after_fork)
