"""The end of a run of many processes: moving files to its folder, and finding the last rank."""

import contextlib
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from pyroctx.hooks.loading.place import Place

# Each rank that finishes creates a marker file. They form a tree of groups of this size, so that
# no rank has to list a folder of thousands.
_GROUP = 64
_FINISHED = ".finished"
_RUNNING = ".running"  # the ranks that have started, where the job's size is unknown


def _writer_is_gone(file: Path) -> bool:
    """Whether the file's writer has ended, going by its name: TOOL.HOST.PID.NONCE.pyroctx."""
    name, pid = file.name.rsplit(".", 3)[:2]
    return name.endswith(f".{os.uname().nodename}") and not os.path.exists(f"/proc/{pid}")


def move_from_local(place: Place, own: Iterable[str]) -> None:
    """Move our files, and those of this host's dead processes, to the run. Raises OSError."""
    if not place.local or os.path.realpath(place.local) == os.path.realpath(place.folder):
        return
    orphans = filter(_writer_is_gone, Path(place.local).glob("*.*.*.*.pyroctx"))
    for file in {*map(Path, own), *orphans}:
        os.makedirs(place.folder, exist_ok=True)
        unfinished = Path(place.folder, f"{file.name}.{os.getpid()}.new")
        # Another rank on this host may be moving the same orphan.
        with contextlib.suppress(FileNotFoundError):
            shutil.copyfile(file, unfinished)
            unfinished.rename(Path(place.folder, file.name))
            file.unlink()
    with contextlib.suppress(OSError):
        os.rmdir(place.local)


def _marker_files(place: Place) -> Iterator[tuple[Path, int]]:
    """Yield this rank's marker, then its group's and so on, each with the size of its group."""
    member, members, level = place.rank, place.ranks or place.rank + 2, 0
    while members > 1:
        group = member // _GROUP
        marker = Path(place.folder, _FINISHED, f"{level}-{group}", str(member))
        yield marker, min(_GROUP, members - group * _GROUP)
        member, members, level = group, -(-members // _GROUP), level + 1


def _touch(marker: Path) -> None:
    marker.parent.mkdir(parents=True, exist_ok=True)
    marker.touch()


def claim_task(place: Place, task: str) -> bool:
    """True for the first process of the run to ask, or for all if the folder is not writable."""
    try:
        with contextlib.suppress(FileExistsError):
            Path(place.folder, _FINISHED, task).mkdir(parents=True)
            return True
    except OSError:
        return True
    return False


def register_rank(place: Place) -> None:
    """Record that this rank is running. After a restart, this undoes its earlier finish."""
    with contextlib.suppress(OSError):
        for marker, _ in _marker_files(place):
            marker.unlink()  # raises at once, unless this rank has finished before
        Path(place.folder, _FINISHED, "print").rmdir()
    # The last rank to finish removes the folder, perhaps just after we have made it.
    for _ in range(0 if place.ranks else 3):
        with contextlib.suppress(OSError):
            return _touch(Path(place.folder, _RUNNING, str(place.rank)))


def _all_have_finished(place: Place) -> bool:
    for marker, whole in _marker_files(place):
        _touch(marker)
        if place.ranks and len(os.listdir(marker.parent)) < whole:
            return False
    if place.ranks:
        return True
    # The job's size is unknown, so wait for rank 0 and for every rank that has started.
    running = Path(place.folder, _RUNNING)
    (running / str(place.rank)).unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        running.rmdir()
    return not running.exists() and Path(place.folder, _FINISHED, "0-0", "0").exists()


def is_last_rank(place: Place) -> bool:
    """Record that this rank has finished. True for exactly one rank, once all have."""
    try:
        return place.ranks == 1 or (_all_have_finished(place) and claim_task(place, "print"))
    except OSError:  # nobody can write here, so each rank has only its own data
        return place.rank == 0


def has_printed(place: Place) -> bool:
    return Path(place.folder, _FINISHED, "print").exists()


def others_finish_within(place: Place, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not (finished := has_printed(place)) and time.monotonic() < deadline:
        time.sleep(0.02)
    return finished
