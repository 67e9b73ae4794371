"""Show how each path's time changes with the ranks or another key, and which path stops scaling."""

import argparse
from pathlib import Path

from pyroctx.cli._shared import (
    add_output,
    add_row_choices,
    add_run_choices,
    chosen_format,
    word,
    writing,
)
from pyroctx.support import terminal

_FORMATS = ["table", "json", "csv", "html"]


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_run_choices(parser)
    add(
        "--by",
        metavar="KEY",
        default="ranks",
        help="what varies between the runs: ranks (the default), hosts, threads or a metadata key",
    )
    add(
        "--ideal",
        type=word,
        choices=["strong", "weak", "linear"],
        default="strong",
        help="what doubling the key should do to the time: halve it (strong, the default), keep it"
        " (weak) or double it (linear)",
    )
    add_row_choices(parser)
    add_output(parser, _FORMATS)


def run(arguments: argparse.Namespace) -> int:
    from pyroctx.reports import views
    from pyroctx.reports.compare.study import Study
    from pyroctx.reports.read import series
    from pyroctx.reports.render import scaling

    a = arguments
    format = chosen_format(a, _FORMATS)
    views.check_top(a.top)
    pattern = views.pattern(a.filter) if a.filter else None
    view = views.View.of(a.flat, ranks=a.ranks, fold=a.fold)
    study = Study(series.select(a.runs, a.where), a.by, a.ideal, view, pattern)
    last = study.points[-1].runs[-1].report.folder
    with writing(a.output, format, Path(last, "scaling.html")) as stream:
        if format == "table":
            stream.write(scaling.render(study, a.top))
        elif format == "html":
            from pyroctx.reports.render import scaling_page

            scaling_page.write(study, a.top, stream)
        else:
            scaling.write_data(study, a.top, format, stream)
    for note in study.notes if format != "table" else ():
        terminal.warn(note)
    return 0
