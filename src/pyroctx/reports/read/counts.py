"""The sums of counts in a file, as two columns for each name. See docs/formats.md."""

from __future__ import annotations

import struct

from pyroctx.reports.units import COUNT_PREFIX

TYPE_CHECKING = False
if TYPE_CHECKING:
    import mmap
    from collections.abc import Iterable, Mapping, Sequence

RECORD = struct.Struct("<III4xQqd")  # path, thread, label, times, whole amounts, other amounts
TIMES_PREFIX = "_times."  # of the column that says how often a name was counted
_LARGEST = 1e200  # leaves room for sums


def read(
    data: bytes | mmap.mmap,
    offsets: Iterable[int],
    labels: Mapping[int, str],
    paths: Sequence[int],
    threads: Sequence[int],
) -> dict[str, list[float]]:
    """A value for each row, whose ids are in `paths` and `threads`. Raises KeyError, ValueError."""
    rows = dict(zip(zip(paths, threads, strict=True), range(len(paths)), strict=True))
    found: dict[str, tuple[list[float], list[float]]] = {}
    for offset in offsets:
        path, thread, label, times, whole, real = RECORD.unpack_from(data, offset)
        if not abs(real) < _LARGEST:
            raise ValueError
        if (name := labels[label]) not in found:
            found[name] = [0] * len(paths), [0] * len(paths)
        sums, how_often = found[name]
        row = rows[path, thread]
        sums[row] += whole + real if real else whole
        how_often[row] += times
    return {
        prefix + name: column
        for name, columns in found.items()
        for prefix, column in zip((COUNT_PREFIX, TIMES_PREFIX), columns, strict=True)
    }
