"""A report as HTML: a page that needs no network, or a table for a notebook."""

import functools
from typing import Any, TextIO

import jinja2

from pyroctx.reports import notes, shapes, views
from pyroctx.reports.merge.merger import Merger
from pyroctx.reports.model import Report, Row, group_of
from pyroctx.reports.render import table
from pyroctx.support.terminal import printable

_NOTEBOOK_ROWS = 100
_LONGEST_NAME = 400
_FLAME_ROWS = 2_000
_RANK_PATHS = 40
_TIMELINES = 12
_FLAME_MEASURES = {"total_ns": "time", "device_ns": "device time", "allocated_bytes": "allocated"}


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
    keys = table.columns_of(rows) if rows else []
    return {
        "report": report,
        "title": table.title(report),
        "headings": [table.heading(report, key) for key in keys],
        "rows": [
            {
                "group": table.group_title(group_of(row)),
                "depth": len(row["path"]) - 1,
                "name": _name(row),
                "kind": row["kind"],
                "values": [row[key] for key in keys],
                "cells": [table.cell(key, row) for key in keys],
            }
            for row in rows
        ],
        "keys": keys,
        "footer": table.footer(report, left_out),
    }


def fragment(report: Report) -> str:
    rows, left_out = views.arrange(report, views.View(top=_NOTEBOOK_ROWS))
    return _template("notebook.html").render(_shared(report, rows, left_out))


def _flames(report: Report, keys: list[str]) -> list[dict[str, Any]]:
    """For each measure, the widest rows: index and width."""
    parents, flames = shapes.parents_of(report), []
    for key in (key for key in _FLAME_MEASURES if key in keys):
        widths, inside = [0, *(max(0, row[key]) for row in report)], [0] * len(parents)
        for node in range(len(report), 0, -1):
            if key == "total_ns" and report[node - 1]["kind"] == "gpu":
                widths[node] = 0  # it ran beside the host, not in its parent's time
            # Threads, tasks and open calls can make the children wider than their parent.
            widths[node] = max(widths[node], inside[node])
            inside[parents[node]] += widths[node]
        wide = shapes.heaviest((n for n, w in enumerate(widths) if w), widths, _FLAME_ROWS)
        if wide:
            label = "sampled " * table.is_sampled(report, key) + _FLAME_MEASURES[key]
            boxes = [(node - 1, widths[node]) for node in wide]
            flames.append({"label": label, "column": keys.index(key), "boxes": boxes})
    return flames


def _imbalance(merger: Merger) -> dict[str, Any] | None:
    """Each rank's time in the paths where the slowest rank is furthest above the mean."""
    report = merger.report
    timed = [row for row in report if row.get("rank_max_ns")]
    if report._ranks < 2 or not timed:
        return None
    rows = sorted(timed, key=lambda row: row["rank_mean_ns"] - row["rank_max_ns"])[:_RANK_PATHS]
    wanted = {row["_node"] for row in rows}
    counted = {node: into for node, into in merger.counted_as.items() if into in wanted}
    times = dict(merger.rank_times.by_rank(counted))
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
    label = "sampled " * table.is_sampled(report, "rank_max_ns") + "time"
    return {"label": label, "ranks": list(times), "paths": paths}


def _memory(report: Report) -> dict[str, Any] | None:
    section = report._sections.get("memory")
    processes = [each for each in section.data["processes"] if each["timeline"]] if section else []
    if not section or not processes:
        return None
    largest = sorted(processes, key=lambda each: -each["peak_bytes"])[:_TIMELINES]
    ranks = [each["rank"] for each in largest]
    by = "rank" if len(ranks) == len(set(ranks)) > 1 else "pid"
    lines = [
        {"label": f"{by} {each[by]}", "points": each["timeline"]}
        for each in sorted(largest, key=lambda each: (each["rank"], each["pid"]))
    ]
    count = section.data.get("process_count", len(processes))
    among = f"The {len(lines)} largest of {notes.count(count, 'process')}."
    return {"lines": lines, "among": among if len(lines) < count else ""}


def write(merger: Merger, stream: TextIO) -> None:
    """For a merger that has finished."""
    from plotly.offline import get_plotlyjs

    report = merger.report
    shared = _shared(report, report)
    data = {
        "headings": shared["headings"],
        "rows": shared["rows"],
        "flames": _flames(report, shared["keys"]),
        "memory": _memory(report),
        "imbalance": _imbalance(merger),
    }
    stream.writelines(_template("report.html").generate(shared, data=data, plotly=get_plotlyjs()))
