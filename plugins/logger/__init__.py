"""The tool `logger`. It is plain Python and uses every hook, so it is a good one to copy from."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, TextIO

import pyroctx
from pyroctx.hooks import ConfigError, Option, echo


class Logger:
    """One indented line for each event, for debugging."""

    pyroctx_options = {"file": Option("", "append the lines to this file instead of stderr")}

    @pyroctx.hookimpl
    def initialize(self, options: Mapping[str, Any]) -> None:
        # Here and not in __init__, since a forked child starts afresh too.
        self._depth: Counter[int] = Counter()
        self._file: TextIO | None = None
        if options["file"]:
            try:
                self._file = open(options["file"], "a", buffering=1, encoding="utf-8")  # noqa: SIM115
            except OSError as error:
                raise ConfigError(f"PYROCTX_LOGGER_FILE: cannot write: {error}") from None

    @pyroctx.hookimpl
    def finalize(self) -> None:
        if self._file:
            self._file.close()

    def _line(self, thread_id: int, text: str) -> None:
        line = f"[{thread_id}] {'  ' * min(self._depth[thread_id], 64)}{text}"
        if self._file:
            self._file.write(line + "\n")  # in one piece, so that two threads' lines never mix
        else:
            echo(line)

    def _begin(self, thread_id: int, text: str) -> None:
        self._line(thread_id, f"begin {text}")
        self._depth[thread_id] += 1

    def _end(self, thread_id: int, text: str, elapsed_ns: int) -> None:
        self._depth[thread_id] -= 1
        if not self._depth[thread_id]:  # a service may start threads without end
            del self._depth[thread_id]
        self._line(thread_id, f"end {text} after {elapsed_ns / 1e6:.3f} ms")

    @pyroctx.hookimpl
    def begin_region(self, name: str, thread_id: int) -> None:
        self._begin(thread_id, f"region {name!r}")

    @pyroctx.hookimpl
    def end_region(self, name: str, thread_id: int, elapsed_ns: int) -> None:
        self._end(thread_id, f"region {name!r}", elapsed_ns)

    @pyroctx.hookimpl
    def begin_parallel(self, name: str, kind: str, kernel_id: int, thread_id: int) -> None:
        self._begin(thread_id, f"{kind} {name!r} (kernel {kernel_id})")

    @pyroctx.hookimpl
    def end_parallel(self, name: str, kind: str, thread_id: int, elapsed_ns: int) -> None:
        self._end(thread_id, f"{kind} {name!r}", elapsed_ns)

    @pyroctx.hookimpl
    def begin_fence(self, name: str, thread_id: int) -> None:
        self._begin(thread_id, f"fence {name!r}")

    @pyroctx.hookimpl
    def end_fence(self, name: str, thread_id: int, elapsed_ns: int) -> None:
        self._end(thread_id, f"fence {name!r}", elapsed_ns)

    @pyroctx.hookimpl
    def begin_deep_copy(self, dst_name: str, src_name: str, nbytes: int, thread_id: int) -> None:
        self._begin(thread_id, f"deep_copy {dst_name!r} from {src_name!r} ({nbytes} bytes)")

    @pyroctx.hookimpl
    def end_deep_copy(self, dst_name: str, thread_id: int, elapsed_ns: int) -> None:
        self._end(thread_id, f"deep_copy {dst_name!r}", elapsed_ns)

    @pyroctx.hookimpl
    def start_range(self, name: str, range_id: int, thread_id: int) -> None:
        self._line(thread_id, f"start range {name!r} (id {range_id})")

    @pyroctx.hookimpl
    def stop_range(self, name: str, thread_id: int, elapsed_ns: int) -> None:
        self._line(thread_id, f"stop range {name!r} after {elapsed_ns / 1e6:.3f} ms")

    @pyroctx.hookimpl
    def allocate(self, name: str, space: str, address: int, nbytes: int, thread_id: int) -> None:
        self._line(thread_id, f"allocate {name!r}: {nbytes} bytes in {space!r} at {address:#x}")

    @pyroctx.hookimpl
    def deallocate(self, name: str, space: str, address: int, nbytes: int, thread_id: int) -> None:
        self._line(thread_id, f"deallocate {name!r}: {nbytes} bytes in {space!r} at {address:#x}")

    @pyroctx.hookimpl
    def mark(self, name: str, thread_id: int) -> None:
        self._line(thread_id, f"mark {name!r}")

    @pyroctx.hookimpl
    def count(self, name: str, amount: float, thread_id: int) -> None:
        self._line(thread_id, f"count {name!r} + {amount}")

    @pyroctx.hookimpl
    def declare_metadata(self, key: str, value: str, thread_id: int) -> None:
        self._line(thread_id, f"metadata {key!r} = {value!r}")

    @pyroctx.hookimpl
    def device_work(self, name: str, stream: int, thread_id: int, elapsed_ns: int) -> None:
        self._line(thread_id, f"gpu {name!r} on stream {stream} took {elapsed_ns / 1e6:.3f} ms")
