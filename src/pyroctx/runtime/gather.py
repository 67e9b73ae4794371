"""The end of a run of many processes: moving files to its folder, and finding the last rank."""

import contextlib
import os
import shutil
import time
from collections.abc import Iterable
from pathlib import Path

from pyroctx.hooks.loading.place import Place

# Ranks count each other off in groups, so that none lists a folder of thousands.
_GROUP = 64
_MARKS = ".finished"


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


def is_last_rank(place: Place) -> bool:
    """Says that this rank has finished. True for exactly one rank, once all have."""
    marks = Path(place.folder, _MARKS)
    member, members, level = place.rank, place.ranks or 1, 0
    try:
        while members > 1:
            group = member // _GROUP
            folder = marks / f"{level}-{group}"
            (folder / str(member)).mkdir(parents=True, exist_ok=True)
            if len(os.listdir(folder)) < min(_GROUP, members - group * _GROUP):
                return False
            # Several may see the group complete, but only one can take it away.
            shutil.rmtree(folder.rename(folder.with_suffix(".taken")))
            member, members, level = group, -(-members // _GROUP), level + 1
        shutil.rmtree(marks, ignore_errors=True)
    except FileNotFoundError:
        return False
    except OSError:  # nobody can write here, so each rank has only its own data
        return place.rank == 0
    return True


def others_finish_within(place: Place, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while (waiting := Path(place.folder, _MARKS).exists()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return not waiting
