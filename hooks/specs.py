"""The hook specifications. A plugin takes any subset of a hook's arguments.

`time_ns` is on the clock of `time.monotonic_ns()`, and `thread_id` is `threading.get_native_id()`
of the thread that sent the event; for an end, of the thread that sent its begin.

`path` is the names from the outermost region in: a span's own, and for any other event that of the
region around it. `row` is that path's row in the report. `parent_id` is the `span_id` of the
nearest span around the event that this tool heard, or None.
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
    """Once in each process, forked children too, before any event."""


@hookspec
def finalize(options: Mapping[str, Any], run: Run) -> None:
    """Once in each process, after the last event."""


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
    """It ends."""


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
    """It ends."""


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
    """It stops, perhaps on another thread."""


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
    """A wait for earlier kernels begins."""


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
    """It ends."""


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
    """It ends."""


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
    """It was freed."""


@hookspec
def mark(
    name: str, time_ns: int, thread_id: int, path: Path, row: Row, parent_id: int | None
) -> None:
    """An instant was marked."""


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
    """An amount was added to the region around it. It is finite, and an int if it is whole."""


@hookspec
def declare_metadata(key: str, value: str, time_ns: int, thread_id: int) -> None:
    """The program described its run."""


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
