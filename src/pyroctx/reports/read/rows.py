"""The figures in a file's rows, by column."""

from __future__ import annotations

import mmap
from array import array

from pyroctx.reports.read import columns, counts, histograms
from pyroctx.reports.read.files import ROOT, BadFile, File

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any


def read(file: File) -> tuple[Sequence[int], Sequence[int], dict[str, Sequence[Any]]]:
    """Each row's path id, thread id and values. A running job's are those of this moment."""
    width = 1 + sum(column.words for column in file._declared)
    size, data, packed = 8 * width, file.data, bytearray()
    if file._shortest_row < size:
        raise BadFile("damaged: a row is too short for its columns")
    for offset in file._rows:
        packed += data[offset : offset + size]
    counted = _histograms(file, packed, size) if file._histograms else {}
    if isinstance(data, mmap.mmap):
        data.madvise(mmap.MADV_DONTNEED)  # or its pages count as the reader's memory
    ids = memoryview(packed).cast("I")
    paths, threads = (array("I", ids[at :: 2 * width].tobytes()) for at in (0, 1))
    if set(paths).difference(file.paths, [ROOT]):
        raise BadFile("damaged: a row has an unknown path")

    words, first = memoryview(packed).cast("Q"), 1
    values: dict[str, Sequence[Any]] = {}
    for column in file._declared:
        try:
            if column.name in counted:
                values[column.name] = [*map(counted[column.name].get, range(len(paths)))]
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


def _histograms(
    file: File, packed: bytearray, size: int
) -> dict[str, dict[int, histograms.Histogram]]:
    """By column and row. Counts of a thread that has no row for their path add an empty row."""
    rows = {bytes(packed[at : at + 8]): at // size for at in range(0, len(packed), size)}
    found: dict[str, dict[int, histograms.Histogram]] = {}
    for offset in file._histograms:
        _, _, index, octave, *counts = histograms.RECORD.unpack_from(file.data, offset)
        if not any(counts):  # a running job may not have filled it in yet
            continue
        try:
            column = file._declared[index]
            if not column.figure:
                continue
            if column.rule != "histogram":
                raise ValueError
            buckets = histograms.of_octave(octave, counts)
        except (IndexError, ValueError):
            raise BadFile(f"damaged: the histogram at byte {offset - 8} is impossible") from None
        ids = file.data[offset : offset + 8]
        if ids not in rows:
            rows[ids] = len(packed) // size
            packed += ids.ljust(size, b"\0")
        by_row = found.setdefault(column.name, {})
        by_row[rows[ids]] = histograms.add(by_row.get(rows[ids]), buckets)
    return found
