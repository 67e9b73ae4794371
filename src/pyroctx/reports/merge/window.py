"""What happened after an earlier report of the same run: the difference of their figures."""

from __future__ import annotations

from pyroctx.reports.merge.sheet import Sheet
from pyroctx.reports.model import OPEN_TIME, Wall

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from pyroctx.reports.figure import Figure
    from pyroctx.reports.merge.ranks import RankTimes
    from pyroctx.reports.model import ToolId
    from pyroctx.reports.read.histograms import Histogram
    from pyroctx.reports.read.tree import Tree
    from pyroctx.reports.views import View

# The roles of the columns that are no running totals.
_OF_THIS_MOMENT = ("open", "open_since", "open_waits", OPEN_TIME)


class Totals:
    """A run from its start up to one report, before the rows were arranged. It never changes."""

    def __init__(
        self,
        view: View,
        tree: Tree,
        sheets: Mapping[ToolId, Sheet],
        rank_times: RankTimes,
        wall: Wall,
    ) -> None:
        self.view, self.tree, self.sheets = view, tree, sheets
        self.rank_times, self.wall = rank_times, wall


def copy(sheet: Sheet) -> Sheet:
    twin = Sheet()
    twin.add(sheet.places, sheet.columns, sheet.rules)
    return twin


def _fewer(now: Histogram | None, then: Histogram | None) -> Histogram | None:
    counts = (
        (bucket, count - (then or {}).get(bucket, 0)) for bucket, count in (now or {}).items()
    )
    return {bucket: count for bucket, count in counts if count > 0} or None


def _difference(figure: Figure, now: list[Any], then: list[Any]) -> list[Any]:
    pairs = zip(now, then, strict=True)
    if figure.role in _OF_THIS_MOMENT:
        return now
    if figure.merge == "histogram":
        return [_fewer(new, old) for new, old in pairs]
    if figure.merge in ("min", "max"):  # the window's extreme is known only if it is the run's
        return [None if new == old else new for new, old in pairs]
    if figure.role == "self_time":  # it falls while a call is open and its children end
        return [max(0, new - old) for new, old in pairs]
    return [new - old for new, old in pairs]


def sheet_since(now: Sheet, then: Sheet | None, figures: Mapping[str, Figure]) -> Sheet:
    """A new sheet, without the rows in which nothing happened."""
    if then is None:
        return now
    nodes = list(now.places)
    columns = {name: now.select(name, nodes) for name in now.rules}
    for name in now.rules.keys() & then.rules.keys():
        columns[name] = _difference(figures[name], columns[name], then.select(name, nodes))
    kept = [at for at, values in enumerate(zip(*columns.values(), strict=True)) if any(values)]
    window = Sheet()
    columns = {name: [values[at] for at in kept] for name, values in columns.items()}
    window.add([nodes[at] for at in kept], columns, now.rules)
    return window


def wall_since(now: Wall, then: Wall) -> Wall:
    if now.wall_ns is None or then.wall_ns is None:
        return Wall()
    window = Wall(now.wall_ns - then.wall_ns)
    window.at_least = now.at_least
    if now.unmarked_ns is not None and then.unmarked_ns is not None and not now.at_most:
        window.unmarked_ns = max(0, now.unmarked_ns - then.unmarked_ns)
    return window
