"""Kernels that run the work and emit their own events. docs/parallel.md is the manual.

`import pyroctx` imports this module, so the others here are imported at their first use.
"""

import sys

from pyroctx.hooks import _bus
from pyroctx.hooks._bus import enabled

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from concurrent.futures import Executor
    from typing import Any, SupportsIndex, TypeVar

    from numpy.typing import ArrayLike, NDArray

    T = TypeVar("T")


def parallel_for(
    label: str,
    n: "SupportsIndex",
    body: "Callable[[slice], object]",
    *,
    space: "str | Executor" = "threads",
    chunk: "SupportsIndex | None" = None,
) -> None:
    """Call `body` with slices that together cover range(n) once, and wait for them all.

    `space` is "threads", "serial" or an Executor. `chunk` is the length of a slice.
    """
    if space == "serial" and chunk is None and type(n) is int and n > 0 and type(label) is str:
        if enabled():
            with _bus.implicit_scope(label, True):
                body(slice(0, n))
        else:
            body(slice(0, n))
        return
    from pyroctx.parallel import dispatch

    dispatch.run_for(label, n, body, space, chunk)


def parallel_reduce(
    label: str,
    n: "SupportsIndex",
    body: "Callable[[slice], T]",
    op: "Callable[[T, T], T] | None" = None,
    *,
    initial: "T | None" = None,
    space: "str | Executor" = "threads",
    chunk: "SupportsIndex | None" = None,
) -> "T":
    """Combine what `body` returns for each slice of range(n), from left to right, by `op` or `+`.

    The slices depend on `n` and `chunk` alone, so the result has the same bits in any space.
    """
    from pyroctx.parallel import dispatch

    return dispatch.run_reduce(label, n, body, op, initial, space, chunk)


def parallel_scan(
    label: str,
    n: "SupportsIndex",
    body: "Callable[[slice], ArrayLike]",
    op: "Callable[[Any, Any], Any] | None" = None,
    *,
    exclusive: bool = False,
    initial: "Any" = None,
    space: "str | Executor" = "threads",
    chunk: "SupportsIndex | None" = None,
) -> "NDArray[Any]":
    """The running totals, by `op` or `np.add`, of the values that `body` returns for each slice.

    An exclusive scan leaves each value out of its own total. The bits are the same in any space.
    """
    from pyroctx.parallel import scan

    return scan.run_scan(label, n, body, op, exclusive, initial, space, chunk)


def deep_copy(
    dst: "NDArray[Any]",
    src: "ArrayLike",
    *,
    dst_name: str = "dst",
    src_name: str = "src",
    space: "str | Executor" = "threads",
) -> None:
    """Copy an array into another of the same shape, or fill an array with a scalar."""
    from pyroctx.parallel import copies

    copies.run_copy(dst, src, dst_name, src_name, space)


def fence(name: str = "fence", device: int | str | None = None) -> None:
    """Wait for the kernels that other threads are running on a pool. `device` labels the event."""
    with _bus.fence_scope(name, device):
        if wait := getattr(sys.modules.get("pyroctx.parallel.spaces"), "wait_for_others", None):
            wait()
