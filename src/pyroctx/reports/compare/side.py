"""The runs before a change, or those after it."""

from collections.abc import Sequence

from pyroctx.reports.compare import noise
from pyroctx.reports.compare.calls import Calls
from pyroctx.reports.compare.measures import Measure
from pyroctx.reports.compare.run import Run
from pyroctx.reports.figure import adds_up
from pyroctx.reports.model import time_of
from pyroctx.reports.read.histograms import Histogram


class Side:
    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs = runs
        self.reports = [run.report for run in runs]
        self.folders = [report.folder for report in self.reports]
        self.ranks = sorted({report._ranks for report in self.reports})
        self.rows = {node: row for run in runs for node, row in run.rows.items()}  # of any run
        self._calls = [run.calls() for run in runs]

    def calls(self, node: int) -> list[Calls]:
        """For each run."""
        return [each.get(node) or Calls() for each in self._calls]

    def values(self, node: int, measure: Measure) -> list[float]:
        """For each run that has one. A run that never came to the path has 0 of what adds up."""
        if measure.role == "call":
            values = [calls.usual_call for calls in self.calls(node)]
            return [round(each) for each in values if each is not None]
        values = []
        for run in self.runs:
            if (row := run.rows.get(node)) is None:
                is_zero = not measure.is_of_one_call and (measure.role or adds_up(measure.figure))
                values.append(0 if is_zero else None)
            elif (value := row.get(run.keys[measure.origin], 0)) is not None:
                values.append(time_of(run.report, row) if measure.role == "time" else value)
        return [each for each in values if each is not None]

    def value(self, node: int, measure: Measure) -> float | None:
        return noise.typical(self.values(node, measure), measure.disturbance)

    def typical(self, node: int, attribute: str) -> float:
        """Of an attribute of `Calls`."""
        values = [getattr(calls, attribute) for calls in self.calls(node)]
        return noise.typical(values, disturbance=int(attribute != "count")) or 0

    def histograms(self, node: int, measure: Measure) -> list[Histogram]:
        """Those that a percentile was taken from."""
        return [
            run.rows[node]["_histograms"].get(source[0], {})
            for run in self.runs
            if node in run.rows and (source := measure.histogram(run))
        ]
