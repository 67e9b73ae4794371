"""parallel_for and parallel_reduce. Neither needs NumPy."""

import operator
from collections.abc import Callable
from typing import SupportsIndex, TypeVar

from pyroctx.hooks._bus import implicit_scope, kernel
from pyroctx.parallel.chunks import Chunks
from pyroctx.parallel.spaces import Space

T = TypeVar("T")

_CHUNKS_PER_THREAD = 4


def check_callable(**arguments: object) -> None:
    for name, given in arguments.items():
        if not callable(given):
            raise TypeError(f"{name} must be a function, not {type(given).__name__}")


def run_for(
    label: str,
    n: SupportsIndex,
    body: Callable[[slice], object],
    where: object,
    chunk: SupportsIndex | None,
) -> None:
    check_callable(body=body)
    space = Space(where)
    chunks = Chunks(n, chunk, _CHUNKS_PER_THREAD * space.threads if space.spreads else 1)
    # Implicit, so that it changes no level, and the serial path can leave it out with tools off.
    with space, implicit_scope(label, True):
        space.each(body, chunks)


def run_reduce(
    label: str,
    n: SupportsIndex,
    body: Callable[[slice], T],
    op: Callable[[T, T], T] | None,
    initial: T | None,
    where: object,
    chunk: SupportsIndex | None,
) -> T:
    combine = operator.add if op is None else op
    check_callable(body=body, op=combine)
    space, chunks = Space(where), Chunks(n, chunk)
    total = [] if initial is None else [initial]

    def fold(part: T) -> None:
        total[:] = [combine(total[0], part) if total else part]

    with space, kernel(label, "reduce"):
        space.run(body, chunks if chunks or total else [slice(0, 0)], fold)
    return total[0]
