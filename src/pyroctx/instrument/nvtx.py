"""Marks for NVIDIA's tools: the nvtx package, torch.cuda.nvtx, record_function and native code.

Python's NVTX calls come to the bus instead of going to NVTX. So none arrives twice where a tool
sends the bus's events to NVTX, or to rocTX, which PyTorch calls under the same names on AMD.
"""

import threading
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, Self

import pyroctx
from pyroctx.connectors import native_marks
from pyroctx.instrument import Program
from pyroctx.integrations import torch_internals


def _text(message: object) -> str:
    if isinstance(message, bytes):
        return message.decode(errors="backslashreplace")
    return "" if message is None else str(message)


class _Domain:
    """A stack of pushes. Colours, categories and payloads have no place on the bus."""

    real: object = None  # a domain of the package, for counters and the like

    def __init__(self, name: str | None) -> None:
        self._domain = name

    def __reduce__(self) -> tuple[object, ...]:
        return get_domain, (self._domain,)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)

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
        Program.push(self, self._name(attributes, changes))

    def pop_range(self) -> None:
        Program.pop(self)

    def start_range(self, attributes: Any = None, **changes: object) -> int:
        return pyroctx.range_start(self._name(attributes, changes))

    def end_range(self, range_id: int) -> None:
        pyroctx.range_stop(range_id)


_domains: dict[str | None, _Domain] = {}


def get_domain(name: str | None = None) -> _Domain:
    return _domains.get(name) or _domains.setdefault(name, _Domain(name))


def push_range(
    message: object = None,
    color: object = None,
    domain: str | None = None,
    category: object = None,
    payload: object = None,
) -> None:
    Program.push(get_domain(domain), _text(message))


def pop_range(domain: str | None = None) -> None:
    Program.pop(get_domain(domain))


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
        self._scope = Program.region(_text(message))

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._message,)

    def __enter__(self) -> Self:
        self._scope.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._scope.__exit__(None, None, None)

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if isinstance(function, type):
            return function
        message = self._message
        if message is None:
            message = getattr(function, "__name__", type(function).__name__)
        return pyroctx.region(_text(message))(function)


def _redirect_package(program: Program, nvtx: Any) -> None:
    if not nvtx.enabled():  # the user has set NVTX_DISABLE
        return
    _Domain.real = getattr(nvtx.nvtx, "dummy_domain", None)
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


class _Starting(threading.local):
    """The record_functions whose `__enter__` is running on this thread."""

    def __init__(self) -> None:
        self.old_handles: list[object] = []


def _redirect_torch(program: Program, torch: Any) -> None:
    owner, name = torch_internals.nvtx_binding(torch)
    program.replace(owner, name, _TorchCalls(getattr(owner, name)))

    def is_shown_already(record: Any) -> bool:
        """PyTorch marks each optimizer step, and so does the instrumenter `torch`."""
        return "torch" in program.entries and torch_internals.is_optimizer_step(record)

    starting = _Starting()

    def before_enter(record: Any) -> None:
        starting.old_handles.append(torch_internals.handle_of(record))
        native_marks.mute(True)  # under emit_nvtx, ATen pushes the same name from C++

    def after_enter(record: Any) -> None:
        """This also runs if `__enter__` raised, and then no `__exit__` will follow."""
        native_marks.mute(False)
        has_started = torch_internals.handle_of(record) is not starting.old_handles.pop()
        if has_started and not is_shown_already(record):
            program.push(record, _text(record.name))

    def leave(record: Any) -> None:
        if not is_shown_already(record):
            program.pop(record)

    # These are watched and not replaced, since PyTorch's own profiler needs them.
    program.watch(torch.profiler.record_function.__enter__, before=before_enter, after=after_enter)
    program.watch(torch.profiler.record_function.__exit__, before=leave)


def instrument(program: Program) -> None:
    program.when_imported("nvtx", lambda nvtx: _redirect_package(program, nvtx))
    program.when_imported("torch", lambda torch: _redirect_torch(program, torch))


instrument.pyroctx_listen = native_marks.nvtx  # type: ignore[attr-defined]
