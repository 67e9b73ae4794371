"""A report for other programs: JSON and CSV."""

import csv
import json
from typing import TextIO

from pyroctx.hooks.terminal import printable
from pyroctx.reports.model import Report

FORMAT_VERSION = 1


def write_json(report: Report, stream: TextIO) -> None:
    sections = {name: section.data for name, section in report._sections.items()}
    whole = {"format_version": FORMAT_VERSION, "rows": report, "notes": report.notes}
    json.dump({**whole, "metadata": report.metadata, **sections}, stream)
    stream.write("\n")


def _cell(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless a quote stands first."""
    text = printable(text)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def write_csv(report: Report, stream: TextIO) -> None:
    writer = csv.DictWriter(stream, list(report[0]) if report else ["path", "kind"])
    writer.writeheader()
    writer.writerows({**row, "path": _cell("/".join(row["path"]))} for row in report)
