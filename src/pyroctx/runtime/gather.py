"""The end of a run of many processes: moving files to its folder, and finding the last rank."""

import contextlib
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from pyroctx.hooks.loading.place import Place

# Ranks count each other off in groups, so that none lists a folder of thousands.
_GROUP = 64
_MARKS = ".finished"
_RUNNING = ".running"  # the ranks that have started, where the job's size is unknown


def _writer_is_gone(file: Path) -> bool:
    """By the process id in TOOL.HOST.PID.NONCE.pyroctx."""
    name, pid = file.name.rsplit(".", 3)[:2]
    return name.endswith(f".{os.uname().nodename}") and not os.path.exists(f"/proc/{pid}")


def move_from_local(place: Place, own: Iterable[str]) -> None:
    """Our files, and those of this host's processes that could not move theirs. Raises OSError."""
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


def _marks(place: Place) -> Iterator[tuple[Path, int]]:
    """This rank's mark, then its group's, and so on, each with how many make its group whole."""
    member, members, level = place.rank, place.ranks or place.rank + 2, 0
    while members > 1:
        group = member // _GROUP
        mark = Path(place.folder, _MARKS, f"{level}-{group}", str(member))
        yield mark, min(_GROUP, members - group * _GROUP)
        member, members, level = group, -(-members // _GROUP), level + 1


def _set(mark: Path) -> None:
    mark.parent.mkdir(parents=True, exist_ok=True)
    mark.touch()


def is_first_to(place: Place, deed: str) -> bool:
    """True for one process of the run, or for all where nothing can be written."""
    try:
        with contextlib.suppress(FileExistsError):
            Path(place.folder, _MARKS, deed).mkdir(parents=True)
            return True
    except OSError:
        return True
    return False


def arrive(place: Place) -> None:
    """Says that this rank is running, perhaps again: after a restart, or in a later program."""
    with contextlib.suppress(OSError):
        for mark, _ in _marks(place):
            mark.unlink()  # raises at once, unless this rank has finished before
        Path(place.folder, _MARKS, "print").rmdir()
    # The last rank to finish removes the folder, perhaps just after we have made it.
    for _ in range(0 if place.ranks else 3):
        with contextlib.suppress(OSError):
            return _set(Path(place.folder, _RUNNING, str(place.rank)))


def _all_have_finished(place: Place) -> bool:
    for mark, whole in _marks(place):
        _set(mark)
        if place.ranks and len(os.listdir(mark.parent)) < whole:
            return False
    if place.ranks:
        return True
    # All that we know of: rank 0, and those that have started.
    running = Path(place.folder, _RUNNING)
    (running / str(place.rank)).unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        running.rmdir()
    return not running.exists() and Path(place.folder, _MARKS, "0-0", "0").exists()


def is_last_rank(place: Place) -> bool:
    """Says that this rank has finished. True for exactly one rank, once all have."""
    try:
        return place.ranks == 1 or (_all_have_finished(place) and is_first_to(place, "print"))
    except OSError:  # nobody can write here, so each rank has only its own data
        return place.rank == 0


def has_printed(place: Place) -> bool:
    return Path(place.folder, _MARKS, "print").exists()


def others_finish_within(place: Place, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not (finished := has_printed(place)) and time.monotonic() < deadline:
        time.sleep(0.02)
    return finished
