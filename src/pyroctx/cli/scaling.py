"""Show how each path's time changes with the ranks or another key, and which path stops scaling."""

import argparse

from pyroctx.cli.report import add_row_choices, stdout, word
from pyroctx.cli.runs import add_run_choices
from pyroctx.support import terminal


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_run_choices(parser)
    add(
        "--by",
        metavar="KEY",
        default="ranks",
        help="ranks (the default), hosts, threads, or a key of the runs' metadata",
    )
    add(
        "--ideal",
        type=word,
        choices=["strong", "weak", "linear"],
        default="strong",
        help="twice the key should halve the time (strong, the default), keep it, or double it",
    )
    add_row_choices(parser)


def run(arguments: argparse.Namespace) -> int:
    from pyroctx.reports import views
    from pyroctx.reports.compare.study import Study
    from pyroctx.reports.read import series
    from pyroctx.reports.render import scaling

    a = arguments
    views.check_top(a.top)
    pattern = views.pattern(a.filter) if a.filter else None
    view = views.View.of(a.flat, None, None, None, None, a.ranks, fold=a.fold)
    study = Study(series.select(a.runs, a.where), a.by, a.ideal, view, pattern)
    if a.format == "table":
        stdout().write(scaling.render(study, a.top))
        return 0
    scaling.write_data(study, a.top, a.format, stdout("utf-8"))
    for note in study.notes:
        terminal.warn(note)
    return 0
