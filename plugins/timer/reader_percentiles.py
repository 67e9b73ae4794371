"""Percentiles of durations from their histogram, as `numpy.percentile` defines them."""

import bisect
import functools
import itertools
import math
from collections.abc import Collection, Mapping


@functools.cache
def _middle(bucket: int) -> float:
    """Of the whole numbers in the bucket. None of them is more than 2.2% away."""
    if bucket < 0:
        return 0
    return math.sqrt(math.ceil(2 ** (bucket / 16)) * (math.ceil(2 ** ((bucket + 1) / 16)) - 1))


def percentiles(
    histogram: Mapping[int, int] | None,
    percents: Collection[int],
    least: int | None,
    greatest: int | None,
) -> list[int | None]:
    """Each lies between two neighbours in the sorted durations.

    `least` and `greatest` are the exact ends, where those are known.
    """
    buckets = sorted(histogram or ())
    if not histogram or not (count := sum(histogram.values())):
        return [None] * len(percents)
    up_to = list(itertools.accumulate(histogram[each] for each in buckets))

    def duration(index: int) -> float:
        middle = _middle(buckets[bisect.bisect(up_to, index)])
        if least is None or greatest is None:
            return middle
        if index == count - 1:
            return greatest
        return min(max(middle, least), greatest) if index else least

    def between(percent: int) -> int:
        index, rest = divmod(percent * (count - 1), 100)
        below = duration(index)
        return round(below + (duration(index + 1) - below) * rest / 100 if rest else below)

    return [*map(between, percents)]
