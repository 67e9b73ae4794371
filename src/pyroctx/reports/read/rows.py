"""The figures in a file's rows, by column."""

from __future__ import annotations

import contextlib
import itertools
from array import array

from pyroctx.reports.read import columns, counts, histogram_column
from pyroctx.reports.read.files import ROOT, BadFile, File, release_pages
from pyroctx.reports.read.histogram_column import HistogramColumn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any


def read(file: File) -> tuple[Sequence[int], Sequence[int], dict[str, Sequence[Any]]]:
    """Each row's path id, thread id and values. A running job's are those of this moment."""
    width = 1 + sum(column.words for column in file._declared)
    size, data = 8 * width, file.data
    if file._shortest_row < size:
        raise BadFile("damaged: a row is too short for its columns")
    packed = bytearray().join([data[offset : offset + size] for offset in file._rows])
    counted = _histograms(file, packed, size) if file._histograms else {}
    release_pages(data)
    ids = memoryview(packed).cast("I")
    paths, threads = (array("I", ids[at :: 2 * width].tobytes()) for at in (0, 1))
    if set(paths).difference(file.paths, [ROOT]):
        raise BadFile("damaged: a row has an unknown path")

    words, first = memoryview(packed).cast("Q"), 1
    values: dict[str, Sequence[Any]] = {}
    for column in file._declared:
        try:
            if column.name in counted:
                values[column.name] = counted[column.name]
            elif column.figure:
                values[column.name] = columns.decode(column, words, first, width)
        except ValueError:
            raise BadFile(f"damaged: its column {column.name} holds what is no number") from None
        first += column.words
    if file._counts:
        try:
            values |= counts.read(file.data, file._counts, file.labels, paths, threads)
        except (KeyError, ValueError):
            raise BadFile("damaged: a count is impossible") from None
    return paths, threads, values


def _rows_of(file: File, ids: list[int], packed: bytearray, size: int) -> list[int]:
    """The row for each entry. Counts of a thread that has no row for their path add an empty row.

    A running job may have added entries for paths that we have not read. The list ends there.
    """
    rows = dict(zip(memoryview(packed).cast("Q")[:: size // 8].tolist(), itertools.count()))
    with contextlib.suppress(KeyError):
        return [*map(rows.__getitem__, ids)]
    found = []
    for each in ids:
        if each not in rows:
            if not file._end_ns and each & 0xFFFFFFFF not in file.paths:
                break
            rows[each] = len(packed) // size
            packed += each.to_bytes(size, "little")
        found.append(rows[each])
    return found


def _histograms(file: File, packed: bytearray, size: int) -> dict[str, HistogramColumn]:
    """By column."""
    entries = b"".join([file.data[start:end] for start, end in file._histograms])
    ids, shapes = histogram_column.ids_and_shapes(entries)
    rows = _rows_of(file, ids, packed, size)
    by_column: dict[str, set[int]] = {}
    for shape in (distinct := set(shapes)):
        try:
            column = file._declared[histogram_column.column_of(shape)]
            if column.figure:
                if column.rule != "histogram":
                    raise ValueError
                histogram_column.check(shape, entries)
                by_column.setdefault(column.name, set()).add(shape)
        except (IndexError, ValueError):
            raise BadFile("damaged: a histogram is impossible") from None

    def column_with(own: set[int]) -> HistogramColumn:
        length, each = len(packed) // size, histogram_column.ENTRY.size
        if own == distinct:
            return HistogramColumn(length, rows, entries[: len(rows) * each])
        chosen = [at for at in range(len(rows)) if shapes[at] in own]
        theirs = b"".join(entries[at * each : (at + 1) * each] for at in chosen)
        return HistogramColumn(length, [rows[at] for at in chosen], theirs)

    return {name: column_with(own) for name, own in by_column.items()}
