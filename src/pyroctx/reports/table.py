"""A report as text, for a terminal or a job's log."""

import io

from rich.console import Console
from rich.table import Table
from rich.text import Text

from pyroctx.hooks.terminal import printable
from pyroctx.reports import units
from pyroctx.reports.model import Report, Row

_LONGEST_NAME = 60
_DEEPEST_INDENT = 20
_ONLY_IF_ANY = ("open", "unclosed")


def _name(row: Row) -> Text:
    depth = len(row["path"]) - 1
    name = printable(row["path"][-1][: _LONGEST_NAME + 1]) or '""'
    if len(name) > _LONGEST_NAME:
        name = name[: _LONGEST_NAME - 3] + "..."
    level = f"[{depth}] " if depth > _DEEPEST_INDENT else ""
    return Text("  " * min(depth, _DEEPEST_INDENT) + level + name)


def _heaviest(report: Report, most: int) -> list[Row]:
    """No row outweighs its ancestors here, so what is kept is still a tree."""
    weights = [0] * len(report)
    below: list[int] = []
    for index in reversed(range(len(report))):
        row = report[index]
        depth = len(row["path"])
        own = row.get("total_ns") or row.get("device_ns") or row.get("peak_bytes", 0)
        weights[index] = max([own, *below[depth:]])
        below = [*below[:depth], *[0] * (depth - len(below))]
        below[-1] = max(below[-1], weights[index])
    kept = sorted(range(len(report)), key=lambda index: -weights[index])[:most]
    return [report[index] for index in sorted(kept)]


def _table(rows: list[Row]) -> str:
    columns = [
        name
        for name in rows[0]
        if name not in ("path", "kind", "sampled")
        and (name not in _ONLY_IF_ANY or any(row[name] for row in rows))
    ]
    table = Table("path", "kind", box=None, pad_edge=False)
    for name in columns:
        heading = printable(name.removesuffix("_ns").removesuffix("_bytes"))
        sampled = name == "calls" and "sampled" in rows[0]
        table.add_column(Text("sampled calls" if sampled else heading), justify="right")
    for row in rows:
        table.add_row(_name(row), row["kind"], *(units.figure(key, row[key]) for key in columns))
    text = io.StringIO()
    # Wide enough for anything: a figure that is cut short would mislead.
    Console(file=text, width=1000, color_system=None, force_jupyter=False).print(table)
    return text.getvalue()


def render(report: Report, most: int | None = None) -> str:
    processes = f"{report._processes} process{'' if report._processes == 1 else 'es'}"
    rows = _heaviest(report, most) if most and len(report) > most else list(report)
    lines = [line for section in report._sections.values() for line in section.lines]
    if len(rows) < len(report):
        lines.append(
            f"{len(report) - len(rows):,} lighter rows are left out: see `pyroctx report`."
        )
    lines += [f"pyroctx: {note}" for note in report.notes]
    return (
        f"pyroctx: {processes}, {printable(report.folder)}\n"
        + (_table(rows) if rows else "No region was recorded.\n")
        + "".join(printable(line) + "\n" for line in lines)
    )
