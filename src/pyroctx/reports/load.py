"""From a folder that a user names to its report."""

from __future__ import annotations

import os
import sys

from pyroctx.reports import notes
from pyroctx.reports.merge.merger import Merger, public
from pyroctx.reports.model import Report
from pyroctx.reports.read import runs
from pyroctx.reports.render.printable import PrintableReport
from pyroctx.reports.views import WHOLE, BadView, View
from pyroctx.runtime import job

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from pathlib import Path

Folder = str | os.PathLike[str] | None

_MANY_FILES = 500


def _with_progress(files: runs.Files) -> Iterable[tuple[str, bytes | None]]:
    if len(files) < _MANY_FILES or not sys.stderr.isatty():
        return files.items()
    from rich.console import Console
    from rich.progress import track

    return track(files.items(), "Reading", console=Console(stderr=True), transient=True)


def find(folder: Folder) -> Path:
    return runs.find_run(job.output_folder() if folder is None else folder)


def merger_of(folder: Folder, view: View, progress: bool = False) -> Merger:
    """A merger that has read the run, and has yet to finish."""
    run = find(folder)
    files = runs.files_of(run)
    merger = Merger(PrintableReport(str(run)), view)
    merger.read(_with_progress(files) if progress else files.items())
    if not merger.census.ranks:
        raise runs.nothing_readable(run, merger.report._gaps)
    if not any(map(view.has_rank, merger.census.ranks)):
        has = notes.rank_list(notes.spans(merger.census.ranks))
        raise BadView(f"ranks: {run} has no {notes.rank_list(view.ranks)}. It has {has}.")
    return merger


def from_folder(folder: Folder, view: View = WHOLE) -> Report:
    return public(merger_of(folder, view).finish())


def from_files(
    folder: str, files: runs.Files, view: View = WHOLE, most: int | None = None
) -> Report:
    """`most` keeps the heaviest rows, and spends little memory on the others."""
    merger = Merger(PrintableReport(folder), view)
    merger.read(files.items())
    return public(merger.finish(most))
