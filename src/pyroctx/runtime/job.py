"""Which run this process belongs to, and its place in it."""

import itertools
import json
import os
import re
import time

from pyroctx.hooks.loading.place import Place
from pyroctx.runtime import launchers
from pyroctx.support import variables

# How the first process tells its descendants. Not for users, hence the underscore.
_INHERITED = "_PYROCTX_RUN"


def _absolute(path: str = ".") -> str:
    try:
        return os.path.abspath(os.path.expanduser(path))
    except FileNotFoundError:  # the working folder was deleted, which must not stop the job
        return os.path.join("/proc/self/cwd", path)


def output_folder() -> str:
    return _absolute(variables.get(variables.OUTPUT) or "pyroctx-out")


def new_place(output: str) -> Place:
    # Names sort by time, to tell the newest of runs whose folders' coarse times are equal.
    seconds, micro = divmod(time.time_ns() // 1000, 10**6)
    began = time.strftime("%Y%m%d-%H%M%S", time.localtime(seconds))
    name = f"{began}-{micro:06}-{os.urandom(4).hex()}"
    return Place(os.path.join(output, name), _absolute(), first=True)


def _next_unclaimed(folder: str, rank: int) -> str:
    """Each rank of a job passes over the same earlier jobs, so all end up in one folder."""
    for number in itertools.count(1):
        try:
            os.makedirs(f"{folder}-{number}/.ranks/{rank}")
        except FileExistsError:
            continue
        except OSError:
            pass  # the tools will say that the folder cannot be written
        break
    return f"{folder}-{number}"


def _new_folder(launch: launchers.Launch | None) -> str:
    output = output_folder()
    if name := variables.get(variables.RUN_ID):
        return os.path.join(output, re.sub(r"^\.|[^\w.+=-]", "_", name))
    if not launch:
        return new_place(output).folder
    import hashlib  # here, since loading OpenSSL would slow every start

    digest = hashlib.sha256(os.fsencode(launch.secret)).hexdigest()[:10]
    folder = os.path.join(output, f"{launch.name}-{digest}")
    return _next_unclaimed(folder, launch.rank) if launch.may_repeat else folder


def join() -> Place:
    """Join the run of the process that started this one, or of its launcher, or else begin one."""
    launch = launchers.detect()
    # A process that sets either variable for its child means a run of its own.
    asked = [variables.get(variables.OUTPUT), variables.get(variables.RUN_ID)]
    run = json.loads(os.environ.get(_INHERITED, "{}"))
    first = run.get("asked") != asked
    if first:
        run = {"asked": asked, "folder": _new_folder(launch), "base": _absolute()}
        os.environ[_INHERITED] = json.dumps(run)
    local = variables.get(variables.LOCAL)
    return Place(
        run["folder"],
        run["base"],
        first,
        launch.rank if launch else 0,
        launch.ranks if launch else None,
        os.path.join(_absolute(local), os.path.basename(run["folder"])) if local else None,
    )
