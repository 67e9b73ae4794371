"""A comparison of two runs as text."""

from collections.abc import Iterator

from pyroctx.reports import notes
from pyroctx.reports.merge.compare import Comparison, Measure
from pyroctx.reports.model import Row
from pyroctx.reports.render import table
from pyroctx.support.terminal import printable

_WIDEST_PATH = 50


def _name(measure: Measure) -> str:
    return "sampled " * measure.sampled + table.shorten(measure.name.replace("_", " "), 40)


def _path(row: Row) -> str:
    return table.joined(row["path"], row["kind"], _WIDEST_PATH)


def _change(row: Row, measure: Measure) -> str:
    change = row[measure.key("change")]
    return "=" if change == 0 else "+" * ((change or 0) > 0) + measure.figure.text(change)


def _percent(row: Row, measure: Measure) -> str:
    before, change = row[measure.key("before")], row[measure.key("change")]
    return f"{change / abs(before):+,.1%}" if before and change is not None else ""


def _sentence(row: Row, measure: Measure) -> str:
    before, after = (measure.figure.text(row[measure.key(side)]) for side in ("before", "after"))
    return f"{_name(measure)} {before} -> {after} ({_percent(row, measure) or 'from nothing'})"


def regression(row: Row, measure: Measure) -> str:
    return f"{_path(row)}: {_sentence(row, measure)}"


def _in_full(found: Comparison, measure: Measure) -> bool:
    """The time also shows what it was before, and so does a plugin's column that stands first."""
    return measure is found.measures[0] and measure.role in ("time", "")


def _cells(found: Comparison, row: Row) -> Iterator[str]:
    yield _path(row)
    for each in found.measures:
        before, after = (each.figure.text(row[each.key(side)]) for side in ("before", "after"))
        if _in_full(found, each):
            yield "-" if row["status"] == "new" else before
        yield "-" if row["status"] == "vanished" else after
        yield _change(row, each)
        if _in_full(found, each):
            yield _percent(row, each)
    if row["status"] != "both":
        yield row["status"]
    else:
        changed = found.time and row[found.time.key("change")]
        yield "within spread" if changed and row["within_spread"] else ""


def render(found: Comparison, shown: list[Row]) -> str:
    heads = ["path"]
    for each in found.measures:
        full = f"{_name(each)} before", "after", "change", "%"
        heads += full if _in_full(found, each) else (_name(each), "change")
    cells = [[*heads, ""], *([*_cells(found, row)] for row in shown)]
    lines = [
        f"before: {table.title(found.before)}, {found.before.folder}",
        f"after:  {table.title(found.after)}, {found.after.folder}",
        *(table.grid(cells, left=(0, len(heads))) if shown else ["No path to compare."]),
    ]
    if left_out := len(found.rows) - len(shown):
        lines.append(f"{notes.count(left_out, 'smaller change')} left out.")
    if found.whole and found.time:
        mark = ", within spread" * found.whole["within_spread"]
        lines.append(f"All paths: {_sentence(found.whole, found.time)}{mark}")
    lines += (f"pyroctx: {note}" for note in found.notes())
    return "".join(printable(line) + "\n" for line in lines)
