"""Keeps two jobs that ask for the same run folder from mixing their files.

The first rank to start records which job owns the folder. If a later job could have the same key,
each rank also claims its rank number, and moves on to the next folder if that number is taken.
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
# How many seconds after a job's first rank its other ranks can start. The first limit is
# torch.distributed's own timeout. The second applies if the first rank has ended already.
_START_LIMIT, _START_LIMIT_ONCE_ENDED = 1800, 30


def _first_claim(path: str, claim: list[str]) -> list[str]:
    """Write `claim` to the file unless it exists, and return the claim that the file then holds."""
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
        return launch.has_rendezvous and age > launch.agent.age_ns() / 1e9 + 1
    limit = _START_LIMIT_ONCE_ENDED if Process.has_ended(opener) else _START_LIMIT
    return age > limit and not named


def _joins(folder: str, key: str, job: str, launch: Launch | None, named: bool) -> bool:
    """Whether this process belongs to the folder's job. It claims the folder if that is free."""
    claims = os.path.join(folder, _CLAIMS)
    os.makedirs(claims, exist_ok=True)
    us = str(launch.process) if launch else ""
    their_key, their_job, opener = _first_claim(f"{claims}/job", [key, job, us])
    # A rank that was started through ssh has no job id from the scheduler.
    if their_key != key or (job and their_job and job != their_job):
        return False
    if not launch or launch.is_unique:
        return True
    if os.path.exists(closed := f"{claims}/closed"):
        return False
    place, holder = f"{claims}/{launch.rank}", str(launch.agent or us)
    if os.path.exists(place) or not _began_before(launch, claims, opener, named):
        program = os.path.basename("".join(sys.argv[:1]))
        held_by, their_program = _first_claim(place, [holder, program])
        if held_by == holder:
            return True
        if their_program != program:  # a later line of a script: slow ranks may still join
            return False
    os.makedirs(closed, exist_ok=True)  # keeps our other ranks out of the earlier job's folder
    return False


def folder_for(wanted: str, key: str, job: str, launch: Launch | None, named: bool) -> str:
    """Return the first of WANTED, WANTED-2, WANTED-3 and so on that this job can use."""
    folder, numbers = wanted, itertools.count(2)
    try:
        while not _joins(folder, key, job, launch, named):
            folder = f"{wanted}-{next(numbers)}"
    except OSError:
        pass  # the tools will say that the folder cannot be written
    return folder
