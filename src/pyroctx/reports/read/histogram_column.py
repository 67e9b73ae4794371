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
    from collections.abc import Container, Iterable, Iterator
    from typing import Any

# The ids of its path and thread; its column, octave and width, here called its shape; its counts.
ENTRY = struct.Struct("<QQ64s")
_WORDS = ENTRY.size // 8
_ZEROS_OCTAVE = 64
_MOST_PILED = 100_000  # entries. They take 8 MB, and a larger pile is slower to add up
_MOST_PASSES = 2  # over the pile for some of its rows, before it is decoded for good
_WORTH_NUMPY = 30_000  # entries, which take as long to decode as NumPy does to import
_ENTRIES_PER_ROW = 10  # with fewer, NumPy's calls for each row cost more than they save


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


def _one_by_one(rows: array[int], entries: list[bytes]) -> Iterator[tuple[int, int, Iterable[int]]]:
    """Each entry's row, shape and counts."""
    unpacked = itertools.chain.from_iterable(map(ENTRY.iter_unpack, entries))
    for row, (_, shape, counts) in zip(rows, unpacked, strict=True):
        yield row, shape, counts if _is_narrow(shape) else array("I", counts)


def _added_up(rows: array[int], entries: list[bytes]) -> Iterator[tuple[int, int, Iterable[int]]]:
    """The same, with one sum for all entries of a row and shape."""
    import numpy as np

    table = np.frombuffer(b"".join(entries), np.int64).reshape(-1, _WORDS)
    keys = np.frombuffer(rows, np.uint32).astype(np.int64) << 17 | table[:, 1] >> 16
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
        self._rows, self._entries = array("I", rows), [entries]
        self._passes = 0

    def __len__(self) -> int:
        return len(self._decoded)

    def __getitem__(self, row: Any) -> Any:
        return self._decode()[row]

    def __iter__(self) -> Iterator[Histogram | None]:
        return iter(self._decode())

    def add(self, length: int, targets: Sequence[int], more: Sequence[Histogram | None]) -> None:
        """Grows to `length` rows, and adds each of `more` to the row that `targets` names."""
        self._decoded += [None] * (length - len(self._decoded))
        if len(self._rows) > _MOST_PILED + _ENTRIES_PER_ROW * length:
            self._decode()
        if isinstance(more, HistogramColumn):
            same = targets == range(length)  # as for the ranks of a job, mostly
            self._rows.extend(more._rows if same else [targets[row] for row in more._rows])
            self._entries += more._entries
            more = more._decoded
        for row, histogram in itertools.compress(zip(targets, more, strict=False), more):
            self._decoded[row] = histograms.add(self._decoded[row], histogram or {})

    def some(self, wanted: Container[int | None]) -> list[Histogram | None]:
        """A list in which only these rows are sure to be filled. The table at exit needs few."""
        self._passes += 1
        if not self._rows or self._passes > _MOST_PASSES:
            return self._decode()
        found = [
            each and dict(each) if row in wanted else None for row, each in enumerate(self._decoded)
        ]
        self._add_pile(found, wanted)
        return found

    def _decode(self) -> list[Histogram | None]:
        if self._rows:
            self._add_pile(self._decoded, range(len(self)))
            self._rows, self._entries = array("I"), []
        return self._decoded

    def _add_pile(self, into: list[Histogram | None], wanted: Container[int | None]) -> None:
        many = len(self._rows) > _WORTH_NUMPY + _ENTRIES_PER_ROW * len(self)
        for row, shape, counts in (_added_up if many else _one_by_one)(self._rows, self._entries):
            if row in wanted:
                first = ZEROS if _octave(shape) == _ZEROS_OCTAVE else _octave(shape) * PER_OCTAVE
                if found := dict(itertools.compress(enumerate(counts, first), counts)):
                    into[row] = histograms.add(into[row], found)
