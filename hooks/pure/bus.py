"""The extension's names that a process without tools uses. `_bus.pyi` has their types."""

import itertools

from pyroctx.hooks.pure import arguments, callables, levels, scopes, tasks
from pyroctx.hooks.pure.callables import Proxy, mark_again, mark_function
from pyroctx.hooks.pure.scopes import (
    caller_of_mark,
    copy_scope,
    fence_scope,
    here,
    implicit_scope,
    kernel,
    region,
    set_decorator_helpers,
)
from pyroctx.hooks.pure.tasks import running_stack

__all__ = [
    "Probe",
    "Proxy",
    "Row",
    "allocate",
    "copy_scope",
    "count",
    "deallocate",
    "declare_metadata",
    "enabled",
    "fence_scope",
    "here",
    "implicit_pop",
    "implicit_push",
    "implicit_scope",
    "kernel",
    "mark",
    "mark_again",
    "mark_function",
    "pause",
    "range_pop",
    "range_push",
    "range_start",
    "range_stop",
    "region",
    "resume",
    "set_callback_error_handler",
    "set_decorator_helpers",
]

_range_ids = itertools.count(1)


def range_push(name: str, /) -> int:
    """Open a region on this thread or task; return its 0-based level."""
    arguments.label(name)
    return running_stack().open(None, caller_of_mark())


def range_pop() -> int:
    """Close the innermost push; return its level, or -1 if there is none."""
    return running_stack().pop(caller_of_mark())


def range_start(name: str, /) -> int:
    """Open a range that may overlap others; return its id."""
    arguments.label(name)
    return next(_range_ids)


def range_stop(range_id: int, /) -> None:
    """Close a range, on any thread."""
    try:  # noqa: SIM105  contextlib is slow to import
        arguments.whole(range_id, "a range id")
    except ValueError:  # such as -1: one more id that names no range
        pass


def mark(name: str, /) -> None:
    """Mark an instant."""
    arguments.label(name)


def count(name: str, amount: float) -> None:
    """Add an amount, such as tokens or bytes, to the innermost open region or kernel."""
    arguments.label(name)
    arguments.amount(amount)


def _check_block(name: str, address: int, nbytes: int, space: str) -> None:
    arguments.label(name)
    arguments.label(space)
    arguments.whole(address, "address")
    arguments.whole(nbytes, "nbytes")


def allocate(name: str, address: int, nbytes: int, space: str = "Host") -> None:
    """Tell the tools of a block of memory."""
    _check_block(name, address, nbytes, space)


def deallocate(name: str, address: int, nbytes: int, space: str = "Host") -> None:
    """Tell the tools that the block at this address was freed."""
    _check_block(name, address, nbytes, space)


def declare_metadata(key: str, value: object) -> None:
    """Describe the run. The value is kept as text."""
    arguments.label(key)
    str(value)  # a value that has no text fails in every build


def pause() -> None:
    """Hide new events from the tools. What is open still ends."""


def resume() -> None:
    """Undo pause()."""


def enabled() -> bool:
    """Whether any tool is listening right now."""
    return False


def all_functions() -> list[object]:
    """Those of the stand-in and of its classes, which unlike C are open to torch.compile."""
    modules = (arguments, callables, levels, scopes, tasks)
    members = [*globals().values(), *(each for one in modules for each in vars(one).values())]
    members += [each for one in members if isinstance(one, type) for each in vars(one).values()]
    functions = (getattr(each, "__func__", getattr(each, "fget", each)) for each in members)
    return [each for each in functions if type(each) is type(mark)]


# Nothing calls the rest. It lets the modules of plugins and instrumenters be imported.


class Row:
    """What a tool's hook adds its figures to."""


class Probe:
    """What makes an instrumented function a region."""


def implicit_push(owner: object, name: str, /) -> None:
    arguments.label(name)


def implicit_pop(owner: object, /) -> None:
    pass


def set_callback_error_handler(handler: object, /) -> None:
    pass
