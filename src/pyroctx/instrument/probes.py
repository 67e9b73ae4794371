"""Puts a probe on a function. Its calls can then become regions, with no wrapper around it."""

import inspect
import traceback
from types import CodeType, FunctionType, MethodType

from pyroctx.hooks import _bus
from pyroctx.hooks.loading import tool
from pyroctx.support import terminal, variables


def on_code(code: CodeType) -> tuple[CodeType, _bus.Probe | None]:
    """Return the code to run instead, and its probe. From Python 3.12 it is the same code."""
    code = _bus.probe_code(code)
    return code, _bus.probe_of(code)


def on_function(function: object) -> _bus.Probe | None:
    """The function's probe, or None if it cannot have one."""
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
    """The function inside a method or a wrapper, found without running any of their code."""
    for _ in range(100):  # wrappers can form a ring
        if issubclass(type(function), MethodType | staticmethod | classmethod):
            function = function.__func__  # type: ignore[attr-defined]
        elif callable(inner := inspect.getattr_static(function, "__wrapped__", None)):
            # Stop at the wrapper of a C function, which it may call in a way that we cannot see.
            if type(inner) is not FunctionType and not hasattr(inner, "__wrapped__"):
                break
            function = inner
        else:
            break
    return function


def report(error: Exception, consequence: str) -> None:
    """Warn of an instrumenter's error. Raise it in strict mode, or if a signal handler did."""
    if variables.switch(variables.STRICT) or tool.from_signal_handler(error):
        raise error
    terminal.warn(
        f"{consequence} (PYROCTX_STRICT=1 raises instead):"
        f"\n{''.join(traceback.format_exception(error)).rstrip()}"
    )


def _callback_failed(probe: _bus.Probe, error: Exception) -> None:
    """The extension calls this when a probe's callback raises."""
    report(error, "an instrumenter's callback raised, and is switched off")
    probe.set(probe.get()[0], None, None, 0)


_bus.set_callback_error_handler(_callback_failed)
