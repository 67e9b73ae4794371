"""A report as a web page. templates/ has the scripts that draw it."""

import os
from typing import Any, TextIO

from pyroctx.reports import shapes
from pyroctx.reports.figure import adds_up
from pyroctx.reports.model import Report
from pyroctx.reports.render import page_rows, panels, shell, table, wall
from pyroctx.reports.render.page_scope import Scope
from pyroctx.support.terminal import printable

_SCRIPTS = (
    *("tree.js", "views.js", "search.js", "findings.js"),
    *("flame_boxes.js", "flame_look.js", "flame.js"),
    *("histogram.js", "details.js", "grid_rows.js", "grid_cells.js", "grid.js"),
)
_MEASURE_LABELS = {"time": "time", "device_time": "device time"}  # by role


def _with_descendants(report: Report, key: str, parents: list[int]) -> list[float]:
    """For each node. That of the root is the run's total."""
    sums = [0, *(max(0, page_rows.finite(row[key]) or 0) for row in report)]
    inclusive = report.columns[key].inclusive
    for node in range(len(report), 0, -1):
        if not inclusive or not parents[node]:
            sums[parents[node]] += sums[node]
    return sums


def _measures(scope: Scope) -> list[dict[str, Any]]:
    """What the flame graph can show. The sums are those of all rows, before any is left out."""
    report, measures = scope.whole, []
    parents, names = shapes.parents_of(report), table.column_names(report)
    for key, figure in report.columns.items():
        if not (figure.flame and adds_up(figure)):
            continue
        sums = _with_descendants(report, key, parents)
        leads = key in (report._time, report._device_time)
        label = _MEASURE_LABELS.get(figure.role or "", names[key]) if leads else names[key]
        measure: dict[str, Any] = {
            "key": key,
            "label": "sampled " * (key in report._sampled) + label,
            "unit": figure.unit,
            "role": figure.role,
            "total": page_rows.finite(sums[0]),
        }
        if not figure.inclusive:
            of_node = {row["_node"]: each for row, each in zip(report, sums[1:], strict=True)}
            measure["sums"] = [
                row and page_rows.finite(of_node[row["_node"]])
                for row in page_rows.with_groups(scope.tree)
            ]
        if any(sums) or figure.role == "time":
            measures.append(measure)
    return measures


def _findings(report: Report) -> list[dict[str, Any]]:
    return [
        {
            "kind": printable(each["kind"]),
            "text": printable(each["text"]),
            "path": [*map(printable, each["path"])],
            "rank": each.get("rank"),
        }
        for each in report.findings
    ]


def write(scope: Scope, stream: TextIO) -> None:
    report, listing = scope.tree, scope.listing
    footer = table.footer(report, 0)
    data = {
        "tree": page_rows.encode(report) | page_rows.details(report),
        "listing": None if listing is None else page_rows.encode(listing),
        "view": "bottom-up" if scope.view.bottom_up else "flat" if scope.view.flat else "tree",
        "measures": _measures(scope),
        "findings": _findings(report),
        "wall": report.wall_ns,
        "summedRanks": 1 if scope.view.per else report._ranks,
        "ifEmpty": printable(report._if_empty),
        "panels": panels.data(report, scope.merger),
        "hasLinesOutside": None in report._under,
        "footer": [*map(printable, footer)] if footer != wall.lines(report) else [],
    }
    shell.write(
        stream,
        title=os.path.basename(report.folder),
        summary="; ".join([table.title(report), *wall.lines(report)]),
        data=data,
        scripts=(*_SCRIPTS, *panels.SCRIPTS, "footer.js"),
        styles=("report.css", *panels.STYLES),
        notes=[*scope.left_out, *report.notes],
        facts=report.metadata,
    )
