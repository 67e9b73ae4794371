"""Finds the run in a folder that the user names, and builds its report."""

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


def _merger(folder: str, view: View, since: Report | None) -> Merger:
    if since is None:
        merger = Merger(PrintableReport(folder), view)
        merger.look_for_findings()
        return merger
    if not isinstance(since, Report) or not since._totals:
        raise TypeError(f"since: give an earlier report of this run, not {type(since).__name__}.")
    if os.path.realpath(since.folder) != os.path.realpath(folder):
        raise BadView(f"since: that report is of {since.folder}, and this one of {folder}.")
    earlier = since._totals.view
    if (earlier.per, earlier.ranks, earlier.fold) != (view.per, view.ranks, view.fold):
        raise BadView("since: both reports need the same `per`, `ranks` and `fold`.")
    return Merger(PrintableReport(folder), view, since._totals)


def merger_of(
    folder: Folder, view: View, progress: bool = False, since: Report | None = None
) -> Merger:
    """A merger that has read the run, but on which `finish` has not been called."""
    run = find(folder)
    files = runs.files_of(run)
    merger = _merger(str(run), view, since)
    merger.read(_with_progress(files) if progress else files.items())
    if not merger.census.ranks:
        raise runs.nothing_readable(run, merger.report._gaps)
    if not any(map(view.has_rank, merger.census.ranks)):
        has = notes.rank_list(notes.spans(merger.census.ranks))
        raise BadView(f"ranks: {run} has no {notes.rank_list(view.ranks)}. It has {has}.")
    return merger


def from_folder(folder: Folder, view: View = WHOLE, since: Report | None = None) -> Report:
    merger = merger_of(folder, view, since=since)
    merger.keep_totals()
    return public(merger.finish())


def from_files(
    folder: str,
    files: runs.Files,
    view: View = WHOLE,
    most: int | None = None,
    since: Report | None = None,
) -> Report:
    """The report of these files. With `most`, only that many rows are built, to save memory."""
    merger = _merger(folder, view, since)
    merger.read(files.items())
    if not most:
        merger.keep_totals()
    return public(merger.finish(most))
