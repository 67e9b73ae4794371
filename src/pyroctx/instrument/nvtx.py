"""Marks made for NVIDIA's tools: the nvtx package, torch.cuda.nvtx and record_function.

NVTX calls come to the bus instead of going to NVTX. So none arrives twice where a tool sends the
bus's events to NVTX, or to rocTX, which PyTorch calls under the same names on AMD.
"""

import sys
import threading
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, Self

import pyroctx
from pyroctx.hooks import _bus
from pyroctx.instrument import Program


def _text(message: object) -> str:
    if isinstance(message, bytes):
        return message.decode(errors="backslashreplace")
    return "" if message is None else str(message)


class _Domain:
    """A stack of pushes. Colours, categories and payloads have no place on the bus."""

    def __init__(self, real: object) -> None:
        self._real = real

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)  # counters and the like

    def get_registered_string(self, string: str) -> str:
        return string

    def get_event_attributes(self, message: object = None, *_: object, **__: object) -> Any:
        return SimpleNamespace(message=message)

    def set_event_attributes(self, attributes: Any, **changes: object) -> None:
        vars(attributes).update(changes)

    def _name(self, attributes: Any, changes: dict[str, object]) -> str:
        return _text(changes.get("message", getattr(attributes, "message", None)))

    def mark(self, attributes: Any = None, **changes: object) -> None:
        pyroctx.mark(self._name(attributes, changes))

    def push_range(self, attributes: Any = None, **changes: object) -> None:
        _bus.implicit_push(self, self._name(attributes, changes))

    def pop_range(self) -> None:
        _bus.implicit_pop(self)

    def start_range(self, attributes: Any = None, **changes: object) -> int:
        return pyroctx.range_start(self._name(attributes, changes))

    def end_range(self, range_id: int) -> None:
        pyroctx.range_stop(range_id)


_domains: dict[str | None, _Domain] = {None: _Domain(None)}


def get_domain(name: str | None = None) -> _Domain:
    return _domains.get(name) or _domains.setdefault(name, _Domain(_domains[None]._real))


def push_range(
    message: object = None,
    color: object = None,
    domain: str | None = None,
    category: object = None,
    payload: object = None,
) -> None:
    _bus.implicit_push(get_domain(domain), _text(message))


def pop_range(domain: str | None = None) -> None:
    _bus.implicit_pop(get_domain(domain))


def mark(message: object = None, *_: object, **__: object) -> None:
    pyroctx.mark(_text(message))


def start_range(message: object = None, *_: object, **__: object) -> tuple[int, int]:
    return pyroctx.range_start(_text(message)), 0


def end_range(range_id: tuple[int, int] | None) -> None:
    if range_id is not None:
        pyroctx.range_stop(range_id[0])


class annotate:
    def __init__(self, message: object = None, *_: object, **__: object) -> None:
        self._message = message
        self._scope = _bus.implicit_scope(_text(message))

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._message,)

    def __enter__(self) -> Self:
        self._scope.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._scope.__exit__()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if isinstance(function, type):
            return function
        if self._message is None:
            return _bus.implicit_scope(function.__name__)(function)
        return self._scope(function)


def _redirect_package(program: Program, nvtx: Any) -> None:
    if not nvtx.enabled():  # the user has set NVTX_DISABLE
        return
    _domains[None]._real = getattr(nvtx.nvtx, "dummy_domain", None)
    for ours in (annotate, push_range, pop_range, mark, start_range, end_range, get_domain):
        for module in (nvtx, nvtx.nvtx):
            if hasattr(module, ours.__name__):
                program.replace(module, ours.__name__, ours)


class _TorchCalls(threading.local):
    """Stands in for torch._C._nvtx, which a build without a GPU cannot call at all."""

    def __init__(self, real: object) -> None:
        self._real = real
        self._level = 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def rangePushA(self, message: str) -> int:
        push_range(message)
        self._level += 1
        return self._level - 1

    def rangePop(self) -> int:
        pop_range()
        level, self._level = self._level - 1, max(self._level - 1, 0)
        return level

    def rangeStartA(self, message: str) -> int:
        return start_range(message)[0]

    rangeEnd = staticmethod(pyroctx.range_stop)
    markA = staticmethod(mark)


def _is_shown_already(record: Any) -> bool:
    """PyTorch marks each optimizer step, and so does the instrumenter `torch`."""
    step = sys.modules["torch"].optim.Optimizer._patch_step_function
    probe = _bus.probe_of(step.__code__)
    return record.name.startswith("Optimizer.step#") and bool(probe and probe.get()[1])


def _enter_record(record: Any) -> None:
    if not _is_shown_already(record):
        _bus.implicit_push(record, _text(record.name))


def _exit_record(record: Any) -> None:
    if not _is_shown_already(record):
        _bus.implicit_pop(record)


def _redirect_torch(program: Program, torch: Any) -> None:
    program.replace(torch.cuda.nvtx, "_nvtx", _TorchCalls(torch.cuda.nvtx._nvtx))
    # These two go on as well: they are for PyTorch's own profiler.
    program.watch(torch.profiler.record_function.__enter__, after=_enter_record)
    program.watch(torch.profiler.record_function.__exit__, before=_exit_record)


def instrument(program: Program) -> None:
    program.when_imported("nvtx", lambda nvtx: _redirect_package(program, nvtx))
    program.when_imported("torch", lambda torch: _redirect_torch(program, torch))
