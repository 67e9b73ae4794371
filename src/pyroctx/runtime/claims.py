"""Telling a job from earlier ones that asked for the same folder.

The first rank to come writes down whose folder it is. Where a later job can look just the same,
each rank also claims its place, and moves on to the next folder if that is taken.
"""

from __future__ import annotations

import itertools
import json
import os
import sys
import time

from pyroctx.hooks.loading.place import Process

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pyroctx.runtime.launchers import Launch

_CLAIMS = ".claims"
# In seconds: how long after its first rank a job's others can start. The first is as long as
# torch.distributed waits for them. The second holds if that rank has ended already.
_PATIENCE, _PATIENCE_ONCE_ENDED = 1800, 30


def _hold(path: str, claim: list[str]) -> list[str]:
    """Returns the first claim that anyone made to this path."""
    try:
        with open(path, "x") as file:
            json.dump(claim, file)
        return claim
    except FileExistsError:
        pass
    for _ in range(200):
        try:
            with open(path) as file:
                return [str(part) for part, _ in zip(json.load(file), claim, strict=True)]
        except (ValueError, TypeError):  # it is being written
            time.sleep(0.01)
    return claim  # its writer was killed, or found the disk full


def _began_before(launch: Launch, claims: str, opener: str, named: bool) -> bool:
    """Whether the folder is that of an earlier job, in which our rank never started."""
    os.utime(claims)  # both times by the file server's clock
    age = os.stat(claims).st_mtime - os.stat(f"{claims}/job").st_mtime
    if launch.agent:
        return launch.agents_meet and age > launch.agent.age_ns() / 1e9 + 1
    limit = _PATIENCE_ONCE_ENDED if Process.has_ended(opener) else _PATIENCE
    return age > limit and not named


def _joins(folder: str, key: str, job: str, launch: Launch | None, named: bool) -> bool:
    claims = os.path.join(folder, _CLAIMS)
    os.makedirs(claims, exist_ok=True)
    us = str(launch.process) if launch else ""
    their_key, their_job, opener = _hold(f"{claims}/job", [key, job, us])
    # A rank that ssh started knows of no scheduler's job.
    if their_key != key or (job and their_job and job != their_job):
        return False
    if not launch or launch.is_unique:
        return True
    if os.path.exists(closed := f"{claims}/closed"):
        return False
    place, holder = f"{claims}/{launch.rank}", str(launch.agent or us)
    if os.path.exists(place) or not _began_before(launch, claims, opener, named):
        program = os.path.basename("".join(sys.argv[:1]))
        held_by, their_program = _hold(place, [holder, program])
        if held_by == holder:
            return True
        if their_program != program:  # the next line of a script, whose other ranks may lag
            return False
    os.makedirs(closed, exist_ok=True)  # or our other ranks would fill that job's gaps
    return False


def folder_for(wanted: str, key: str, job: str, launch: Launch | None, named: bool) -> str:
    """That folder, or else the first of WANTED-2, WANTED-3 and so on that is this job's."""
    folder, numbers = wanted, itertools.count(2)
    try:
        while not _joins(folder, key, job, launch, named):
            folder = f"{wanted}-{next(numbers)}"
    except OSError:
        pass  # the tools will say that the folder cannot be written
    return folder
