"""The figures that all the runs of a comparison have."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from pyroctx.hooks import ConfigError
from pyroctx.reports import units
from pyroctx.reports.compare.run import BUILT_IN, Run
from pyroctx.reports.figure import UNMERGED, Figure
from pyroctx.reports.model import RANK_KEYS, ToolId, key_of
from pyroctx.support.variables import suggestion

# A column is the same one if its tool and its name there are: its key can differ between runs.
Origin = tuple[ToolId, str]

_OF_ONE_CALL = {"median": (BUILT_IN, "p50_ns"), "fastest": (BUILT_IN, "min_ns")}  # by role
_LEADING = {"time": ("time", "device_time"), "calls": ("calls",), "peak": ("peak",)}  # roles


@dataclass(frozen=True)
class Measure:
    name: str
    ending: str  # of its keys, as in time_before_ns
    figure: Figure
    origin: Origin
    role: str = ""  # "time", "calls", "peak"; for one call's time "fastest", "median" and "call"
    sampled: bool = False

    def key(self, side: str) -> str:
        return f"{self.name}_{side}{self.ending}"

    @property
    def heading(self) -> str:
        return units.heading(self.name + self.ending, self.figure.unit)

    @property
    def is_of_ranks(self) -> bool:
        return self.origin[0] == BUILT_IN and self.origin[1] in RANK_KEYS

    @property
    def is_always_given(self) -> bool:
        return bool(self.role) or (self.figure.diff and not self.is_of_ranks)

    @property
    def is_rate(self) -> bool:
        return self.origin[1].startswith(units.RATE_PREFIX)

    @property
    def is_of_one_call(self) -> bool:
        return self.role in (*_OF_ONE_CALL, "call")

    @property
    def disturbance(self) -> int:
        """The way in which a busy machine moves it."""
        return -1 if self.is_rate else int(self.figure.unit == "ns")

    def histogram(self, run: Run) -> tuple[str, int] | None:
        """For a percentile: its histogram's name in the run's rows, and which percentile it is."""
        found = re.fullmatch(r"(?:(.*)_)?p(\d\d)(_ns|_bytes|)", run.keys[self.origin])
        return (found[1] + found[3] if found[1] else "time", int(found[2])) if found else None


def _alike(old: Figure, new: Figure) -> bool:
    merge_alike = old.merge == new.merge or UNMERGED in (old.merge, new.merge)
    return merge_alike and (old.unit, old.inclusive) == (new.unit, new.inclusive)


class Measures:
    def __init__(self, runs: Sequence[Run]) -> None:
        self._runs = runs
        self.shared: dict[Origin, Figure] = {}
        self.redeclared: list[str] = []  # keys
        for origin in runs[0].keys:
            if all(origin in run.keys for run in runs):
                *others, last = (run.report.columns[run.keys[origin]] for run in runs)
                if all(_alike(each, last) for each in others):
                    self.shared[origin] = last
                else:
                    self.redeclared.append(runs[-1].keys[origin])
        self.all: list[Measure] = []  # the time, the calls and the peak first
        left = dict(self.shared)
        for name, roles in _LEADING.items():
            if origins := [each for each in map(self.origin_of, roles) if each in left and each]:
                figure = left[origins[0]]
                ending = units.SUFFIXES[figure.unit or "count"]
                sampled = any(map(self._is_sampled, origins))
                self.all.append(Measure(name, ending, figure, origins[0], name, sampled))
                left = {origin: each for origin, each in left.items() if origin not in origins}
        if (time := self.with_role("time")) and self.with_role("calls"):
            for role, origin in _OF_ONE_CALL.items():
                if left.pop(origin, None):
                    self.all.append(replace(self._of(origin), role=role))
            self.all.append(replace(time, name="call", role="call"))
        # Those that `diff` shows by itself have the first choice of a name.
        for origin in sorted(left, key=lambda origin: not left[origin].diff):
            self.all.append(self._of(origin))

    def origin_of(self, role: str) -> Origin | None:
        report = self._runs[0].report
        return report._origins.get(key_of(report, role) or "")

    def with_role(self, role: str) -> Measure | None:
        return next((each for each in self.all if each.role == role), None)

    def _is_sampled(self, origin: Origin) -> bool:
        return any(run.keys[origin] in run.report._sampled for run in self._runs)

    def _of(self, origin: Origin) -> Measure:
        figure = self.shared[origin]
        name, ending = units.split(self._runs[-1].keys[origin], figure.unit)
        while any((each.name, each.ending) == (name, ending) for each in self.all):
            name = f"{origin[0][1]}.{name}"
        return Measure(name, ending, figure, origin, sampled=self._is_sampled(origin))

    def _find(self, given: str) -> Measure | None:
        names = {each.heading: each for each in reversed(self.all)}
        names |= {each.name: each for each in reversed(self.all)}
        names |= {each.name + each.ending: each for each in self.all}
        keys = self._runs[-1].keys
        names |= {keys[each.origin]: each for each in self.all if each.role != "call"}
        loose = (
            each
            for name, each in names.items()
            if units.normalized(name) == units.normalized(given)
        )
        return names.get(given.strip()) or next(loose, None)

    def named(self, lists: Iterable[str]) -> list[Measure]:
        """Each entry is a column's key or heading, or a list of those. Raises ConfigError."""
        found: list[Measure] = []
        for text in lists:
            entries = [text] if self._find(text) else re.split("[,;]", text)
            for entry in [each.strip() for each in entries if each.strip()] or [text]:
                words = [entry] if self._find(entry) else entry.split()
                if not words or not all(map(self._find, words)):
                    names = [each.name for each in self.all]
                    raise ConfigError(
                        f"cannot judge: no column named {entry!r} is in all the runs."
                        f"{suggestion(entry, names)} They share {', '.join(names) or 'none'}."
                    )
                found += filter(None, map(self._find, words))
        return found
