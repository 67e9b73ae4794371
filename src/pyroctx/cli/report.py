"""Show a run as a table, or write it as JSON, CSV or a web page."""

import argparse
from pathlib import Path

from pyroctx.cli._shared import (
    add_folder,
    add_output,
    add_row_choices,
    chosen_format,
    word,
    writing,
)
from pyroctx.support import terminal

_FORMATS = ["table", "json", "csv", "html"]


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_folder(parser)
    add_row_choices(parser)
    add("--bottom-up", action="store_true", help="list names by self time, each with its callers")
    add("--kind", metavar="LIST", help="show only these kinds, such as region,gpu or kernel")
    add("--sort", metavar="COLUMN", help="sort by this column, or by path (default: the time)")
    add(
        "--per",
        type=word,
        choices=["rank", "process", "thread"],
        help="show separate rows for each of these",
    )
    add_output(parser, _FORMATS)


def run(arguments: argparse.Namespace) -> int:
    from pyroctx.reports import load, views
    from pyroctx.reports.merge.merger import public
    from pyroctx.reports.render import data, page_scope, table

    a = arguments
    format = chosen_format(a, _FORMATS)
    view = views.View.of(
        a.flat, a.sort, a.filter, a.top, a.per, a.ranks, a.kind, a.bottom_up, a.fold
    )
    scope = page_scope.Scope(a.folder, view) if format == "html" else None
    report = scope.tree if scope else load.merger_of(a.folder, view, progress=True).finish()
    with writing(a.output, format, Path(report.folder, "report.html")) as into:
        if format == "table":
            into.write(table.render(report, width=terminal.width(1, table.WIDTH)))
        elif scope:
            from pyroctx.reports.render import page

            page.write(scope, into)
        else:
            (data.write_json if format == "json" else data.write_csv)(public(report), into)
    for note in report.notes if format != "table" else ():
        terminal.warn(note)
    return 0
