"""A report for other programs: JSON and CSV."""

import csv
import json
from collections.abc import Mapping, Sequence
from typing import TextIO

from pyroctx.reports.model import Report, Row
from pyroctx.support.terminal import printable

FORMAT_VERSION = 1


def write_rows(rows: Sequence[Row], beside: Mapping[str, object], stream: TextIO) -> None:
    """A row a line: `json.dump` streams too, but through its slow encoder."""
    stream.write(f'{{"format_version": {FORMAT_VERSION}, "rows": [')
    stream.writelines(f"{',' * (i > 0)}\n{json.dumps(row)}" for i, row in enumerate(rows))
    stream.write(f"],\n{json.dumps(beside)[1:]}\n")


def write_json(report: Report, stream: TextIO) -> None:
    sections = {
        name: section.data for name, section in report._sections.items() if section.data is not None
    }
    wall = {"wall_ns": report.wall_ns, "unmarked_ns": report.unmarked_ns}
    if report._wall.at_most:
        wall["unmarked_at_most"] = True
    if report._wall.at_least:
        wall["wall_at_least"] = True
    said = {"findings": report.findings, "notes": report.notes, "metadata": report.metadata}
    beside = {**wall, **said, **sections}
    write_rows(report, beside, stream)


def _cell(value: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless a quote stands first."""
    if not isinstance(value, str | list):
        return value
    text = printable(value if isinstance(value, str) else "/".join(value))
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def write_csv(rows: Sequence[Row], stream: TextIO) -> None:
    keys = list(dict.fromkeys(key for row in rows for key in row)) or ["path", "kind"]
    writer = csv.writer(stream)
    writer.writerow(map(_cell, keys))
    writer.writerows([_cell(row.get(key)) for key in keys] for row in rows)
