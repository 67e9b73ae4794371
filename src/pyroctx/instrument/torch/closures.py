"""The closure of `optimizer.step`, in which Lightning and L-BFGS run forward and backward."""

import functools
import inspect
from collections.abc import Callable
from types import CodeType, FunctionType, MethodType
from typing import Any

_MOST_CODES = 100


def _function_of(closure: Any) -> FunctionType | None:
    while isinstance(closure, functools.partial):
        closure = closure.func
    if not isinstance(closure, FunctionType | MethodType):
        closure = type(closure).__call__
    closure = inspect.unwrap(closure.__func__ if isinstance(closure, MethodType) else closure)
    return closure if isinstance(closure, FunctionType) else None


class Closures:
    def __init__(self, watch: Callable[[FunctionType], None]) -> None:
        self._watch = watch
        self._watched: dict[int, tuple[CodeType, CodeType]] = {}  # as it came, and with the watch

    def watch(self, closure: object) -> None:
        """Most programs define a new closure for each step. Those share the first one's watch."""
        function = _function_of(closure)
        if not function:
            return
        code = function.__code__
        if id(code) in self._watched:
            if (watched := self._watched[id(code)][1]) is not code:
                function.__code__ = watched
        elif len(self._watched) < _MOST_CODES:
            self._watch(function)
            watched = function.__code__
            self._watched |= {id(code): (code, watched), id(watched): (watched, watched)}
