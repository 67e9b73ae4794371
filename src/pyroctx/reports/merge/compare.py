"""What changed between two runs, and whether that should fail a build."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from pyroctx.reports import notes, shapes, units
from pyroctx.reports.model import Report, Row, time_of
from pyroctx.reports.read.files import ROOT
from pyroctx.reports.read.tree import Tree
from pyroctx.reports.render import table
from pyroctx.support.terminal import printable

_STANDARD_ERRORS = 2  # about 95%
_LEAST_BYTES = 1_000_000  # a smaller growth fails no build
_WIDEST_PATH = 50


@dataclass(frozen=True)
class _Measure:
    name: str
    unit: str
    sources: tuple[str, ...]  # a run has the measure if its rows have one of these keys

    def key(self, side: str) -> str:
        return f"{self.name}_{side}{self.unit}"

    def of(self, row: Row | None) -> int:
        return 0 if row is None else time_of(row) if self is _TIME else row[self.sources[0]]

    def text(self, value: int) -> str:
        return units.figure(self.unit, value)


_TIME = _Measure("time", "_ns", ("total_ns", "device_ns"))
_CALLS = _Measure("calls", "", ("calls",))
_PEAK = _Measure("peak", "_bytes", ("peak_bytes",))


def _variance(row: Row | None) -> float:
    """Of the row's total, were its calls independent."""
    return max(0, row.get("_scatter", 0)) if row else 0


def _by_node(report: Report, tree: Tree) -> dict[int, Row]:
    nodes = [ROOT]
    for row, parent in zip(report, shapes.parents_of(report)[1:], strict=True):
        nodes.append(tree.child(nodes[parent], row["path"][-1], row["kind"]))
    return dict(zip(nodes[1:], report, strict=True))


def _whole(report: Report) -> Row:
    """So that time which a new path adds is seen, and a renamed path is no regression."""
    rows = [row for row in report if row["kind"] != "gpu"]  # kernels run beside the host
    return {
        "path": ["(all paths)"],
        "kind": "region",
        "total_ns": sum(row["self_ns"] for row in rows),
        "_scatter": sum(_variance(row) for row in rows if len(row["path"]) == 1),
    }


@dataclass
class Comparison:
    before: Report
    after: Report
    filter: re.Pattern[str] | None = None
    rows: list[Row] = field(init=False)  # the largest change first
    whole: Row | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        self.sampled = bool(self.before._sampled or self.after._sampled)
        self.measures = [each for each in (_TIME, _CALLS, _PEAK) if self._have(each.sources)]
        tree = Tree()
        old, new = _by_node(self.before, tree), _by_node(self.after, tree)
        rows = (self._row(old.get(node), new.get(node), self.measures) for node in old | new)
        self.rows = [
            row for row in rows if not self.filter or self.filter.search("/".join(row["path"]))
        ]
        self.rows.sort(key=lambda row: [-abs(row[each.key("change")]) for each in self.measures])
        if not self.filter and self._have(("self_ns",)):
            self.whole = self._row(_whole(self.before), _whole(self.after), [_TIME])

    def _have(self, keys: tuple[str, ...]) -> bool:
        return any(key in self.before._columns & self.after._columns for key in keys)

    def _row(self, old: Row | None, new: Row | None, measures: list[_Measure]) -> Row:
        either = old or new or {}
        status = "both" if old and new else "vanished" if old else "new"
        row = {"path": either["path"], "kind": either["kind"], "status": status}
        for each in measures:
            row[each.key("before")], row[each.key("after")] = each.of(old), each.of(new)
            row[each.key("change")] = each.of(new) - each.of(old)
        if _TIME in measures:
            spread = round(_STANDARD_ERRORS * math.sqrt(_variance(old) + _variance(new)))
            row["spread_ns"] = spread
            row["within_spread"] = status == "both" and abs(row["time_change_ns"]) <= spread
        return row | ({"sampled": True} if self.sampled else {})

    def _unlike(self) -> Iterator[str]:
        old, new = self.before._filters, self.after._filters
        for name in sorted(old.keys() & new.keys()):
            if old[name] != new[name]:
                yield f"{name} was sampled or filtered differently, so its figures do not compare."

    def notes(self) -> list[str]:
        before, after = self.before, self.after
        found = list(self._unlike())
        if before.folder == after.folder:
            found.append("both are the same run. Give the folder of each run, not the one above.")
        if before._ranks != after._ranks:
            found.append(f"figures are sums over {before._ranks:,} and {after._ranks:,} ranks.")
        for name in sorted(before._filters.keys() ^ after._filters.keys()):
            found.append(f"only one of the runs had {name}, so its figures are left out.")
        found += (f"before: {note}" for note in before.notes)
        return found + [f"after: {note}" for note in after.notes]

    def obstacles(self) -> list[str]:
        """Why a verdict would mislead. A run that stopped half way would pass as faster."""
        found = [*self._unlike(), *self.before._gaps, *self.after._gaps]
        if self.after._open > self.before._open:
            found.append(f"{notes.count(self.after._open, 'call')} of the later run never ended.")
        if not {_TIME, _PEAK} & set(self.measures):
            found.append("the runs share no measure. Record both under timer or memory.")
        elif not any(row["status"] == "both" for row in self.rows):
            found.append("the runs share no path" + (" that matches." if self.filter else "."))
        return found

    def regressions(self, share: float, least_ns: float) -> list[str]:
        found = []
        for row in filter(None, [*self.rows, self.whole]):
            time = max(least_ns, row.get("spread_ns", 0))
            for each, least in ((_TIME, time), (_PEAK, _LEAST_BYTES)):
                before, change = row.get(each.key("before"), 0), row.get(each.key("change"), 0)
                if row["status"] == "both" and change > max(least, share * before):
                    found.append(f"{_path(row)}: {self._name(each)} {_sentence(row, each)}")
        return found

    def _name(self, measure: _Measure) -> str:
        sampled = (self.before._sampled | self.after._sampled).intersection(measure.sources)
        return "sampled " * bool(sampled) + measure.name

    def _cells(self, row: Row) -> Iterator[str]:
        yield _path(row)
        for each in self.measures:
            before, after = (each.text(row[each.key(side)]) for side in ("before", "after"))
            if each is _TIME:
                yield "-" if row["status"] == "new" else before
            yield "-" if row["status"] == "vanished" else after
            yield _change(row, each)
            if each is _TIME:
                yield _percent(row, each)
        if row["status"] != "both":
            yield row["status"]
        else:
            yield "within spread" if row.get("within_spread") and row["time_change_ns"] else ""

    def render(self, shown: list[Row]) -> str:
        heads = ["path"]
        for each in self.measures:
            name = self._name(each)
            heads += (
                [f"{name} before", "after", "change", "%"] if each is _TIME else [name, "change"]
            )
        cells = [[*heads, ""], *([*self._cells(row)] for row in shown)]
        lines = [
            f"before: {table.title(self.before)}, {self.before.folder}",
            f"after:  {table.title(self.after)}, {self.after.folder}",
            *(table.grid(cells, left=(0, len(heads))) if shown else ["No path to compare."]),
        ]
        if left_out := len(self.rows) - len(shown):
            lines.append(f"{notes.count(left_out, 'smaller change')} left out.")
        if self.whole:
            mark = ", within spread" * self.whole["within_spread"]
            lines.append(f"All paths: {self._name(_TIME)} {_sentence(self.whole, _TIME)}{mark}")
        lines += (f"pyroctx: {note}" for note in self.notes())
        return "".join(printable(line) + "\n" for line in lines)


def _path(row: Row) -> str:
    return table.joined(row["path"], row["kind"], _WIDEST_PATH)


def _change(row: Row, measure: _Measure) -> str:
    change = row[measure.key("change")]
    return "+" * (change > 0) + measure.text(change) if change else "="


def _percent(row: Row, measure: _Measure) -> str:
    before = row[measure.key("before")]
    return f"{row[measure.key('change')] / before:+,.1%}" if before else ""


def _sentence(row: Row, measure: _Measure) -> str:
    before, after = (measure.text(row[measure.key(side)]) for side in ("before", "after"))
    return f"{before} -> {after} ({_percent(row, measure) or 'from nothing'})"
