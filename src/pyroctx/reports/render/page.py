"""A report as HTML: a page that needs no network, or a table for a notebook."""

import functools
from typing import Any, TextIO

import jinja2

from pyroctx.reports import shapes, views
from pyroctx.reports.figure import adds_up
from pyroctx.reports.merge.ranks import RankTimes
from pyroctx.reports.model import DEVICE_KIND, Report, Row, group_of, identity, key_of
from pyroctx.reports.render import table
from pyroctx.support.terminal import printable

_NOTEBOOK_ROWS = 100
_LONGEST_NAME = 400
_FLAME_ROWS = 2_000
_RANK_PATHS = 40
_OWN_IDS = ("data", "flame", "measure", "more", "notes", "path", "paths", "ranks", "search")
_FLAME_LABELS = {"time": "time", "device_time": "device time"}  # by role


@functools.cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["printable"] = printable
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template(name)


def _name(row: Row) -> str:
    return table.shorten(table.legible(row["path"][-1], row["kind"]), _LONGEST_NAME)


def _shared(report: Report, rows: list[Row], left_out: int = 0) -> dict[str, Any]:
    keys, headings = table.columns_of(report, rows), table.headings(report)
    return {
        "report": report,
        "title": table.title(report),
        "headings": [headings[key] for key in keys],
        "rows": [
            {
                "group": table.group_title(group_of(row)),
                "depth": len(row["path"]) - 1,
                "name": _name(row),
                "kind": row["kind"],
                "under": [*map(printable, report._under.get(identity(row), ()))],
                "values": [table.value(report, key, row) for key in keys],
                "cells": [table.cell(report, key, row) for key in keys],
            }
            for row in rows
        ],
        "keys": keys,
        "footer": table.footer(report, left_out),
    }


def fragment(report: Report) -> str:
    rows, left_out = views.arrange(report, views.View(top=_NOTEBOOK_ROWS))
    return _template("notebook.html").render(_shared(report, rows, left_out))


def _flame(report: Report, key: str, parents: list[int]) -> list[tuple[int, float, str]]:
    """The widest rows: index, width and text."""
    figure = report.columns[key]
    widths, inside = [0, *(max(0, row[key] or 0) for row in report)], [0] * len(parents)
    for node in range(len(report), 0, -1):
        if figure.role == "time" and report[node - 1]["kind"] == DEVICE_KIND:
            widths[node] = 0  # it ran beside the host, not in its parent's time
        # Threads, tasks and open calls can make the children wider than their parent.
        own = widths[node]
        widths[node] = max(own, inside[node]) if figure.inclusive else own + inside[node]
        inside[parents[node]] += widths[node]
    boxes = []
    for node in shapes.heaviest((n for n, w in enumerate(widths) if w), widths, _FLAME_ROWS):
        text = (
            figure.text(report[node - 1][key] if figure.inclusive else widths[node]) if node else ""
        )
        boxes.append((node - 1, widths[node], text))
    return boxes


def _flames(report: Report) -> list[dict[str, Any]]:
    parents, names, flames = shapes.parents_of(report), table.column_names(report), []
    for key, figure in report.columns.items():
        if figure.flame and adds_up(figure) and (boxes := _flame(report, key, parents)):
            leads = key in (report._time, report._device_time)
            label = _FLAME_LABELS.get(figure.role or "", names[key]) if leads else names[key]
            flames.append({"label": "sampled " * (key in report._sampled) + label, "boxes": boxes})
    return flames


def _imbalance(report: Report, rank_times: RankTimes) -> dict[str, Any] | None:
    """Each rank's time in the paths where the slowest rank is furthest above the mean."""
    timed = [row for row in report if row.get("rank_max_ns")]
    if report._ranks < 2 or not timed:
        return None
    rows = sorted(timed, key=lambda row: row["rank_mean_ns"] - row["rank_max_ns"])[:_RANK_PATHS]
    times = dict(rank_times.by_rank([row["_node"] for row in rows]))
    paths = [
        {
            "label": table.joined(row["path"], row["kind"], 60),
            "excess": f"{row['rank_max_ns'] / max(1, row['rank_mean_ns']) - 1:+.0%}",
            "slowest": row["slowest_rank"],
            "mean": row["rank_mean_ns"],
            "times": [sums[row["_node"]] for sums in times.values()],
        }
        for row in rows
    ]
    label = "sampled " * ("rank_max_ns" in report._sampled) + "time"
    return {"label": label, "ranks": list(times), "paths": paths}


def _charts(report: Report) -> list[dict[str, Any]]:
    """What the tools' readers have drawn. Lines are lists, since JSON's objects keep no order."""
    return [
        {
            "anchor": name + "-" * (name in _OWN_IDS) + "-" * index,
            "title": chart.title,
            "unit": chart.unit,
            "remark": chart.remark,
            "lines": [(label, [*named.items()]) for label, named in chart.lines.items()],
        }
        for name, section in report._sections.items()
        for index, chart in enumerate(section.charts)
    ]


def write(report: Report, rank_times: RankTimes, stream: TextIO) -> None:
    from plotly.offline import get_plotlyjs

    shared = _shared(report, report)
    places = {key: index for index, key in enumerate(shared["keys"])}
    data = {
        "headings": shared["headings"],
        "rows": shared["rows"],
        "time": places.get(report._time),
        "open": places.get(key_of(report, "open")),
        "flames": _flames(report),
        "charts": _charts(report),
        "imbalance": _imbalance(report, rank_times),
    }
    stream.writelines(_template("report.html").generate(shared, data=data, plotly=get_plotlyjs()))
