"""Print a run's table again, or write it as JSON or CSV."""

import argparse
import sys


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", help="a run's folder, or the output folder for its newest"
    )
    parser.add_argument(
        "--format", type=str.lower, choices=["table", "json", "csv"], default="table"
    )


def run(arguments: argparse.Namespace) -> int:
    from pyroctx.hooks import terminal
    from pyroctx.reports import data, read, table

    report = read.read(arguments.folder)
    if arguments.format == "table":
        sys.stdout.write(table.render(report))
        return 0
    (data.write_json if arguments.format == "json" else data.write_csv)(report, sys.stdout)
    for note in report.notes:
        terminal.warn(note)
    return 0
