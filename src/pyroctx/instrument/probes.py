"""Putting a probe on a function, so that its calls can become regions while it stays itself."""

import functools
import inspect
import sys
import traceback
from types import CodeType, FunctionType, MethodType

from pyroctx.hooks import ConfigError, _bus
from pyroctx.hooks.loading import tool
from pyroctx.support import terminal, variables

if sys.version_info >= (3, 12):

    @functools.cache
    def _monitor() -> int:
        """Our number with sys.monitoring. Those that others take by convention are left to them."""
        monitoring, events = sys.monitoring, sys.monitoring.events
        free = [number for number in (4, 3) if monitoring.get_tool(number) is None]
        if not free:
            raise ConfigError("cannot instrument: other tools hold sys.monitoring's ids 3 and 4.")
        monitoring.use_tool_id(free[0], "pyroctx")
        for event, callback in {
            events.PY_START: _bus.on_start,
            events.PY_RESUME: _bus.on_resume,
            events.PY_THROW: _bus.on_resume,
            events.PY_YIELD: _bus.on_yield,
            events.PY_RETURN: _bus.on_return,
            events.PY_UNWIND: _bus.on_return,
        }.items():
            monitoring.register_callback(free[0], event, callback)
        # Python has these two for all code or for none.
        monitoring.set_events(free[0], events.PY_THROW | events.PY_UNWIND)
        return free[0]

    def _fire_from(code: CodeType, probe: _bus.Probe) -> CodeType:
        events = sys.monitoring.events
        wanted = events.PY_START | events.PY_RESUME | events.PY_YIELD | events.PY_RETURN
        sys.monitoring.set_local_events(_monitor(), code, wanted)
        return code

else:
    from pyroctx.instrument.bytecode import rewrite as _fire_from


def on_code(code: CodeType) -> tuple[CodeType, _bus.Probe]:
    """The code to run in its place, which from Python 3.12 is the same, and its probe."""
    if not (probe := _bus.probe_of(code)):
        probe = _bus.Probe()
        code = _fire_from(code, probe)
        _bus.attach_probe(code, probe)
    return code, probe


def on_function(function: object) -> _bus.Probe | None:
    """None for what cannot be probed."""
    if type(function) is not FunctionType:
        return _bus.probe_callable(function)
    code = function.__code__
    if "<locals>" in code.co_qualname and not _bus.probe_of(code):
        code = code.replace()  # other closures share it
    code, probe = on_code(code)
    if code is not function.__code__:
        function.__code__ = code
    return probe


def unwrapped(function: object) -> object:
    """What a method or a decorator's result stands for. No code of the object's own runs."""
    for _ in range(100):  # wrappers can form a ring
        if issubclass(type(function), MethodType | staticmethod | classmethod):
            function = function.__func__  # type: ignore[attr-defined]
        elif callable(inner := inspect.getattr_static(function, "__wrapped__", None)):
            # A wrapper may run where the C function in it is called without its pointer.
            if type(inner) is not FunctionType and not hasattr(inner, "__wrapped__"):
                break
            function = inner
        else:
            break
    return function


def report(error: Exception, consequence: str) -> None:
    """An instrumenter's error is not the program's, unless a signal handler raised it."""
    if variables.switch(variables.STRICT) or tool.from_signal_handler(error):
        raise error
    terminal.warn(
        f"{consequence} (PYROCTX_STRICT=1 raises instead):"
        f"\n{''.join(traceback.format_exception(error)).rstrip()}"
    )


def failed(probe: _bus.Probe, error: Exception) -> None:
    """The extension calls this when a probe's callback raises."""
    report(error, "an instrumenter's callback raised, and is switched off")
    probe.set(probe.get()[0], None, None, 0)
