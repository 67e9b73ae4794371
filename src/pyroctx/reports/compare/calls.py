"""A path's calls without their outliers, such as a warm-up or a stall."""

from collections import Counter
from dataclasses import dataclass

from pyroctx.reports.read import histograms
from pyroctx.reports.read.histograms import Histogram

FENCE = 2  # an outlier takes this many times as long as a usual call
# More slow calls than this in each process are a trend, which the total's spread no longer hides.
_MOST_OUTLIERS = 4
BUCKET = 0.05  # a little more than the width of a histogram's bucket, as a share


@dataclass
class Calls:
    count: int = 0
    total: float = 0
    variance: float = 0  # of the total, were the calls independent
    fastest: float = 0
    outliers: int = 0
    excess: float = 0  # what the outliers took beyond usual calls
    usual_variance: float = 0  # of the total less the excess
    stall: float = 0  # the excess of each process's slowest call that is no warm-up

    @property
    def usual_total(self) -> float:
        return self.total - self.excess

    @property
    def usual_call(self) -> float | None:
        return self.usual_total / self.count if self.count else None

    def _set_aside(self, outliers: int, rest: float, scatter: float) -> None:
        """The other calls took `rest`, and `scatter` is the sum of their squared deviations."""
        scale = self.count / (self.count - outliers)
        self.outliers, self.excess = outliers, self.total - rest * scale
        self.usual_variance = max(0, scatter) * scale**2

    def set_aside_slowest(self, longest: float) -> None:
        """With no histogram, only the slowest call is known."""
        others, rest = self.count - 1, self.total - longest
        if others > 1 and 0 < FENCE * rest < longest * others:
            own = (longest - self.total / self.count) ** 2 * self.count / others
            self._set_aside(1, rest, self.variance - own)

    def set_aside_outliers(
        self, histogram: Histogram, longest: float, processes: int, warms_up: bool
    ) -> None:
        """`warms_up` says that the slowest call was a first call."""
        counts: Counter[int] = Counter()
        for bucket in sorted(histogram, reverse=True):
            counts[_middle(bucket)] += histogram[bucket]
        # In a flat list, a name that recurses has calls that its total leaves out.
        if abs(_sum(counts) - self.total) > BUCKET * self.total:
            return
        fence = FENCE * (histograms.percentile(histogram, 50) or 0)
        slow: list[float] = []
        for time in [time for time in counts if time > fence]:
            taken = min(counts[time], _MOST_OUTLIERS * processes - len(slow))
            slow += [time] * taken
            counts[time] -= taken
        kept, rest = self.count - len(slow), _sum(counts)
        if not slow or kept < 1:
            return
        scatter = sum(count * (time - rest / kept) ** 2 for time, count in counts.items())
        scatter = min(scatter, self.variance)  # which leaves out how ranks differ
        if len(slow) == 1 and longest < self.total:
            rest = self.total - longest
        else:  # the histogram says how the total divides, to within a bucket
            share = rest / (rest + sum(slow))
            rest = share * self.total
            scatter += (BUCKET / 2 * rest * (1 - share)) ** 2
        self._set_aside(len(slow), rest, scatter)
        self.stall = sum(time - rest / kept for time in slow[warms_up * processes :][:processes])


def _middle(bucket: int) -> int:
    return histograms.percentile({bucket: 1}, 50) or 0


def _sum(counts: dict[int, int]) -> float:
    return sum(time * count for time, count in counts.items())
