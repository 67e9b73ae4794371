"""A column of histograms, which stay as a file's entries until somebody looks at one.

Decoding each entry of each rank would take longer than all the rest of a report. So the entries of
many files are piled up, and NumPy adds them. A small run does without, since the table at exit is
made inside the user's process. docs/formats.md describes an entry.
"""

from __future__ import annotations

import itertools
import struct
from array import array
from collections.abc import Sequence

from pyroctx.reports.read import histograms
from pyroctx.reports.read.histograms import PER_OCTAVE, ZEROS, Histogram

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

# The ids of its path and thread; its column, octave and width, here called its shape; its counts.
ENTRY = struct.Struct("<QQ64s")
_WORDS = ENTRY.size // 8
_ZEROS_OCTAVE = 64
_MOST_PILED = 400_000  # entries, which take 32 MB
_WORTH_NUMPY = 30_000  # entries, which take as long to decode as NumPy does to import


def ids_and_shapes(entries: bytes) -> tuple[list[int], list[int]]:
    words = memoryview(entries).cast("Q")
    return words[::_WORDS].tolist(), words[1::_WORDS].tolist()


def column_of(shape: int) -> int:
    return shape & 0xFFFF


def _octave(shape: int) -> int:
    return shape >> 16 & 0xFFFF


def _is_narrow(shape: int) -> int:
    return shape >> 32


def check(shape: int, entries: bytes) -> None:
    """Raises ValueError if one of the entries of this shape is impossible."""
    octave, is_narrow = _octave(shape), _is_narrow(shape)
    if octave > _ZEROS_OCTAVE or is_narrow > 1 or (is_narrow and octave % 4):
        raise ValueError
    if octave == _ZEROS_OCTAVE:
        for _, each, counts in ENTRY.iter_unpack(entries):
            if each == shape and any(counts[1 if is_narrow else 4 :]):
                raise ValueError


def _one_by_one(rows: array[int], entries: bytearray) -> Iterator[tuple[int, int, Iterable[int]]]:
    """Each entry's row, shape and counts."""
    for row, (_, shape, counts) in zip(rows, ENTRY.iter_unpack(entries), strict=True):
        yield row, shape, counts if _is_narrow(shape) else array("I", counts)


def _added_up(rows: array[int], entries: bytearray) -> Iterator[tuple[int, int, Iterable[int]]]:
    """The same, with one sum for all entries of a row and shape."""
    import numpy as np

    table = np.frombuffer(entries, np.int64).reshape(-1, _WORDS)
    keys = np.array(rows, np.int64) << 17 | table[:, 1] >> 16
    order = keys.argsort()
    cuts = [0, *(np.flatnonzero(np.diff(keys[order])) + 1).tolist(), len(order)]
    for alike in (order[start:end] for start, end in itertools.pairwise(cuts)):
        shape, counts = int(table[alike[0], 1]), table.take(alike, axis=0)[:, 2:]
        stored, wider = (np.uint8, np.uint32) if _is_narrow(shape) else (np.uint32, np.uint64)
        yield rows[alike[0]], shape, counts.view(stored).sum(axis=0, dtype=wider).tolist()


class HistogramColumn(Sequence["Histogram | None"]):
    def __init__(self, length: int = 0, rows: Iterable[int] = (), entries: bytes = b"") -> None:
        """`rows` has the row of each entry."""
        self._decoded: list[Histogram | None] = [None] * length
        self._rows, self._entries = array("I", rows), bytearray(entries)

    def __len__(self) -> int:
        return len(self._decoded)

    def __getitem__(self, row: Any) -> Any:
        return self._decode()[row]

    def __iter__(self) -> Iterator[Histogram | None]:
        return iter(self._decode())

    def add(self, length: int, targets: Sequence[int], more: Sequence[Histogram | None]) -> None:
        """Grows to `length` rows, and adds each of `more` to the row that `targets` names."""
        self._decoded += [None] * (length - len(self._decoded))
        if len(self._rows) > _MOST_PILED:
            self._decode()
        if isinstance(more, HistogramColumn):
            same = targets == range(length)  # as for the ranks of a job, mostly
            self._rows.extend(more._rows if same else [targets[row] for row in more._rows])
            self._entries += more._entries
            more = more._decoded
        for row, histogram in itertools.compress(zip(targets, more, strict=False), more):
            self._decoded[row] = histograms.add(self._decoded[row], histogram or {})

    def _decode(self) -> list[Histogram | None]:
        if self._rows:
            piled, self._rows, self._entries = (self._rows, self._entries), array("I"), bytearray()
            many = len(piled[0]) > _WORTH_NUMPY + 10 * len(self)
            for row, shape, counts in (_added_up if many else _one_by_one)(*piled):
                first = ZEROS if _octave(shape) == _ZEROS_OCTAVE else _octave(shape) * PER_OCTAVE
                if found := dict(itertools.compress(enumerate(counts, first), counts)):
                    self._decoded[row] = histograms.add(self._decoded[row], found)
        return self._decoded
