"""Finding many runs at once."""

from collections.abc import Iterable
from pathlib import Path

from pyroctx.reports.read import runs


def find(given: Iterable[str | Path]) -> list[Path]:
    """Each run once. An output folder stands for all the runs in it. Raises NoRun."""
    found: dict[Path, Path] = {}
    for each in given:
        newest, folder = runs.find_run(each), Path(each).expanduser()
        for run in [folder] if newest == folder else sorted(folder.iterdir()):
            if runs.files_of(run):
                found.setdefault(run.resolve(), run)
    return list(found.values())
