"""Tells a slower path from a slower machine, which slows all the paths of a run alike."""

import statistics

from pyroctx.reports.compare import noise
from pyroctx.reports.compare.measures import Measure
from pyroctx.reports.compare.side import Side

_LEAST_RUNS, _LEAST_PATHS, _LEAST_CALLS = 3, 3, 10


class Pace:
    """How slow the machine was in each run, by the usual path's time for one call."""

    def __init__(self, before: Side, after: Side, measure: Measure) -> None:
        self.measure, self._split = measure, len(before.runs)
        self._values: dict[int, list[float]] = {}
        if min(len(before.runs), len(after.runs)) >= _LEAST_RUNS:
            for node in before.rows.keys() & after.rows.keys():
                values = before.values(node, measure) + after.values(node, measure)
                calls = min(each.count for each in before.calls(node) + after.calls(node))
                is_whole = len(values) == len(before.runs) + len(after.runs) and all(values)
                if is_whole and calls >= _LEAST_CALLS:
                    self._values[node] = values
        slowness = ([each / min(values) for each in values] for values in self._values.values())
        self._paces = [statistics.median(run) for run in zip(*slowness, strict=True)]

    def growth(self, node: int) -> float:
        """By what share the path is slower at an even pace, or 0 if chance may explain it."""
        if node not in self._values or len(self._values) < _LEAST_PATHS:
            return 0
        even = [value / pace for value, pace in zip(self._values[node], self._paces, strict=True)]
        before, after = even[: self._split], even[self._split :]
        was, now = (noise.typical(side, disturbance=0) or 0 for side in (before, after))
        return now / was - 1 if now - was > noise.between_runs(before, after, disturbance=0) else 0
