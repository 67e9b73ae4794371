"""Finding a run's folder, and the files in it."""

import os
from collections.abc import Mapping
from pathlib import Path

from pyroctx.reports.files import SUFFIX

# The path of each file, and its contents where those are not whole on disk.
Files = dict[str, bytes | None]


class NoRun(FileNotFoundError):
    """A folder holds no run."""


def files_of(folder: str | Path, images: Mapping[str, bytes] | None = None) -> Files:
    on_disk = sorted(map(str, Path(folder).glob(f"*{SUFFIX}")))
    return {**dict.fromkeys(on_disk), **(images or {})}


def find_run(given: str | os.PathLike[str]) -> Path:
    """The folder itself if it is a run's, or else the newest run in it."""
    folder = Path(given)
    if not folder.is_dir():
        cause = "is a file; give the folder of its run" if folder.exists() else "does not exist"
        raise NoRun(f"{folder} {cause}.")
    if files_of(folder):
        return folder
    runs = {file.parent for file in folder.glob(f"*/*{SUFFIX}")}
    if not runs:
        raise NoRun(
            f"{folder} holds no run: no *{SUFFIX} file is in it, or in a folder in it."
            " Record one with PYROCTX_TOOLS_LIBS=timer."
        )
    return max(runs, key=lambda run: (run.stat().st_mtime_ns, run.name))
