"""The hook specifications. A plugin takes any subset of a hook's arguments.

A span is anything with a begin and an end: a region, a kernel, a range, a fence or a copy.

time_ns: when the event happened, on the clock of `time.monotonic_ns()`.
thread_id: `threading.get_native_id()` of the sending thread. An end repeats that of its begin.
path: the names of the open regions, outermost first. A span's path ends in its own name.
row: that path's row in the report, for `row.add(column, value)`.
span_id: unique in the process, and the same at a span's begin and end.
parent_id: the `span_id` of the nearest enclosing span that this tool received, or None.
"""

from collections.abc import Mapping
from typing import Any

from pluggy import HookspecMarker

from pyroctx.hooks import Row, Run

hookspec = HookspecMarker("pyroctx")

Device = int | str | None
Path = tuple[str, ...]


@hookspec
def initialize(options: Mapping[str, Any], run: Run) -> None:
    """Called before the first event, once in each process, forked children included."""


@hookspec
def finalize(options: Mapping[str, Any], run: Run) -> None:
    """Called after the last event, once in each process."""


@hookspec
def begin_region(
    name: str,
    time_ns: int,
    thread_id: int,
    path: Path,
    row: Row,
    span_id: int,
    parent_id: int | None,
) -> None:
    """A region or a push begins."""


@hookspec
def end_region(
    name: str,
    time_ns: int,
    thread_id: int,
    elapsed_ns: int,
    path: Path,
    row: Row,
    span_id: int,
    parent_id: int | None,
) -> None:
    """A region or a push ends."""


@hookspec
def begin_parallel(
    name: str,
    kind: str,
    device: Device,
    kernel_id: int,
    time_ns: int,
    thread_id: int,
    path: Path,
    row: Row,
    span_id: int,
    parent_id: int | None,
) -> None:
    """A kernel of kind "for", "reduce" or "scan" begins."""


@hookspec
def end_parallel(
    name: str,
    kind: str,
    device: Device,
    kernel_id: int,
    time_ns: int,
    thread_id: int,
    elapsed_ns: int,
    path: Path,
    row: Row,
    span_id: int,
    parent_id: int | None,
) -> None:
    """A kernel ends."""


@hookspec
def start_range(
    name: str,
    range_id: int,
    time_ns: int,
    thread_id: int,
    path: Path,
    row: Row,
    span_id: int,
    parent_id: int | None,
) -> None:
    """A range, which may overlap others, starts."""


@hookspec
def stop_range(
    name: str,
    range_id: int,
    time_ns: int,
    thread_id: int,
    elapsed_ns: int,
    path: Path,
    row: Row,
    span_id: int,
    parent_id: int | None,
) -> None:
    """A range stops, perhaps on another thread."""


@hookspec
def begin_fence(
    name: str,
    device: Device,
    time_ns: int,
    thread_id: int,
    path: Path,
    row: Row,
    span_id: int,
    parent_id: int | None,
) -> None:
    """A fence, which is a wait for earlier kernels, begins."""


@hookspec
def end_fence(
    name: str,
    device: Device,
    time_ns: int,
    thread_id: int,
    elapsed_ns: int,
    path: Path,
    row: Row,
    span_id: int,
    parent_id: int | None,
) -> None:
    """A fence ends."""


@hookspec
def begin_deep_copy(
    dst_name: str,
    dst_space: str,
    src_name: str,
    src_space: str,
    nbytes: int,
    time_ns: int,
    thread_id: int,
    path: Path,
    row: Row,
    span_id: int,
    parent_id: int | None,
) -> None:
    """A copy begins."""


@hookspec
def end_deep_copy(
    dst_name: str,
    dst_space: str,
    src_name: str,
    src_space: str,
    nbytes: int,
    time_ns: int,
    thread_id: int,
    elapsed_ns: int,
    path: Path,
    row: Row,
    span_id: int,
    parent_id: int | None,
) -> None:
    """A copy ends."""


@hookspec
def allocate(
    name: str,
    space: str,
    address: int,
    nbytes: int,
    time_ns: int,
    thread_id: int,
    path: Path,
    row: Row,
    parent_id: int | None,
) -> None:
    """A block of memory was allocated."""


@hookspec
def deallocate(
    name: str,
    space: str,
    address: int,
    nbytes: int,
    time_ns: int,
    thread_id: int,
    path: Path,
    row: Row,
    parent_id: int | None,
) -> None:
    """A block of memory was freed. `path` and `row` are those of its allocation."""


@hookspec
def mark(
    name: str, time_ns: int, thread_id: int, path: Path, row: Row, parent_id: int | None
) -> None:
    """The program called `pyroctx.mark`."""


@hookspec
def count(
    name: str,
    amount: float,
    time_ns: int,
    thread_id: int,
    path: Path,
    row: Row,
    parent_id: int | None,
) -> None:
    """The program called `pyroctx.count`. `amount` is finite, and an int if it is whole."""


@hookspec
def declare_metadata(key: str, value: str, time_ns: int, thread_id: int) -> None:
    """The program called `pyroctx.declare_metadata`."""


@hookspec
def device_work(
    name: str,
    device: Device,
    stream: int,
    nbytes: int,
    time_ns: int,
    thread_id: int,
    elapsed_ns: int,
    path: Path,
    row: Row,
) -> None:
    """A GPU finished a kernel, copy or memset that began at `time_ns`. Source: "gpu"."""
