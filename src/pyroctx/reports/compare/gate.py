"""Whether a comparison should fail a build."""

import functools
from collections.abc import Iterator, Mapping

from pyroctx.reports import notes
from pyroctx.reports.compare.calls import FENCE
from pyroctx.reports.compare.comparison import Comparison
from pyroctx.reports.compare.measures import Measure
from pyroctx.reports.compare.pace import Pace
from pyroctx.reports.figure import adds_up
from pyroctx.reports.model import Row
from pyroctx.reports.read import readers

RISE, FALL = 1, -1
_USUAL_ROLES = ("time", "median", "call", "fastest", "peak")
_LEAST_BYTES = 1_000_000  # a smaller growth of the peak fails no build


class Gate:
    """`chosen` has the measures to judge by, and the way in which each gets worse.

    A change must be above `share` of the earlier figure, and one in time above `least_ns`.
    """

    def __init__(
        self, found: Comparison, chosen: Mapping[Measure, int], share: float, least_ns: float
    ) -> None:
        self._found, self._chosen, self.share, self._least_ns = found, chosen, share, least_ns
        usual = map(found.columns.with_role, _USUAL_ROLES)
        self.judged = chosen or dict.fromkeys(filter(None, usual), RISE)
        self.obstacles = list(dict.fromkeys(self._obstacles()))
        self.at_even_pace: dict[int, float] = {}  # by a row's id, where only this fails it
        self.failures: list[tuple[Row, Measure]] = []
        self.doubts: list[tuple[Row, Measure]] = []  # above the limit, but perhaps by chance
        for node, row in found.by_node.items() if not self.obstacles else ():
            if row["status"] == "both":
                self._judge(node, row)

    @property
    def status(self) -> int:
        return 2 if self.obstacles else 1 if self.failures else 0

    def _obstacles(self) -> Iterator[str]:
        """Why a verdict would mislead. A run that stopped half way would pass as faster."""
        found = self._found
        yield from found.unlike()
        yield from (gap for report in found.reports for gap in report._gaps)
        before, after = (
            max(each._open / (each._ranks if found.by_slowest_rank else 1) for each in side.reports)
            for side in (found.before, found.after)
        )
        if after > before:
            calls = notes.count(max(each._open for each in found.after.reports), "call")
            yield f"{calls} of {'a' if found.several else 'the'} later run never ended."
        shared = [row for row in found.rows if row["status"] == "both"]
        if not self.judged:
            tools = " or ".join(map(readers.tool_for, ("time", "peak")))
            yield f"the runs share no measure to judge by. Record both under {tools}."
        elif not shared:
            yield "the runs share no path" + (" that matches." if found.filter else ".")
        for each in self._chosen if shared else ():
            if all(row[each.key("change")] is None for row in shared):
                yield f"no path has a figure for {each.name} both before and after."

    def _judge(self, node: int, row: Row) -> None:
        failed: list[Measure] = []
        doubted: list[Measure] = []
        for each, way in self.judged.items():
            change = row.get(each.key("change")) or 0
            if way * change <= 0 or not (self._chosen or self._applies(node, row, each)):
                continue
            limit = max(self.share * abs(row[each.key("before")]), self._least(node, each))
            if abs(change) > limit:
                chances = self._found.chances(node, each, change)
                is_real = any(abs(change) - c.outliers > max(limit, c.spread) for c in chances)
                (failed if is_real else doubted).append(each)
        if not self._chosen:  # those of one call would all say the same
            repeats = [each for each in failed if each.is_of_one_call][1:]
            failed = [each for each in failed if each not in repeats]
        pace = None if failed else self._pace
        if pace and self._is_open(node, row, pace.measure) and pace.growth(node) > self.share:
            failed.append(pace.measure)
            self.at_even_pace[id(row)] = pace.growth(node)
        self.failures += ((row, each) for each in failed)
        if doubted and not failed:
            self.doubts.append((row, doubted[0]))

    @functools.cached_property
    def _pace(self) -> Pace | None:
        median = self._found.columns.with_role("median")
        if not median or self.judged.get(median) != RISE:
            return None
        return Pace(self._found.before, self._found.after, median)

    def _is_open(self, node: int, row: Row, measure: Measure) -> bool:
        """Whether the spread may hide a failure. If not, the other paths just got faster."""
        keys = map(measure.key, ("before", "change", "spread"))
        before, change, spread = (row.get(key) or 0 for key in keys)
        return bool(change + spread > max(self.share * before, self._least(node, measure)))

    def _applies(self, node: int, row: Row, measure: Measure) -> bool:
        """Whether one of the usual measures says something about this path."""
        if not measure.is_of_one_call:
            return True
        sides = self._found.before, self._found.after
        before, after = (side.typical(node, "count") for side in sides)
        if before == after <= min(run.processes for side in sides for run in side.runs):
            return False  # each process calls it once, so the total has said it all
        return measure.role != "fastest" or self._fastest_call_decides(row, measure)

    def _fastest_call_decides(self, row: Row, fastest: Measure) -> bool:
        """A busy machine blurs the usual call far more than the fastest one.

        So the fastest decides where it is like the others, and those may be above the limit too.
        """
        found = self._found
        usual = found.columns.with_role("median") or found.columns.with_role("call")
        if not usual or min(len(found.before.runs), len(found.after.runs)) < 2:
            return False
        before, change, spread = (row[usual.key(k)] or 0 for k in ("before", "change", "spread"))
        is_alike = before <= FENCE * row[fastest.key("before")]
        return bool(is_alike and change + spread > self.share * before)

    def _least(self, node: int, measure: Measure) -> float:
        if measure.figure.unit != "ns":
            return _LEAST_BYTES if measure.role == "peak" else 0
        is_total = adds_up(measure.figure) or measure.is_of_ranks
        if is_total and not measure.is_of_one_call:
            return self._least_ns
        # A microsecond more for each of a million calls is a second.
        after = self._found.after
        values = sum(sum(each.values()) for each in after.histograms(node, measure))
        return self._least_ns / max(1, values / len(after.runs) or after.typical(node, "count"))
