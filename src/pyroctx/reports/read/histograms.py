"""Histograms with 16 buckets for each doubling. They merge exactly, by adding their counts."""

import bisect
import functools
import itertools
import math
from collections.abc import Collection, Mapping

from pyroctx.reports.units import split

# The count in each bucket that has any. Bucket i holds the values from 2 ** (i / 16) on.
Histogram = dict[int, int]

PERCENTILES = (50, 90, 99)
PER_OCTAVE = 16
ZEROS = -1  # the bucket; it sorts before all others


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
                return 0 if bucket == ZEROS else round(2 ** ((bucket + 0.5) / PER_OCTAVE))
    return None


@functools.cache
def middle(bucket: int) -> float:
    """Of the whole numbers in the bucket. None of them is more than 2.2% away."""
    if bucket == ZEROS:
        return 0
    first, beyond = (math.ceil(2 ** (edge / PER_OCTAVE)) for edge in (bucket, bucket + 1))
    return math.sqrt(first * (beyond - 1))


def percentiles(
    histogram: Mapping[int, int] | None,
    percents: Collection[float],
    least: int | None = None,
    greatest: int | None = None,
) -> list[float | None]:
    """As `numpy.percentile` gives them: each lies between two neighbours in the sorted values.

    `least` and `greatest` are the exact ends, if those are known.
    """
    buckets = sorted(histogram or ())
    if not histogram or not (count := sum(histogram.values())):
        return [None] * len(percents)
    up_to = list(itertools.accumulate(histogram[each] for each in buckets))

    def value(index: int) -> float:
        found = middle(buckets[bisect.bisect(up_to, index)])
        if greatest is not None and (index == count - 1 or found > greatest):
            return greatest
        return least if least is not None and (index == 0 or found < least) else found

    def between(percent: float) -> float:
        index, rest = divmod(percent * (count - 1), 100)
        found = value(int(index))
        if rest:
            found += (value(int(index) + 1) - found) * rest / 100
        # Below 100, rounding to a whole number could take the error past 3%.
        return round(found) if found >= 100 or found == int(found) else float(f"{found:.3g}")

    return [*map(between, percents)]


def percentile_name(name: str, percent: int) -> str:
    """As in latency_p50_ns."""
    stem, ending = split(name, None)
    return f"{stem}_p{percent}{ending}"
