"""A list of runs as text, and as data."""

import os
from collections.abc import Sequence
from typing import TextIO

from pyroctx.reports import load, units
from pyroctx.reports.model import Row
from pyroctx.reports.read.facts import Facts
from pyroctx.reports.read.runs import NoRun
from pyroctx.reports.render import data, labels, table
from pyroctx.reports.views import WHOLE
from pyroctx.support.terminal import printable

_COLUMNS = ("started", "program", "job", "ranks", "hosts", "threads")
_RIGHT = ("ranks", "hosts", "threads", "wall")
_WIDEST_CELL = 40
_WIDEST_DETAILS = 100


def _wall_ns(facts: Facts) -> int | None:
    try:
        return load.merger_of(facts.folder, WHOLE, progress=True).finish(most=1).wall_ns
    except NoRun:  # its state says so
        return None


def _row(facts: Facts) -> Row:
    return {
        "folder": str(facts.folder),
        "state": facts.state,
        "wall_ns": _wall_ns(facts),
        **facts.own(),
    }


def _table(found: Sequence[Facts]) -> list[str]:
    # A setting or a version that all the runs share is said once, below them.
    settings = [each.threads | each.versions for each in found]
    shared = {k: v for k, v in settings[0].items() if all(each.get(k) == v for each in settings)}
    lines = [["run", *_COLUMNS, "wall", "state", "metadata"]]
    for facts, own in zip(found, settings, strict=True):
        row = _row(facts)
        row["started"] = row["started"] and row["started"][:16].replace("T", " ")
        details = facts.metadata | {key: value for key, value in own.items() if key not in shared}
        lines.append(
            [
                printable(str(facts.folder).removeprefix(os.getcwd() + os.sep)),
                *(labels.shorten(str(row[key] or "-"), _WIDEST_CELL) for key in _COLUMNS),
                units.text("ns", row["wall_ns"]),
                row["state"],
                labels.shorten(_pairs(details), _WIDEST_DETAILS),
            ]
        )
    left = [index for index, heading in enumerate(lines[0]) if heading not in _RIGHT]
    return table.grid(lines, left) + [printable(f"All runs: {_pairs(shared)}")] * bool(shared)


def _pairs(values: dict[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in values.items())


def write(found: Sequence[Facts], format: str, stream: TextIO) -> None:
    if format == "table":
        stream.writelines(line + "\n" for line in _table(found))
        return
    rows = [_row(each) | {"host_names": each.hosts} for each in found]
    for row, facts in zip(rows, found, strict=True):
        groups = {"settings": facts.threads, "versions": facts.versions, "metadata": facts.metadata}
        if format == "json":
            row |= groups
        else:
            row |= {f"{name}.{k}": v for name, group in groups.items() for k, v in group.items()}
    if format == "json":
        data.write_rows(rows, {"notes": []}, stream)
    else:
        data.write_csv(rows, stream)
