"""One chosen tool: its validated hooks and options, its handle on the bus, and its failure."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator

from pyroctx.hooks import _bus
from pyroctx.hooks.loading import columns, compiler, filters, heartbeat, options
from pyroctx.hooks.loading.place import Place
from pyroctx.hooks.loading.selection import Selected
from pyroctx.hooks.plugin import ConfigError, Native, Run, Unavailable
from pyroctx.support import terminal, variables

# Flags of a pyroctx_tool, as in pyroctx.h.
_NEEDS_FENCES, _UNTIMED_SPANS, _NEEDS_IDS = 1, 4, 8
_TIMES = {"time_ns", "elapsed_ns"}


def from_signal_handler(error: BaseException) -> bool:
    """Whether the program's signal handler raised this, while a hook happened to be running."""
    import signal
    import traceback

    handlers = {
        getattr(signal.getsignal(each), "__code__", None) for each in signal.valid_signals()
    }
    return any(frame.f_code in handlers for frame, _ in traceback.walk_tb(error.__traceback__))


@contextlib.contextmanager
def warn_if_unavailable(name: str, place: Place) -> Iterator[None]:
    """Turns Unavailable into one warning for the whole job."""
    try:
        yield
    except Unavailable as error:
        if place.prints_warnings:
            terminal.warn(f"{name} cannot run here, and the job goes on without it: {error}")


class Tool:
    """Raises ConfigError for a wrong tool or option, and Unavailable if it cannot run here."""

    role = "tool"

    def __init__(self, selected: Selected) -> None:
        self.name = self.file_name = selected.name
        self.plugin = plugin = selected.plugin
        self.handle: _bus.Tool | None = None
        self._failed = False
        self._strict = variables.switch(variables.STRICT)
        self._has_heartbeat = heartbeat.wanted()
        self.options = options.options_of(selected)
        describe = getattr(plugin, "pyroctx_native", None)
        with self.named_in_errors():
            self.hooks = compiler.Hooks(plugin, may_have_none=self.role != "tool" or bool(describe))
            self.columns = columns.declared_by(plugin)
            self._check(is_native=bool(describe))
        check = getattr(plugin, "pyroctx_check", None)
        reads_options = options.declared(selected) or describe or check or self._takes_options()
        self.filter = filters.filter_of(self.name, self.options if reads_options else ())
        if check:
            check(self.options)
        self.native: Native | None = describe(self.options) if describe else None
        if not isinstance(self.native, Native | None):
            raise ConfigError(
                f"{self.role} {self.name!r}: pyroctx_native returned {self.native!r}."
                " Return Native(path_of_the_library)."
            )

    def _takes_options(self) -> bool:
        return self.role != "tool" or self.asks_for({"options"})

    def _check(self, is_native: bool) -> None:
        if not is_native and not self.hooks.found:
            raise ConfigError("it has no hook. Mark each with @pyroctx.hookimpl.")
        if is_native and self.hooks.calls():
            raise ConfigError("a native tool can have no Python hook but initialize and finalize.")
        if is_native and self.columns:
            raise ConfigError("a native tool declares its columns in C, with pyroctx_record.")

    @contextlib.contextmanager
    def named_in_errors(self) -> Iterator[None]:
        """Names this tool in the errors that are raised inside."""
        try:
            yield
        except (ConfigError, OSError) as error:
            raise ConfigError(f"{self.role} {self.name!r}: {error}") from None

    def asks_for(self, arguments: set[str], hook: str | None = None) -> bool:
        """Whether that Python hook, or any, takes one of the arguments."""
        found = self.hooks.found.items()
        return any(arguments & {*each.argnames} for name, each in found if hook in (None, name))

    def _python_settings(self) -> dict[str, object]:
        flags = (
            _NEEDS_FENCES * self.asks_for(_TIMES, "end_parallel")
            | _UNTIMED_SPANS * (not self.asks_for(_TIMES))
            | _NEEDS_IDS * self.asks_for({"span_id", "parent_id"})
        )
        return {
            "pyroctx.flags": flags,
            "pyroctx.format": f"python.{self.file_name}",
            "pyroctx.columns": self.columns or None,
        }

    def settings(self, place: Place) -> tuple[bytes, ...]:
        """For pyroctx_bus_load: key, value, key, value."""
        about = {"tool": self.file_name, "filter": self.filter, **place.about()}
        if place.program and not self.native:
            about["pid"] = place.program
        folder = place.local or place.folder
        settings = {
            **(self.native.settings if self.native else self._python_settings()),
            **filters.bus_settings(self.filter),
            "pyroctx.prefix": f"{folder}/{self.file_name}.{os.uname().nodename}",
            "pyroctx.follows": not place.first or None,  # follow the parent's pause and resume
            # A helper that is alive does not show that its C program is.
            "pyroctx.heartbeat": (self._has_heartbeat and "pid" not in about) or None,
            "pyroctx.run": json.dumps(about),
        }
        return tuple(
            os.fsencode(str(int(part) if isinstance(part, bool) else part))
            for pair in settings.items()
            if pair[1] is not None
            for part in pair
        )

    def load(self, place: Place) -> None:
        """Load the tool into the bus. A helper skips native tools: its C program loads those."""
        with self.named_in_errors():
            if not self.native:
                calls = self.hooks.calls()
                self.handle = _bus.load_python(calls, self.handle_error, self.settings(place))
            elif not place.program:
                library = os.fsencode(self.native.library)
                self.handle = _bus.load_native(library, self.settings(place))
        if self.handle and not place.program:
            os.environ.update(_bus.pauses_variable())  # for children that get a copy of it
            if self._has_heartbeat:
                heartbeat.pause_around_os_calls()

    def call(self, hook: str, run: Run) -> None:
        """Call `initialize` or `finalize`."""
        if self._failed or hook not in self.hooks.found:
            return
        try:
            _bus.as_tool(lambda: self.hooks.call(hook, options=self.options, run=run))
        except Exception as error:
            refusal = hook == "initialize" and isinstance(error, ConfigError | Unavailable)
            if refusal or not self.handle_error(error):
                raise
            if self.handle:
                _bus.switch_off(self.handle)

    def handle_error(self, error: BaseException) -> bool:
        """Report a hook's exception, or return False if the program must get it."""
        if self._strict or not isinstance(error, Exception) or from_signal_handler(error):
            return False
        if not self._failed:
            import traceback

            self._failed = True
            terminal.warn(
                f"{self.role} {self.name!r} raised, and is switched off"
                " (PYROCTX_STRICT=1 raises instead):"
                f"\n{''.join(traceback.format_exception(error)).rstrip()}"
            )
            if self.columns and self.handle:
                cause = f"{self.name!r} raised {type(error).__name__} and was switched off"
                _bus.note(self.handle, f"{cause}, so its columns are incomplete.")
        return True
