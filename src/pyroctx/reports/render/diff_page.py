"""A comparison of runs as a web page."""

from collections.abc import Sequence
from typing import Any, TextIO

from pyroctx.reports import notes
from pyroctx.reports.compare.comparison import Comparison
from pyroctx.reports.compare.gate import Gate
from pyroctx.reports.compare.measures import Measure
from pyroctx.reports.compare.run import WHOLE
from pyroctx.reports.model import DEVICE_KIND, Row
from pyroctx.reports.render import comparing, diff, labels, shell
from pyroctx.support.terminal import printable

_WIDEST_PATH = 100
_ITEMS = 20  # of the failures, and of the doubts. The table marks every failure


def _listed(gate: Gate, pairs: Sequence[tuple[Row, Measure]]) -> list[str]:
    names = labels.paths([row for row, _ in pairs[:_ITEMS]], _WIDEST_PATH)
    lines = [
        printable(f"{name}: {diff.sentence(row, measure, gate)}")
        for name, (row, measure) in zip(names, pairs, strict=False)
    ]
    return lines + [f"and {len(pairs) - _ITEMS:,} more"] * (len(pairs) > _ITEMS)


def _verdicts(gate: Gate | None) -> list[dict[str, Any]]:
    if not gate:
        return []
    if gate.obstacles:
        items = [*map(printable, gate.obstacles)]
        return [{"tone": "warn", "text": "Cannot judge.", "items": items}]
    limit, failures = diff.limit(gate), _listed(gate, gate.failures)
    paths = notes.count(len({id(row) for row, _ in gate.failures}), "path")
    doubt = f"Above {limit}, but noise or outliers may explain it. {diff.DOUBTS_ADVICE}"
    return [
        {"tone": "bad", "text": f"Failed: {paths} worse by more than {limit}.", "items": failures}
        if failures
        else {"tone": "good", "text": f"Passed, at a limit of {limit}.", "items": []},
        *[{"tone": "warn", "text": doubt, "items": _listed(gate, gate.doubts)}] * bool(gate.doubts),
    ]


def _own_time(found: Comparison) -> Measure | None:
    origin = found.columns.origin_of("self_time")
    own = (each for each in found.columns.all if each.origin == origin)
    return next(own, None) if found.time else None


def _figures(found: Comparison, node: int, measure: Measure) -> list[float | None]:
    """Before, after, and the change that chance can bring about, if that is known."""
    row = found.by_node[node]
    if found.time and measure is _own_time(found):
        # A kernel's time is all its own. Elsewhere, the total's spread is an upper bound.
        total = _figures(found, node, found.time)
        if row["kind"] == DEVICE_KIND:
            return total
        return [found.before.value(node, measure), found.after.value(node, measure), total[2]]
    spread = row.get(found.spread_key(measure)) if row["status"] == "both" else None
    return [row[measure.key("before")], row[measure.key("after")], spread]


def _described(found: Comparison, measure: Measure) -> dict[str, Any]:
    is_own = measure is _own_time(found)
    return {
        "label": "sampled " * measure.sampled + "own time"
        if is_own
        else diff.measure_name(measure),
        "unit": measure.figure.unit,
        "isSpeed": measure.figure.unit == "ns" or measure.is_rate,
        "worse": -1 if measure.is_rate else 1,
        "hint": "A path's own time is without the paths inside it." * is_own,
    }


def write(found: Comparison, gate: Gate | None, top: int | None, stream: TextIO) -> None:
    failed = {id(row) for row, _ in gate.failures} if gate else set()
    nodes = [
        node
        for at, (node, row) in enumerate(found.by_node.items())
        if node != WHOLE and (at < (top or comparing.ROWS) or id(row) in failed)
    ]
    rows = [found.by_node[node] for node in nodes]
    own = _own_time(found)
    measures = [own] if own else []
    measures += (each for each in found.measures if each is not own)
    headings, *cells = diff.cells(found, gate, rows)
    figures = [
        {
            "status": row["status"],
            "cells": texts,
            "figures": [_figures(found, node, each) for each in measures],
        }
        for node, row, texts in zip(nodes, rows, cells, strict=True)
    ]
    shell.write(
        stream,
        title="diff",
        summary=f"Before: {diff.title(found.before)}. After: {diff.title(found.after)}.",
        data={
            **comparing.named(rows, figures),
            "headings": headings,
            "measures": [_described(found, each) for each in measures],
            "verdicts": _verdicts(gate),
            "whole": diff.whole(found),
        },
        scripts=(*comparing.SCRIPTS, "diff.js"),
        styles=comparing.STYLES,
        notes=[
            *comparing.choices(found.view, found.filter),
            *diff.left_out(found, rows),
            *found.notes(),
        ],
    )
