"""A comparison of runs as text, and as data."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import TextIO

from pyroctx.reports import notes
from pyroctx.reports.compare.calls import BUCKET
from pyroctx.reports.compare.comparison import Comparison
from pyroctx.reports.compare.gate import Gate
from pyroctx.reports.compare.measures import Measure
from pyroctx.reports.compare.side import Side
from pyroctx.reports.model import Row
from pyroctx.reports.render import data, labels, table
from pyroctx.support.terminal import printable

_WIDEST_PATH = 50
# By role. Each has a column only if it fails, since the other columns say much the same.
_DETAILS = {"call": "mean call", "fastest": "fastest call"}
DOUBTS_ADVICE = "More runs on each side would tell."


def measure_name(measure: Measure) -> str:
    name = _DETAILS.get(measure.role) or measure.heading
    return "sampled " * measure.sampled + labels.shorten(name, 40)


def path(row: Row, width: int = _WIDEST_PATH) -> str:
    return labels.joined(row["path"], row["kind"], width)


def limit(gate: Gate) -> str:
    return f"{100 * gate.share:g}%"


def _change(row: Row, measure: Measure) -> str:
    change = row[measure.key("change")]
    return "=" if change == 0 else "+" * ((change or 0) > 0) + measure.figure.text(change)


def _percent(row: Row, measure: Measure) -> str:
    before, change = row[measure.key("before")], row[measure.key("change")]
    return f"{change / abs(before):+,.1%}" if before and change is not None else ""


def sentence(row: Row, measure: Measure, gate: Gate | None = None) -> str:
    before, after = (measure.figure.text(row[measure.key(side)]) for side in ("before", "after"))
    change = _percent(row, measure) or "from nothing"
    if gate and (growth := gate.at_even_pace.get(id(row))):
        change += f", but {growth:+.1%} at an equal speed of the machine"
    return f"{measure_name(measure)} {before} -> {after} ({change})"


def title(side: Side) -> str:
    if len(side.runs) == 1:
        return f"{table.title(side.reports[0])}, {side.folders[0]}"
    kinds = " or ".join(dict.fromkeys(map(table.title, side.reports)))
    above = dict.fromkeys(os.path.dirname(each) or "." for each in side.folders)
    return f"{len(side.runs):,} runs of {kinds}, in {notes.listing([*above], 2)}"


def whole(found: Comparison) -> list[str]:
    if not found.whole or not found.time:
        return []
    mark = ", within spread" * found.whole["within_spread"]
    return [f"All paths: {sentence(found.whole, found.time)}{mark}"]


def _spread(found: Comparison, row: Row, measure: Measure) -> str:
    before = row[measure.key("before")]
    has_one = before and row["status"] == "both"
    return f"{row[found.spread_key(measure)] / abs(before):,.1%}" if has_one else ""


def _columns(found: Comparison, measure: Measure) -> Iterator[tuple[str, Callable[[Row], str]]]:
    """Each heading, and what makes its cells."""

    def value(side: str, unless: str) -> Callable[[Row], str]:
        key = measure.key(side)
        return lambda row: "-" if row["status"] == unless else measure.figure.text(row[key])

    # The time also shows what it was before, and so does a plugin's column that stands first.
    in_full = measure is found.measures[0] and measure.role in ("time", "")
    if in_full:
        yield f"{measure_name(measure)} before", value("before", "new")
    yield "after" if in_full else measure_name(measure), value("after", "vanished")
    in_percent = measure.is_of_one_call or measure.is_rate
    if in_full or not in_percent:
        yield "change", lambda row: _change(row, measure)
    if in_full or in_percent:
        yield "%", lambda row: _percent(row, measure)
    if measure is found.time and found.several:
        yield "spread", lambda row: _spread(found, row, measure)


def _remark(found: Comparison, row: Row, failed: Sequence[Measure]) -> str:
    """What the columns do not show."""
    if row["status"] != "both":
        return str(row["status"])
    if failed:
        return "FAILS"
    beyond = [
        each
        for each in found.measures
        if each.role in ("median", "call")
        if abs(row[each.key("change")] or 0)
        > max(row[each.key("spread")], BUCKET * (row[each.key("before")] or 0))
    ]
    changed = found.time and row[found.time.key("change")]
    return "within spread" if changed and row["within_spread"] and not beyond else ""


def _failed(gate: Gate | None) -> dict[int, list[Measure]]:
    """By the row's id."""
    found: dict[int, list[Measure]] = {}
    for row, measure in gate.failures if gate else ():
        found.setdefault(id(row), []).append(measure)
    return found


def _deciding(gate: Gate | None) -> set[Measure]:
    return {measure for _, measure in gate.failures} if gate else set()


def _shown(found: Comparison, gate: Gate | None) -> list[Measure]:
    deciding = _deciding(gate)
    return [each for each in found.measures if each.role not in _DETAILS or each in deciding]


def cells(
    found: Comparison, gate: Gate | None, rows: Sequence[Row], without: Sequence[Measure] = ()
) -> list[list[str]]:
    """The headings and the rows, without their paths. The last cell is a remark."""
    failed = _failed(gate)
    shown = [each for each in _shown(found, gate) if each not in without]
    columns = [column for each in shown for column in _columns(found, each)]
    return [
        [*(heading for heading, _ in columns), ""],
        *(
            [*(cell(row) for _, cell in columns), _remark(found, row, failed.get(id(row), ()))]
            for row in rows
        ),
    ]


def left_out(found: Comparison, shown: Sequence[Row]) -> list[str]:
    count = len(found.rows) - len(shown)
    return [f"{notes.count(count, 'smaller change')} left out."] if count else []


def _table(found: Comparison, gate: Gate | None, rows: Sequence[Row], width: int) -> list[str]:
    """Drops figures from the right until the table fits, but keeps the first, and all that fail."""
    names = ["path", *labels.paths(rows, _WIDEST_PATH)]

    def lines_without(dropped: Sequence[Measure]) -> list[str]:
        grid = [
            [n, *rest] for n, rest in zip(names, cells(found, gate, rows, dropped), strict=True)
        ]
        return table.grid(grid, left=(0, len(grid[0]) - 1))

    lines = lines_without(())
    excess = max(map(labels.cell_len, lines)) - width
    deciding = _deciding(gate)
    dropped: list[Measure] = []
    for measure in reversed(_shown(found, gate)[1:]):
        if excess > 0 and measure not in deciding:
            dropped.insert(0, measure)
            for heading, cell in _columns(found, measure):
                excess -= 2 + max(map(labels.cell_len, [heading, *map(cell, rows)]))
    if not dropped:
        return lines
    listed = notes.listing([*map(measure_name, dropped)])
    return [*lines_without(dropped), f"No room for: {listed}. See `pyroctx diff --format csv`."]


def render(found: Comparison, gate: Gate | None, top: int | None, width: int) -> str:
    shown = found.rows[:top]
    lines = [
        f"before: {title(found.before)}",
        f"after:  {title(found.after)}",
        *(_table(found, gate, shown, width) if shown else ["No path to compare."]),
        *left_out(found, shown),
        *whole(found),
    ]
    if gate and gate.doubts:
        listed = notes.listing(
            [f"{path(row)} ({measure_name(each)})" for row, each in gate.doubts], 4
        )
        lines += (
            f"Above {limit(gate)}, but noise or outliers may explain it: {listed}",
            DOUBTS_ADVICE,
        )
    lines += (f"pyroctx: {note}" for note in found.notes())
    return "".join(printable(line) + "\n" for line in lines)


def write_data(
    found: Comparison, gate: Gate | None, top: int | None, format: str, stream: TextIO
) -> None:
    rows, failed = found.rows[:top], _failed(gate)
    if gate:
        rows = [row | {"fails": [each.name for each in failed.get(id(row), ())]} for row in rows]
    if format == "csv":
        data.write_csv(rows, stream)
        return
    beside = {
        "before": found.before.folders[0],
        "after": found.after.folders[0],
        "notes": found.notes(),
        "before_runs": found.before.folders,
        "after_runs": found.after.folders,
        "by_slowest_rank": found.by_slowest_rank,
    }
    data.write_rows(rows, beside, stream)
