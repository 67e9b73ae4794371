"""List runs, the oldest first, with each one's program, job, size, settings and metadata."""

import argparse

from pyroctx.cli._shared import add_run_choices, stdout, word


def configure(parser: argparse.ArgumentParser) -> None:
    add_run_choices(parser)
    parser.add_argument("--format", type=word, choices=["table", "json", "csv"], default="table")


def run(arguments: argparse.Namespace) -> int:
    from pyroctx.reports.read import series
    from pyroctx.reports.render import runs

    found = series.select(arguments.runs, arguments.where)
    runs.write(found, arguments.format, stdout(None if arguments.format == "table" else "utf-8"))
    return 0
