"""`region` and `kernel` as decorators.

The result is a plain function of the same sort as the one given, so that pickle, cloudpickle,
inspect and frameworks treat it as they did before.
"""

import functools
import inspect
import sys
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any

from pyroctx.hooks import _bus

Function = Callable[..., Any]


def decorate(function: Any, scope: Any) -> Any:
    """`scope` is None for a bare `@region`, whose argument may also be a label that is no str."""
    if isinstance(function, staticmethod | classmethod):
        return type(function)(decorate(function.__func__, scope))
    if isinstance(function, property) and function.fget:
        return function.getter(decorate(function.fget, scope))
    if not callable(function) or isinstance(function, type):
        what = "a pyroctx label must be a str" if scope is None else "a region decorates a function"
        raise TypeError(f"{what}, not {type(function).__name__}")
    if scope is None:
        scope = _bus.region(getattr(function, "__qualname__", type(function).__qualname__))
    if inspect.isasyncgenfunction(function):
        wrap = _async_generator
    elif inspect.iscoroutinefunction(function):
        wrap = _coroutine
    elif inspect.isgeneratorfunction(function):
        wrap = _generator
    else:
        wrap = _plain
    wrapper = wrap(function, scope)
    # Its own code object: Python specialises by code, and torch.compile limits its variants by it.
    wrapper.__code__ = wrapper.__code__.replace()
    return functools.wraps(function)(wrapper)


def _plain(function: Function, scope: Any) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with scope:
            return function(*args, **kwargs)

    return wrapper


def _coroutine(function: Function, scope: Any) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        with scope:
            return await function(*args, **kwargs)

    return wrapper


class Steps:
    """For `yield from`, which, unlike a loop of ours, keeps no yielded item alive."""

    def __init__(self, generator: Generator[Any, Any, Any], run: _bus.GeneratorRun) -> None:
        self._generator = generator
        self._run = run

    def __iter__(self) -> "Steps":
        return self

    def __next__(self) -> Any:
        with self._run:
            return next(self._generator)

    def send(self, value: Any) -> Any:
        with self._run:
            return self._generator.send(value)

    def throw(self, *error: Any) -> Any:
        with self._run:
            return self._generator.throw(*error)

    def close(self) -> None:
        with self._run:
            self._generator.close()


def _generator(function: Function, scope: Any) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        run = _bus.GeneratorRun(scope)
        steps: Any = Steps(function(*args, **kwargs), run)
        del args, kwargs
        try:
            return (yield from steps)
        finally:
            run.close()

    return wrapper


def _first_step(generator: AsyncGenerator[Any, Any]) -> Any:
    """Unknown to the event loop, which would close it at the same time as its wrapper does."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def _async_generator(function: Function, scope: Any) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        generator = function(*args, **kwargs)
        run = _bus.GeneratorRun(scope)
        step = _first_step(generator)
        try:
            while True:
                try:
                    with run:
                        item = [await step]  # in a list, so as not to keep it once it is yielded
                except StopAsyncIteration:
                    return
                try:
                    step = generator.asend((yield item.pop()))
                except BaseException as error:
                    step = generator.athrow(error)
        finally:
            run.close()

    return wrapper
