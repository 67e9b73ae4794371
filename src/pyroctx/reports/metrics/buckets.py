"""The buckets that a histogram is served in.

They are the same for every path and from the first scrape on. Prometheus can then add paths, and
`rate` never meets a bucket that is younger than its neighbours.
"""

import bisect
import functools
import math

from pyroctx.reports.read.histograms import Histogram

FINEST = 16  # buckets to a doubling, as in the files
_FIRST_OCTAVE_OF_NS, _LAST_OCTAVE = 10, 40  # from a microsecond to 18 minutes


def _start(bucket: int) -> int:
    """The least whole number in a bucket of the files. Bucket -1 holds the zeros."""
    return math.ceil(2 ** (bucket / FINEST)) if bucket >= 0 else 0


@functools.cache
def bounds(unit: str | None, per_doubling: int) -> list[int]:
    """Each is the last whole number before a bucket of the files, so counts up to it are exact."""
    first = _FIRST_OCTAVE_OF_NS * FINEST if unit == "ns" else 0
    starts = range(first, _LAST_OCTAVE * FINEST + 1, FINEST // per_doubling)
    return sorted({_start(bucket) - 1 for bucket in starts})


def regroup(histogram: Histogram, limits: list[int]) -> dict[int, int]:
    """The counts by their index in `limits`. One past the end stands for infinity."""
    counts: dict[int, int] = {}
    for bucket, count in histogram.items():
        index = bisect.bisect_left(limits, _start(bucket))
        counts[index] = counts.get(index, 0) + count
    return counts


def estimated_sum(histogram: Histogram) -> float:
    return sum(
        count * math.sqrt(_start(bucket) * max(0, _start(bucket + 1) - 1))
        for bucket, count in histogram.items()
    )
