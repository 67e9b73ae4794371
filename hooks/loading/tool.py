"""One chosen tool: its validated hooks and options, its row on the bus, and its failure."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import traceback
from collections.abc import Iterator

from pyroctx.hooks import _bus
from pyroctx.hooks.loading import compiler, filters, options
from pyroctx.hooks.loading.selection import Selected
from pyroctx.hooks.plugin import ConfigError, Native, Run, Unavailable
from pyroctx.runtime.job import Place
from pyroctx.support import terminal, variables


def from_signal_handler(error: BaseException) -> bool:
    """The program's handler, say a timeout's, may raise while a hook happens to be running."""
    handlers = {
        getattr(signal.getsignal(each), "__code__", None) for each in signal.valid_signals()
    }
    return any(frame.f_code in handlers for frame, _ in traceback.walk_tb(error.__traceback__))


class Tool:
    """Raises ConfigError for a wrong tool or option, and Unavailable if it cannot run here."""

    def __init__(self, selected: Selected) -> None:
        self.name = selected.name
        self.row: _bus.Tool | None = None
        self._failed = False
        self._strict = variables.switch(variables.STRICT)
        self.options = options.options_of(selected)
        self.filter = filters.filter_of(self.name)
        plugin = selected.plugin
        with self._blamed():
            self.hooks = compiler.Hooks(plugin)
            describe = getattr(plugin, "pyroctx_native", None)
            if not describe and not self.hooks.found:
                raise ConfigError("it has no hook. Mark each with @pyroctx.hookimpl.")
            if describe and self.hooks.calls():
                raise ConfigError(
                    "a native tool can have no Python hook but initialize and finalize."
                )
        if check := getattr(plugin, "pyroctx_check", None):
            check(self.options)
        self.native: Native | None = describe(self.options) if describe else None

    @contextlib.contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except (ConfigError, OSError) as error:
            raise ConfigError(f"tool {self.name!r}: {error}") from None

    @property
    def needs_fences(self) -> bool:
        """Whether a Python tool reads the time of kernels."""
        hook = self.hooks.found.get("end_parallel")
        return bool(hook and {"elapsed_ns", "time_ns"}.intersection(hook.argnames))

    def settings(self, place: Place) -> tuple[bytes, ...]:
        """For pyroctx_bus_load: key, value, key, value."""
        about = {"tool": self.name, "filter": self.filter, **place.about()}
        settings = {
            **(self.native.settings if self.native else {}),
            **filters.bus_settings(self.filter),
            "pyroctx.prefix": f"{place.local or place.folder}/{self.name}.{os.uname().nodename}",
            "pyroctx.run": json.dumps(about),
        }
        return tuple(
            os.fsencode(str(int(part) if isinstance(part, bool) else part))
            for pair in settings.items()
            if pair[1] is not None
            for part in pair
        )

    def load(self, place: Place) -> None:
        with self._blamed():
            if self.native:
                self.row = _bus.load_native(os.fsencode(self.native.library), self.settings(place))
            else:
                self.row = _bus.load_python(
                    self.hooks.calls(), self._absorb, self.settings(place), self.needs_fences
                )

    def call(self, hook: str, run: Run) -> None:
        """Call `initialize` or `finalize`."""
        if self._failed or hook not in self.hooks.found:
            return
        try:
            _bus.as_tool(lambda: self.hooks.call(hook, options=self.options, run=run))
        except Exception as error:
            refusal = hook == "initialize" and isinstance(error, ConfigError | Unavailable)
            if refusal or not self._absorb(error):
                raise
            if self.row:
                _bus.switch_off(self.row)

    def _absorb(self, error: BaseException) -> bool:
        """Report a hook's exception, or return False if the program must get it."""
        if self._strict or not isinstance(error, Exception) or from_signal_handler(error):
            return False
        if not self._failed:
            self._failed = True
            terminal.warn(
                f"tool {self.name!r} raised, and is switched off (PYROCTX_STRICT=1 raises instead):"
                f"\n{''.join(traceback.format_exception(error)).rstrip()}"
            )
        return True
