"""Show a run as a table, or write it as JSON, CSV or a web page."""

import argparse
import contextlib
import io
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TextIO

from pyroctx.hooks import ConfigError
from pyroctx.support import terminal

_FORMATS = ["table", "json", "csv", "html"]


def word(text: str) -> str:
    return text.strip().lower()


def stdout(encoding: str | None = None) -> TextIO:
    """A name that the locale cannot spell is escaped. Windows would double a CSV file's "\\r"."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace", newline="\n")
    return sys.stdout


def add_output(parser: argparse.ArgumentParser, formats: Sequence[str]) -> None:
    add = parser.add_argument
    add("--format", type=word, choices=formats, help="default: by the output's suffix, or table")
    add("-o", "--output", metavar="FILE", type=Path, help="write there, and not to stdout")


def chosen_format(arguments: argparse.Namespace, formats: Sequence[str]) -> str:
    """For the options of `add_output`. Raises ConfigError."""
    from pyroctx.reports.read import files

    output = arguments.output
    if output and output.suffix == files.SUFFIX:
        raise ConfigError(f"-o {output}: only a run's own files end in {files.SUFFIX}.")
    suffix = word(output.suffix[1:]) if output else ""
    suffix = {"htm": "html", "md": "markdown"}.get(suffix, suffix)
    return str(arguments.format or (suffix if suffix in formats else "table"))


@contextlib.contextmanager
def writing(output: Path | None, format: str, page: Path) -> Iterator[TextIO]:
    """The file or stdout. A web page is of no use on a terminal, and goes to `page` instead."""
    file = page if format == "html" and not output and sys.stdout.isatty() else output
    if not file:
        yield stdout(None if format == "table" else "utf-8")
        return
    with file.open("w", encoding="utf-8", newline="\n") as stream:
        yield stream
    if not output:
        terminal.warn(f"wrote {file}")


def add_folder(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", help="a run's folder, or the output folder for its newest run"
    )


def add_row_choices(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--flat", action="store_true", help="one row for each name, whoever called it")
    add("--fold", action="store_true", help="take layers.0, layers.1 and so on for one name")
    add("--filter", metavar="REGEX", help="only paths, as in solve/axpy, in which this is found")
    add("--top", metavar="N", type=int, help="only the N largest rows")
    add("--ranks", metavar="LIST", help="only these ranks, as in 0,4-7")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_folder(parser)
    add_row_choices(parser)
    add("--bottom-up", action="store_true", help="each name by its self time, above its callers")
    add("--kind", metavar="LIST", help="only these kinds, as in region or for,reduce or gpu")
    add("--sort", metavar="COLUMN", help="a heading of the table, or path (default: the time)")
    add("--per", type=word, choices=["rank", "process", "thread"], help="do not merge these")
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
