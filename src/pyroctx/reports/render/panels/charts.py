"""What the tools' readers have drawn with `Summary.add_chart`."""

from collections.abc import Sequence
from typing import Any

from pyroctx.reports.model import Chart, Mark, Report
from pyroctx.support.terminal import printable

_POINTS = 2048  # of one line, which is more than a chart has pixels

Point = tuple[float, float]


def _thinned(points: Sequence[Point]) -> list[Point]:
    """In the order of time. A long line keeps its ends, and each stretch's lowest and highest."""
    points = sorted(points, key=lambda point: point[0])
    if len(points) <= _POINTS:
        return points
    step = -(-2 * len(points) // _POINTS)
    kept = {0, len(points) - 1}
    for start in range(0, len(points), step):
        stretch = range(start, min(start + step, len(points)))
        kept.update(pick(stretch, key=lambda at: points[at][1]) for pick in (min, max))
    return [points[at] for at in sorted(kept)]


def _short(number: float) -> float:
    return int(number) if number == int(number) and abs(number) < 2**53 else number


def _series(name: str, points: Sequence[Point]) -> dict[str, Any]:
    kept = _thinned(points)
    return {
        "name": printable(name),
        "x": [round(seconds, 6) for seconds, _ in kept],
        "y": [_short(value) for _, value in kept],
    }


def _marks(marks: Sequence[Mark]) -> list[dict[str, Any]]:
    return [
        {"label": printable(label), "x": round(seconds, 6), "y": value, "text": printable(text)}
        for label, seconds, value, text in marks
    ]


def _chart(chart: Chart) -> dict[str, Any]:
    return {
        "title": printable(chart.title),
        "unit": chart.unit,
        "caption": printable(chart.caption),
        "lines": [
            {"label": printable(label), "series": [_series(*each) for each in named.items()]}
            for label, named in chart.lines.items()
        ],
        "marks": _marks(chart.marks),
        "alerts": _marks(chart.alerts),
    }


def data(report: Report) -> list[dict[str, Any]]:
    return [_chart(chart) for section in report._sections.values() for chart in section.charts]
