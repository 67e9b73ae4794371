"""The options that several commands have, and the streams that they write to."""

import argparse
import contextlib
import io
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TextIO

from pyroctx.hooks import ConfigError
from pyroctx.support import terminal


def word(text: str) -> str:
    return text.strip().lower()


def stdout(encoding: str | None = None) -> TextIO:
    """stdout, set to escape what its encoding lacks. Windows would double a CSV file's "\\r"."""
    if isinstance(getattr(sys.stdout, "buffer", None), io.RawIOBase):
        # Under PYTHONUNBUFFERED, Python drops the rest of a write that Ctrl-Z cuts short.
        sys.stdout = os.fdopen(
            sys.stdout.fileno(), "w", buffering=1, encoding=sys.stdout.encoding, closefd=False
        )
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace", newline="\n")
    return sys.stdout


def add_output(parser: argparse.ArgumentParser, formats: Sequence[str]) -> None:
    add = parser.add_argument
    add(
        "--format",
        type=word,
        choices=formats,
        help="the output format (default: by the suffix of -o, or else table)",
    )
    add("-o", "--output", metavar="FILE", type=Path, help="write to this file instead of stdout")


def check_output(output: Path | str) -> None:
    """Raises ConfigError for a name that a report would take for one of the run's files."""
    from pyroctx.reports.read import files

    if str(output).endswith(files.SUFFIX):
        raise ConfigError(f"-o {output}: only a run's own files end in {files.SUFFIX}.")


def chosen_format(arguments: argparse.Namespace, formats: Sequence[str]) -> str:
    """The format that the options of `add_output` ask for. Raises ConfigError."""
    if output := arguments.output:
        check_output(output)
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
        "folder",
        nargs="?",
        help="a run's folder, or an output folder to use its newest run"
        " (default: PYROCTX_OUTPUT_DIR, or else pyroctx-out)",
    )


def add_row_choices(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--flat", action="store_true", help="show one row for each name, summed over its callers")
    add(
        "--fold",
        action="store_true",
        help="merge names that differ only in a number, such as layers.0 and layers.1",
    )
    add("--filter", metavar="REGEX", help="show only the paths, such as solve/axpy, that match")
    add("--top", metavar="N", type=int, help="show only the N largest rows")
    add("--ranks", metavar="LIST", help="read only these ranks, such as 0,4-7")


def add_run_choices(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "runs",
        metavar="RUN",
        nargs="*",
        help="a run's folder, or an output folder to use all its runs",
    )
    add(
        "--where",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="use only the runs with this value, such as program=train.py; can be repeated",
    )
