"""What changed between two runs, and whether that should fail a build."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from pyroctx.reports import notes, shapes, units
from pyroctx.reports.figure import UNMERGED, Figure, adds_up
from pyroctx.reports.model import DEVICE_KIND, Report, Row, key_of, time_of
from pyroctx.reports.read import readers
from pyroctx.reports.read.files import ROOT
from pyroctx.reports.read.tree import Tree

_STANDARD_ERRORS = 2  # about 95%
_LEAST_BYTES = 1_000_000  # a smaller growth fails no build
_TIMES = ("time", "device_time")  # roles


@dataclass(frozen=True, eq=False)
class Measure:
    """A figure that both runs have."""

    name: str
    ending: str  # of its keys, as in time_before_ns
    figure: Figure
    keys: tuple[str, str]  # in the rows of each run
    role: str = ""  # "time", "calls" or "peak"; the gate goes by the first and the last
    sampled: bool = False

    def key(self, side: str) -> str:
        return f"{self.name}_{side}{self.ending}"


def _by_node(report: Report, tree: Tree) -> dict[int, Row]:
    nodes = [ROOT]
    for row, parent in zip(report, shapes.parents_of(report)[1:], strict=True):
        nodes.append(tree.child(nodes[parent], row["path"][-1], row["kind"]))
    return dict(zip(nodes[1:], report, strict=True))


def _whole(report: Report, self_time: str) -> Row:
    """So that time which a new path adds is seen, and a renamed path is no regression."""
    rows = [row for row in report if row["kind"] != DEVICE_KIND]
    return {
        "path": ["(all paths)"],
        "kind": "region",
        report._time or "": sum(row[self_time] or 0 for row in rows),
        "_variance": sum(row["_variance"] for row in rows if len(row["path"]) == 1),
    }


def _alike(old: Figure, new: Figure) -> bool:
    merge_alike = old.merge == new.merge or UNMERGED in (old.merge, new.merge)
    return merge_alike and (old.unit, old.inclusive) == (new.unit, new.inclusive)


@dataclass
class Comparison:
    before: Report
    after: Report
    filter: re.Pattern[str] | None = None
    rows: list[Row] = field(init=False)  # the largest change first
    whole: Row | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        before, after = self.before, self.after
        self.sampled = bool(before._sampled or after._sampled)
        # A column is the same one if its tool and its name there are: its key can differ.
        later = {origin: key for key, origin in after._origins.items()}
        pairs = {key: later[origin] for key, origin in before._origins.items() if origin in later}
        self._shared = {
            old: new
            for old, new in pairs.items()
            if _alike(before.columns[old], after.columns[new])
        }
        self._redeclared = [new for old, new in pairs.items() if old not in self._shared]
        self.measures = self._measures()
        self.time = next((each for each in self.measures if each.role == "time"), None)

        tree = Tree()
        old, new = _by_node(before, tree), _by_node(after, tree)
        rows = (self._row(old.get(node), new.get(node), self.measures) for node in old | new)
        self.rows = [
            row for row in rows if not self.filter or self.filter.search("/".join(row["path"]))
        ]
        self.rows.sort(key=lambda row: [-abs(row[m.key("change")] or 0) for m in self.measures])
        own = key_of(before, "self_time")
        if not self.filter and self.time and own in self._shared:
            wholes = _whole(before, own), _whole(after, self._shared[own])
            self.whole = self._row(*wholes, [self.time])

    def _measures(self) -> list[Measure]:
        """The time, the calls and the peak first, and then every other column."""
        before, after = self.before, self.after
        found: list[Measure] = []
        left = dict(self._shared)
        for name, roles in (("time", _TIMES), ("calls", ["calls"]), ("peak", ["peak"])):
            if keys := [key for role in roles if (key := key_of(before, role)) in left and key]:
                figure, pair = before.columns[keys[0]], (keys[0], left[keys[0]])
                sampled = any(k in before._sampled or left[k] in after._sampled for k in keys)
                ending = units.SUFFIXES[figure.unit or "count"]
                found.append(Measure(name, ending, figure, pair, name, sampled))
                left = {old: new for old, new in left.items() if old not in keys}
        for old, new in left.items():
            if (figure := after.columns[new]).diff:
                name, ending = units.split(new, figure.unit)
                while any((each.name, each.ending) == (name, ending) for each in found):
                    name = f"{after._origins[new][0][1]}.{name}"
                sampled = old in before._sampled or new in after._sampled
                found.append(Measure(name, ending, figure, (old, new), sampled=sampled))
        return found

    def _value(self, side: int, row: Row | None, measure: Measure) -> float | None:
        if row is None:
            return 0 if measure.role or adds_up(measure.figure) else None
        value: float | None = row.get(measure.keys[side], 0)
        if measure.role == "time" and value is not None:
            return time_of((self.before, self.after)[side], row)
        return value

    def _row(self, old: Row | None, new: Row | None, measures: list[Measure]) -> Row:
        either = old or new or {}
        status = "both" if old and new else "vanished" if old else "new"
        row = {"path": either["path"], "kind": either["kind"], "status": status}
        for each in measures:
            was, now = self._value(0, old, each), self._value(1, new, each)
            row[each.key("before")], row[each.key("after")] = was, now
            row[each.key("change")] = None if was is None or now is None else now - was
        if self.time:
            # Of the rows' totals, were their calls independent.
            variance = sum(each["_variance"] for each in (old, new) if each)
            spread = row["spread_ns"] = round(_STANDARD_ERRORS * math.sqrt(variance))
            change = row[self.time.key("change")] or 0
            row["within_spread"] = status == "both" and abs(change) <= spread
        return row | ({"sampled": True} if self.sampled else {})

    def _unlike(self) -> Iterator[str]:
        old, new = self.before._filters, self.after._filters
        for tool in sorted(old.keys() & new.keys()):
            if old[tool] != new[tool]:
                name = tool[1]
                yield f"{name} was sampled or filtered differently, so its figures do not compare."

    def notes(self) -> list[str]:
        before, after = self.before, self.after
        found = list(self._unlike())
        if before.folder == after.folder:
            found.append("both are the same run. Give the folder of each run, not the one above.")
        if before._ranks != after._ranks:
            found.append(f"figures are sums over {before._ranks:,} and {after._ranks:,} ranks.")
        for _, name in sorted(before._filters.keys() ^ after._filters.keys()):
            found.append(f"only one of the runs had {name}, so its figures are left out.")
        found += (
            f"the runs declare {key} differently, so it is left out." for key in self._redeclared
        )
        found += (f"before: {note}" for note in before.notes)
        return found + [f"after: {note}" for note in after.notes]

    def obstacles(self) -> list[str]:
        """Why a verdict would mislead. A run that stopped half way would pass as faster."""
        found = [*self._unlike(), *self.before._gaps, *self.after._gaps]
        if self.after._open > self.before._open:
            found.append(f"{notes.count(self.after._open, 'call')} of the later run never ended.")
        if not any(each.role in ("time", "peak") for each in self.measures):
            tools = " or ".join(map(readers.tool_for, ("time", "peak")))
            found.append(f"the runs share no measure to judge by. Record both under {tools}.")
        elif not any(row["status"] == "both" for row in self.rows):
            found.append("the runs share no path" + (" that matches." if self.filter else "."))
        return found

    def regressions(self, share: float, least_ns: float) -> Iterator[tuple[Row, Measure]]:
        for row in filter(None, [*self.rows, self.whole]):
            least = {"time": max(least_ns, row.get("spread_ns", 0)), "peak": _LEAST_BYTES}
            for each in self.measures:
                if each.role in least and row["status"] == "both":
                    before, change = (row.get(each.key(side)) or 0 for side in ("before", "change"))
                    if change > max(least[each.role], share * before):
                        yield row, each
