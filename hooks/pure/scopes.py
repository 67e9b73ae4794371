"""`region` and `kernel`: what `with` takes, and what decorates. The model is python/scopes.c."""

import sys

from pyroctx.hooks.pure import arguments
from pyroctx.hooks.pure.levels import COROUTINE, SUSPENDS, Stack
from pyroctx.hooks.pure.tasks import running_stack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

_decorate: "Callable[[Any, Any], object]"


def set_decorator_helpers(decorate: "Callable[[Any, Any], object]", /, *for_tools: object) -> None:
    global _decorate
    _decorate = decorate


def caller_of_mark() -> "FrameType | None":
    """None if C has called the mark on a thread of its own, or at exit."""
    return sys._getframe(1).f_back


def _can_be_suspended(caller: "FrameType | None", stack: Stack) -> bool:
    """Whether a `with` in that frame can rest while others use the stack. It then has no level."""
    flags = caller.f_code.co_flags if caller else 0
    return stack.is_threads if flags & COROUTINE else bool(flags & SUSPENDS)


class _Scope:
    __slots__ = ("_arguments", "_was_suspendable")
    _arguments: tuple[object, ...]
    _was_suspendable: bool

    def __enter__(self) -> None:
        caller, stack = caller_of_mark(), running_stack()
        if _can_be_suspended(caller, stack):
            self._was_suspendable = True
        else:
            stack.open(self, caller)

    def __exit__(self, *exception: object) -> None:
        caller, stack = caller_of_mark(), running_stack()
        if self._was_suspendable and _can_be_suspended(caller, stack):
            return
        if not stack.close(self, caller) and not self._was_suspendable:
            stack.unbury()

    def __call__(self, function: object, /) -> "Any":
        return _decorate(function, self)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), self._arguments


def _new(kind: type[_Scope], *given: object) -> _Scope:
    made = object.__new__(kind)
    made._arguments, made._was_suspendable = given, False
    return made


def _refuse_subclass(kind: type, /) -> None:
    raise TypeError(f"type 'pyroctx.{kind.__mro__[1].__name__}' is not an acceptable base type")


class region(_Scope):
    """Mark a region: `with region(name):`, `@region(name)` or `@region`."""

    __module__ = "pyroctx"  # so that either build loads the other's pickles
    __slots__ = ()
    __init_subclass__: "Any" = classmethod(_refuse_subclass)

    def __new__(cls, name: object) -> "Any":
        if not issubclass(type(name), str):
            return _decorate(name, None)
        return _new(cls, arguments.label(name))


class kernel(_Scope):
    """Mark a parallel kernel of kind 'for', 'reduce' or 'scan', as `region` does."""

    __module__ = "pyroctx"
    __slots__ = ()
    __init_subclass__: "Any" = classmethod(_refuse_subclass)

    def __new__(cls, name: str, kind: str = "for", device: int | str | None = None) -> "Any":
        if not issubclass(type(kind), str) or str.__str__(kind) not in ("for", "reduce", "scan"):
            raise ValueError(f"kind must be 'for', 'reduce' or 'scan', not {kind!r}")
        return _new(cls, arguments.label(name), str.__str__(kind), arguments.device(device))


def fence_scope(name: str, device: int | str | None, /) -> _Scope:
    return _new(kernel, arguments.label(name), "for", arguments.device(device))


def copy_scope(
    dst_name: str, dst_space: str, src_name: str, src_space: str, nbytes: int, /
) -> _Scope:
    made = _new(kernel, arguments.label(dst_name), "for", None)
    arguments.whole(nbytes, "nbytes")
    for name in (dst_space, src_name, src_space):
        arguments.label(name)
    return made


class _Implicit:
    """A region that only tools would see: it has no level."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        pass


def implicit_scope(name: str, is_kernel: bool = False, /) -> _Implicit:
    arguments.label(name)
    return _Implicit()


def here() -> _Implicit:
    return _Implicit()
