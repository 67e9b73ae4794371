"""Histograms with 16 buckets for each doubling. They merge exactly, by adding their counts."""

import struct

from pyroctx.reports.units import split

# The count in each bucket that has any. Bucket i holds the values from 2 ** (i / 16) on.
Histogram = dict[int, int]

PERCENTILES = (50, 90, 99)
_PER_OCTAVE = 16
_ZEROS = -1  # the bucket; it sorts before all others
_ZEROS_OCTAVE = 64  # in a file
RECORD = struct.Struct(f"<IIHH4x{_PER_OCTAVE}I")  # path, thread, column, octave, counts


def of_octave(octave: int, counts: list[int]) -> Histogram:
    """Raises ValueError."""
    if octave < _ZEROS_OCTAVE:
        return {i: count for i, count in enumerate(counts, octave * _PER_OCTAVE) if count}
    if octave > _ZEROS_OCTAVE or any(counts[1:]):
        raise ValueError
    return {_ZEROS: counts[0]}


def add(into: Histogram | None, more: Histogram) -> Histogram:
    """Changes `into`, and never keeps `more`."""
    if into is None:
        return dict(more)
    for bucket, count in more.items():
        into[bucket] = into.get(bucket, 0) + count
    return into


def percentile(histogram: Histogram | None, percent: float) -> int | None:
    """The geometric middle of the first bucket that has this share of the values at or below it."""
    if histogram:
        missing = percent * sum(histogram.values())
        for bucket in sorted(histogram):
            missing -= 100 * histogram[bucket]
            if missing <= 0:
                return 0 if bucket == _ZEROS else round(2 ** ((bucket + 0.5) / _PER_OCTAVE))
    return None


def percentile_name(name: str, percent: int) -> str:
    """As in latency_p50_ns."""
    stem, ending = split(name, None)
    return f"{stem}_p{percent}{ending}"
