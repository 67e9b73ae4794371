"""Finds the run that this process belongs to, with the run's folder and the process's rank."""

from __future__ import annotations

import json
import os
import re
import stat
import sys
import time

from pyroctx.hooks.loading.place import Place, Process
from pyroctx.support import variables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pyroctx.runtime.launchers import Launch
    from pyroctx.runtime.schedulers import Allocation

# The first process describes the run to its descendants in this private variable.
_INHERITED = "_PYROCTX_RUN"


def _absolute(path: str = ".") -> str:
    try:
        return os.path.abspath(os.path.expanduser(path))
    except FileNotFoundError:  # the working folder was deleted, which must not stop the job
        return os.path.join("/proc/self/cwd", path)


def output_folder() -> str:
    return _absolute(variables.get(variables.OUTPUT) or "pyroctx-out")


def _why_unwritable(folder: str) -> str | None:
    """The error, or None. It leaves no folder behind, since the tools may need none."""
    above = folder
    while not os.path.exists(above):
        above = os.path.dirname(above)
    if os.access(f"{above}/.", os.W_OK | os.X_OK):
        return None
    try:
        os.makedirs(probe := os.path.join(folder, os.urandom(4).hex()))
        os.rmdir(probe)
    except OSError as error:
        return f"cannot write {folder}: {error.strerror}."
    return None


def writable(output: str) -> tuple[str, str]:
    """Return `output`, or else a temporary folder and a warning.

    Recording in memory instead would lose the figures of child processes.
    """
    if cause := _why_unwritable(output):
        fallback = _absolute(f"{os.environ.get('TMPDIR') or '/tmp'}/pyroctx-{os.geteuid()}")
        try:
            os.makedirs(fallback, 0o700, exist_ok=True)
            found = os.lstat(fallback)
        except OSError:
            return output, ""  # the tools will say so, and record in memory
        if stat.S_ISDIR(found.st_mode) and found.st_uid == os.geteuid():
            return (
                fallback,
                f"{cause} Recording in {fallback}; set {variables.OUTPUT} to choose a folder.",
            )
    return output, ""


def _safe_name(name: str) -> str:
    return re.sub(r"^\.|[^\w.+=-]", "_", name)


def new_place(output: str, prefix: str = "") -> Place:
    # Names sort by time. That finds the newest run when the folders' own times are equal.
    seconds, micro = divmod(time.time_ns() // 1000, 10**6)
    began = time.strftime("%Y%m%d-%H%M%S", time.localtime(seconds))
    name = f"{prefix and _safe_name(prefix) + '-'}{began}-{micro:06}-{os.urandom(4).hex()}"
    return Place(os.path.join(output, name), _absolute(), first=True)


def _digest(launch: Launch) -> str:
    import hashlib  # here, since loading OpenSSL would slow every start

    key = json.dumps([launch.launcher, launch.ranks, launch.key])
    return hashlib.sha256(key.encode()).hexdigest()[:10]


def _named_folder(output: str, launch: Launch | None, job: Allocation | None) -> tuple[str, str]:
    """Return the folder for PYROCTX_RUN_ID, and a warning if another job has used that name."""
    from pyroctx.runtime import claims

    name = variables.get(variables.RUN_ID)
    wanted = os.path.join(output, _safe_name(name))
    # Ranks are told apart by their launcher's key, and other processes by the scheduler's job.
    key, whole = (_digest(launch), "") if launch else ("", job.whole if job else "")
    folder = claims.folder_for(wanted, key, whole, launch, named=True)
    taken = f"another job has used {variables.RUN_ID}={name}, so this one records in {folder}."
    return folder, "" if folder == wanted else taken


def _unnamed_folder(output: str, launch: Launch | None, job: Allocation | None) -> str:
    if not launch and not job:
        return new_place(output).folder
    from pyroctx.runtime import claims, schedulers

    if not launch:
        return new_place(output, schedulers.slurm_step() or (job.name if job else "")).folder
    # Other hosts' ranks may lack the scheduler's variables, and all must agree on the name.
    name = f"{job.name}-{launch.name}" if job and launch.on_one_host else launch.name
    if launch.ranks == 1 and not launch.has_rendezvous:  # it may be a shell, with many programs
        return new_place(output, name).folder
    wanted = os.path.join(output, f"{_safe_name(name)}-{_digest(launch)}")
    if launch.is_unique:
        return wanted
    return claims.folder_for(wanted, "", job.id if job else "", launch, named=False)


def _begin(launch: Launch | None, job: Allocation | None) -> tuple[dict[str, object], list[str]]:
    """Begin a run. Return what descendants need to know of it, and any warnings."""
    output, local = output_folder(), variables.get(variables.LOCAL)
    run: dict[str, object] = {"base": _absolute()}
    warnings = []
    if local and (cause := _why_unwritable(_absolute(local))):
        run["bad_local"], local = local, ""
        warnings.append(f"{cause} {variables.LOCAL} is ignored.")
    if not local:
        output, moved = writable(output)
        run["fallback"] = bool(moved)
        warnings.append(moved)
    if variables.get(variables.RUN_ID):
        run["folder"], taken = _named_folder(output, launch, job)
        warnings.append(taken)
    else:
        run["folder"] = _unnamed_folder(output, launch, job)
    return run, [*filter(None, warnings)]


def join(program: int | None = None) -> Place:
    """Join the run of the process that started this one, or of its launcher, or else begin one.

    `program` is the process to stand in for, in a C program's helper.
    """
    process = Process(program or os.getpid())
    launch, job, batch = None, None, ""
    # Every launcher and scheduler sets such a variable. Without one, their modules stay unloaded.
    if any(map(" ".join(os.environ).__contains__, ("RANK", "JOB", "FLUX_"))):
        from pyroctx.runtime import launchers, schedulers

        launch, job = launchers.detect(process), schedulers.allocation()
        batch = schedulers.batch_job()
    # A child begins its own run if its parent changed either variable, or submitted it as a job.
    asked = [variables.get(variables.OUTPUT), variables.get(variables.RUN_ID)]
    run, warnings = json.loads(os.environ.get(_INHERITED, "{}")), list[str]()
    if run.get("asked") != asked or (batch and batch != run.get("batch")):
        run, warnings = _begin(launch, job)
        run |= {"asked": asked, "batch": batch, "first": str(process)}
    rank_info = [launch.launcher, launch.rank, launch.ranks] if launch else [None, 0, None]
    # A pool's workers are not ranks, even if the program has set RANK for its own use.
    is_worker = "from multiprocessing." in " ".join(sys.orig_argv)
    if "rank_info" not in run or (
        run["rank_info"] != rank_info and not (is_worker and rank_info[0] == "ranks")
    ):
        run |= {"rank_info": rank_info, "top": str(process) if launch or asked[1] else None}
    os.environ[_INHERITED] = json.dumps(run)

    # After `exec`, the first process is still the first.
    place = Place(run["folder"], run["base"], first=run.get("first") == str(process))
    place.program, place.first_process, place.top = program, run.get("first", ""), run["top"]
    place.uses_fallback_folder, place.warnings = run.get("fallback", False), warnings
    place.job = (launch and launch.job) or (job and job.id) or None
    place.launcher, place.rank, place.ranks = run["rank_info"]
    local = variables.get(variables.LOCAL)
    if local and local != run.get("bad_local"):
        place.local = os.path.join(_absolute(local), os.path.basename(place.folder))
    return place
