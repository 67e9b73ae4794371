"""A scaling study as text, and as data."""

from collections.abc import Callable, Iterator
from typing import TextIO

from pyroctx.reports import notes, units
from pyroctx.reports.compare.study import GOOD, Curve, Study, Times
from pyroctx.reports.model import Row
from pyroctx.reports.render import data, labels, table
from pyroctx.support.terminal import printable

UNMARKED = "(outside all regions)"
_ROWS = 15  # in the table, unless --top says otherwise
_WIDEST_PATH = 50
_WIDEST_VALUE = 24


def _name(curve: Curve) -> str:
    if not curve.path:
        return UNMARKED
    return labels.joined(curve.path, curve.kind, _WIDEST_PATH)


def _at(study: Study, index: int) -> str:
    return labels.shorten(f"{study.key}={study.points[index].value}", 2 * _WIDEST_VALUE)


def _findings(study: Study) -> Iterator[Row]:
    for curve, index in study.culprits():
        own, lost = curve.own[-1] or 0, study.lost(curve.own)[-1] or 0
        where = "There" if index == len(study.points) - 1 else f"At {_at(study, -1)}"
        text = (
            f"{_name(curve)} stops scaling at {_at(study, index)}. {where} its own time is"
            f" {units.duration(own)}, and the ideal {units.duration(own - lost)}."
        )
        value = study.points[index].value
        yield {"kind": "stops_scaling", "path": curve.path, "value": value, "text": text}


def verdict(study: Study) -> Iterator[str]:
    if not study.has_efficiency or not study.curves:
        return
    if not (findings := [each["text"] for each in _findings(study)]):
        yield f"No large path falls below {GOOD:.0%} efficiency up to {_at(study, -1)}."
    yield from findings
    heaviest = study.speedups(study.curves[0].times)[-1] or 1
    if study.ideal == "strong" and heaviest <= 1 / GOOD:
        yield f"If the work grows with {study.key}, give --ideal weak or --ideal linear."


def title(study: Study) -> str:
    runs = notes.count(sum(len(each.runs) for each in study.points), "run")
    return f"{runs}. A path's time is that of its slowest rank and thread."


def render(study: Study, top: int | None) -> str:
    shown = study.curves[: top or _ROWS]
    timed = [each for each in shown if any(each.times)]
    names = labels.paths([{"path": each.path, "kind": each.kind} for each in timed], _WIDEST_PATH)
    named = [(name, each.times) for name, each in zip(names, timed, strict=True)]
    named += [(_name(study.unmarked), study.unmarked.times)] * any(study.unmarked.times)
    named += [("(wall time)", study.wall)] * any(study.wall)
    blocks: list[tuple[str, Callable[[Times], Times], Callable[[float], str]]] = [
        ("time", list, units.duration),
        ("speed-up", study.speedups, "{:,.2f}".format),
    ]
    if study.has_efficiency:
        blocks.append((f"{study.ideal} efficiency", study.efficiencies, "{:,.0%}".format))
    values = [labels.shorten(str(each.value), _WIDEST_VALUE) for each in study.points]
    cells = []
    for heading, derive, text in blocks:
        cells.append([f"{heading}, by {labels.shorten(study.key, _WIDEST_VALUE)}", *values])
        for name, times in named:
            cells.append([f"  {name}", *("-" if x is None else text(x) for x in derive(times))])
        cells.append([""] * (1 + len(values)))
    lines = [f"pyroctx: {title(study)}", *table.grid(cells, left=(0,))]
    if left_out := len(study.curves) - len(shown):
        lines.append(f"{notes.count(left_out, 'lighter path')} left out.")
    lines += (*verdict(study), *(f"pyroctx: {note}" for note in study.notes))
    return "\n".join(map(printable, lines)).rstrip() + "\n"


def _figures(study: Study, times: Times, name: str) -> list[Row]:
    """One for each point."""
    columns = {
        "value": [each.value for each in study.points],
        name: times,
        "speedup": study.speedups(times),
        "efficiency": study.efficiencies(times),
    }
    return [dict(zip(columns, each, strict=True)) for each in zip(*columns.values(), strict=True)]


def write_data(study: Study, top: int | None, format: str, stream: TextIO) -> None:
    rows = [
        {"path": curve.path, "kind": curve.kind, **figures, "self_ns": own}
        for curve in study.curves[:top]
        for figures, own in zip(_figures(study, curve.times, "time_ns"), curve.own, strict=True)
    ]
    if format == "csv":
        data.write_csv(rows, stream)
        return
    points = _figures(study, study.wall, "wall_ns")
    for figures, point, unmarked in zip(points, study.points, study.unmarked.times, strict=True):
        figures |= {"unmarked_ns": unmarked, "runs": [run.report.folder for run in point.runs]}
    beside = {"by": study.key, "ideal": study.ideal, "points": points}
    data.write_rows(rows, beside | {"findings": [*_findings(study)], "notes": study.notes}, stream)
