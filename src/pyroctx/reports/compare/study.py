"""A scaling study: each path's time against the ranks, or against another key of the runs."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pyroctx.hooks import ConfigError
from pyroctx.reports import notes
from pyroctx.reports.compare import noise
from pyroctx.reports.compare.run import WHOLE, Run
from pyroctx.reports.model import DEVICE_KIND, Row, key_of, time_of
from pyroctx.reports.read import readers, runs, series
from pyroctx.reports.read.facts import Facts
from pyroctx.reports.read.tree import Tree
from pyroctx.reports.views import View

GOOD = 0.8  # the least efficiency of a path that still scales
_POWERS = {"strong": -1, "weak": 0, "linear": 1}  # of the key, in the ideal time
_MATTERS = 0.05  # a path that loses a smaller share of the run is not blamed
_MOST_BLAMED = 3
_NEVER_ALIKE = ("run", "started", "job")
_FOLLOW_THE_SIZE = ("hosts", "processes", "cpus")

Times = list[float | None]  # one for each point


@dataclass
class Point:
    """The runs that have one value of the key."""

    value: float | str
    runs: list[Run]


@dataclass
class Curve:
    path: list[str]
    kind: str
    times: Times  # None where the path was not entered
    own: Times  # without the children's


def _typical(values: Sequence[float | None]) -> float | None:
    return noise.typical([each for each in values if each is not None], disturbance=1)


def _is_whole(run: Run) -> bool:
    return not (run.report._gaps or run.report._open)


def _differences(found: Sequence[Facts], ignored: Sequence[str]) -> dict[str, list[str]]:
    """The keys in which the runs differ, with their values."""
    every = [each.by_key() for each in found]
    keys = dict.fromkeys(key for each in every for key in each if key not in ignored)
    values = {k: dict.fromkeys(series.comparable(each.get(k)) for each in every) for k in keys}
    return {
        key: ["none" if each is None else str(each) for each in has]
        for key, has in values.items()
        if len(has) > 1
    }


class Study:
    def __init__(
        self,
        found: Sequence[Facts],
        by: str,
        ideal: str,
        view: View,
        filter: re.Pattern[str] | None,
    ) -> None:
        self.key, self.ideal = series.key_in(by, found, "--by"), ideal
        self.view, self.filter = view, filter
        self.notes: list[str] = []
        self.points = self._load(found, view)
        if len(self.points) < 2:
            others = ", ".join(_differences(found, (*_NEVER_ALIKE, self.key)))
            raise ConfigError(
                "\n".join(
                    [
                        f"a study needs runs with two values of {self.key} or more, and these have"
                        f" {len(self.points)}."
                        + f" They differ in {others}: give one with --by."
                        * bool(others),
                        *self.notes,
                    ]
                )
            )
        sizes = [each.value for each in self.points if not isinstance(each.value, str)]
        self._ideal_shares: list[float] = []  # of the first point's time
        if len(sizes) == len(self.points) and min(sizes) > 0:
            self._ideal_shares = [(each / sizes[0]) ** _POWERS[ideal] for each in sizes]
        else:
            self.notes.append(
                f"{self.key} is not always a number above 0, so there is no efficiency."
            )

        heads = {n: row for p in self.points for run in p.runs for n, row in run.rows.items()}
        curves = [self._curve(node, head) for node, head in heads.items() if node != WHOLE]
        self.curves = [
            each
            for each in curves
            if any(each.times) and (not filter or filter.search("/".join(each.path)))
        ]
        self.curves.sort(key=lambda each: [-(time or 0) for time in reversed(each.times)])
        self.wall, unmarked = (
            [_typical([getattr(run.report, name) for run in point.runs]) for point in self.points]
            for name in ("wall_ns", "unmarked_ns")
        )
        wholes = [*(each.times for each in self.curves), *[self.wall] * (not filter)]
        self._least_loss = _MATTERS * max((each[-1] or 0 for each in wholes), default=0)
        self.unmarked = Curve([], "", unmarked, unmarked)
        self.suspects = self.curves + [self.unmarked] * (not filter and None not in unmarked)

    def _load(self, found: Sequence[Facts], view: View) -> list[Point]:
        tree = Tree()
        by_value: dict[float | str, dict[Run, Facts]] = {}
        for facts in found:
            if (value := series.comparable(facts.by_key().get(self.key))) is None:
                self.notes.append(f"{facts.name} has no {self.key}, and is left out.")
            elif run := self._read(facts, view, tree):
                by_value.setdefault(value, {})[run] = facts
        points: list[Point] = []
        used: list[Facts] = []
        for value, group in by_value.items():
            # A run that stopped half way would count as the fastest.
            kept = [run for run in group if _is_whole(run)] or [*group]
            for run, facts in group.items():
                said = run.report.notes if run in kept else ["it is not whole, and is left out."]
                self.notes += (f"{facts.name}: {note}" for note in said)
            points.append(Point(value, kept))
            used += map(group.__getitem__, kept)
        self.notes += self._other_differences(used) if len(points) > 1 else ()
        if not any(isinstance(each.value, str) for each in points):
            points.sort(key=lambda each: each.value)
        return points

    def _read(self, facts: Facts, view: View, tree: Tree) -> Run | None:
        try:
            run = Run(facts.folder, view, tree)
        except runs.NoRun as error:
            self.notes += str(error).splitlines()
            return None
        if not (run.report._time or run.report._device_time):
            self.notes.append(
                f"{facts.name} has no times, and is left out. Record it under"
                f" {readers.tool_for('time')}."
            )
            return None
        run.keep_slowest("thread")
        return run

    def _other_differences(self, used: Sequence[Facts]) -> Iterator[str]:
        """The study would put their effect down to the key."""
        settings = [key for each in used for key in each.threads if key.endswith("_NUM_THREADS")]
        ignored = (*_NEVER_ALIKE, *_FOLLOW_THE_SIZE, *settings, self.key)
        ignored += ("threads",) * (self.key in (*settings, "cpus"))
        ignored += ("ranks",) * (self.key in _FOLLOW_THE_SIZE)
        for key, values in _differences(used, ignored).items():
            yield (
                f"the runs also differ in {key} ({notes.listing(values, 4)})."
                " If that matters, choose with --where."
            )

    def _curve(self, node: int, head: Row) -> Curve:
        def times(own: bool) -> Times:
            def of(run: Run) -> float | None:
                if not (row := run.rows.get(node)):
                    return None
                key = own and row["kind"] != DEVICE_KIND and key_of(run.report, "self_time")
                return row[key] if key else time_of(run.report, row)

            return [_typical([*map(of, point.runs)]) for point in self.points]

        return Curve(head["path"], head["kind"], times(own=False), times(own=True))

    def speedups(self, times: Times) -> Times:
        return [times[0] / each if times[0] and each else None for each in times]

    def efficiencies(self, times: Times) -> Times:
        if not self._ideal_shares:
            return [None] * len(times)
        pairs = zip(self.speedups(times), self._ideal_shares, strict=True)
        return [speedup and speedup * share for speedup, share in pairs]

    def lost(self, times: Times) -> Times:
        """The time beyond the ideal. All is lost of a path that the first point does not have."""
        if not self._ideal_shares:
            return [None] * len(times)
        pairs = zip(times, self._ideal_shares, strict=True)
        return [time and round(time - (times[0] or 0) * share) for time, share in pairs]

    def culprits(self) -> list[tuple[Curve, int]]:
        """The paths whose own time loses most at the last point, and where each stops scaling.

        Their own, or the outermost region would always be to blame.
        """
        found = []
        for curve in self.suspects:
            pairs = zip(curve.own, self.lost(curve.own), strict=True)
            scales = [not time or (lost or 0) <= (1 - GOOD) * time for time, lost in pairs]
            if not scales[-1] and (self.lost(curve.own)[-1] or 0) >= self._least_loss:
                found.append((curve, len(scales) - scales[::-1].index(True)))
        found.sort(key=lambda each: -(self.lost(each[0].own)[-1] or 0))
        return found[:_MOST_BLAMED]

    @property
    def has_efficiency(self) -> bool:
        return bool(self._ideal_shares)
