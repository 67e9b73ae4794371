"""How large a difference can come about by chance. Each spread holds about 95% of them."""

import functools
import math
import statistics
from collections.abc import Sequence

from pyroctx.reports.read import histograms
from pyroctx.reports.read.histograms import Histogram

_STANDARD_ERRORS = 2


@functools.lru_cache(maxsize=1024)
def _student(freedom: float) -> float:
    """Student's t at 97.5%, to within 2%."""
    return _STANDARD_ERRORS + sum(c / freedom**n for n, c in enumerate((2.33, 2.7, 2.7, 3), 1))


def of_variance(variance: float, freedom: float = math.inf) -> float:
    """A variance that comes from few values is itself uncertain, which widens the spread."""
    return _student(max(1, freedom)) * math.sqrt(max(0, variance))


def _trimmed(values: Sequence[float], disturbance: int) -> tuple[list[float], list[float]]:
    """The values that count, and a stand-in for each of the others: the nearest that counts.

    A busy machine only ever adds time, so the fastest runs are the truest.
    """
    ordered = sorted(values, reverse=disturbance < 0)
    first, last = (0, 2 * len(values) // 5) if disturbance else (len(values) // 5,) * 2
    kept = ordered[first : len(values) - last]
    return kept, [kept[0]] * first + [kept[-1]] * last


def typical(values: Sequence[float], disturbance: int) -> float | None:
    """The figure for several runs: a mean that a disturbed run does not move.

    `disturbance` is how a busy machine moves the figure: up (1), down (-1), or either way (0).
    """
    if len(values) < 2:
        return values[0] if values else None
    kept = _trimmed(values, disturbance)[0]
    mean = sum(kept) / len(kept)
    return round(mean) if all(isinstance(each, int) for each in values) else mean


def between_runs(before: Sequence[float], after: Sequence[float], disturbance: int) -> float:
    """The spread of the difference between two `typical` figures: Yuen's test, pooled."""
    if not before or not after or len(before) == len(after) == 1:
        return 0
    scatter, sizes = 0.0, []
    for values in (before, after):
        kept, stand_ins = _trimmed(values, disturbance)
        winsorized = kept + stand_ins
        mean = statistics.fmean(winsorized)
        scatter += sum((each - mean) ** 2 for each in winsorized)
        sizes.append(len(kept))
    freedom = sum(sizes) - 2
    return of_variance(scatter / freedom * sum(1 / size for size in sizes), freedom)


def percentile_reach(
    parts: Sequence[Histogram], percent: int, value: float, warm_ups: int, way: int
) -> float:
    """How far above `value` (way 1) or below it (way -1) the true percentile may lie.

    It goes by the order of the values, so it does not matter how far out an outlier is.
    """
    histogram: Histogram = {}
    for each in parts:
        histograms.add(histogram, each)
    if not (count := sum(histogram.values())):
        return 0
    margin = of_variance(percent * (100 - percent) / count) + 100 / count
    # To reach up to a warm-up would hide any change in a high percentile.
    highest = 100 - 100 * (warm_ups + 0.5) / count if count >= 10 * warm_ups else 100
    far = histograms.percentile(histogram, min(percent + way * margin, highest)) or 0
    return max(0, way * (far - value))
