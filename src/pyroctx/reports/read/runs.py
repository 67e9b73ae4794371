"""Finding a run's folder, and the files in it."""

from __future__ import annotations

import os

from pyroctx.reports.read import readers
from pyroctx.reports.read.files import SUFFIX

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from pathlib import Path

# The path of each file, and its contents where those are not whole on disk.
Files = dict[str, bytes | None]


class NoRun(FileNotFoundError):
    """A folder holds no run."""


def _names(folder: str | Path) -> list[str]:
    return sorted(name for name in os.listdir(folder) if name.endswith(SUFFIX))


def files_of(folder: str | Path, images: Mapping[str, bytes] | None = None) -> Files:
    try:
        on_disk = [os.path.join(folder, name) for name in _names(folder)]
    except OSError:  # the images are all there is of a folder that is gone
        on_disk = []
    return {**dict.fromkeys(on_disk), **(images or {})}


def find_run(given: str | os.PathLike[str]) -> Path:
    """The folder itself if it is a run's, or else the newest run in it."""
    from pathlib import Path

    folder = Path(given).expanduser()
    if not folder.is_dir():
        cause = "is a file; give the folder of its run" if folder.exists() else "does not exist"
        raise NoRun(f"{folder} {cause}.")
    if _names(folder):
        return folder
    inside = [(each.stat().st_mtime_ns, each) for each in folder.iterdir() if each.is_dir()]
    for _, run in sorted(inside, reverse=True):
        if files_of(run):
            return run
    raise NoRun(
        f"{folder} holds no run: no *{SUFFIX} file is in it, or in a folder in it."
        f" Record one with PYROCTX_TOOLS_LIBS={readers.tool_for('time')}."
    )


def nothing_readable(run: Path, causes: list[str]) -> NoRun:
    return NoRun("\n".join([f"{run} holds no file that can be read.", *causes]))
