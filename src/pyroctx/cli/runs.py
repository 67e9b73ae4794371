"""List runs, the oldest first, with each one's program, job, size, settings and metadata."""

import argparse

from pyroctx.cli.report import stdout, word


def add_run_choices(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "runs",
        metavar="RUN",
        nargs="*",
        help="a run's folder, or an output folder for all its runs",
    )
    add(
        "--where",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="only the runs with this value, as in program=train.py; may be repeated",
    )


def configure(parser: argparse.ArgumentParser) -> None:
    add_run_choices(parser)
    parser.add_argument("--format", type=word, choices=["table", "json", "csv"], default="table")


def run(arguments: argparse.Namespace) -> int:
    from pyroctx.reports.read import series
    from pyroctx.reports.render import runs

    found = series.select(arguments.runs, arguments.where)
    runs.write(found, arguments.format, stdout(None if arguments.format == "table" else "utf-8"))
    return 0
