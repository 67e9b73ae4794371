"""From a folder that a user names to its report."""

import os

from pyroctx.hooks import job
from pyroctx.reports import merge, runs
from pyroctx.reports.model import Report


def read(folder: str | os.PathLike[str] | None) -> Report:
    run = runs.find_run(job.output_folder() if folder is None else folder)
    return merge.merge(str(run), runs.files_of(run))
