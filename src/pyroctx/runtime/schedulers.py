"""The batch job or allocation that a process runs in, whatever launched it there."""

import os

from pyroctx.hooks.loading.place import Process
from pyroctx.support import variables

# The name, the variables that hold the job's id (an array's comes first), and an array task's.
_SCHEDULERS = (
    ("flux", "FLUX_ENCLOSING_ID", ""),
    ("slurm", "SLURM_ARRAY_JOB_ID SLURM_JOB_ID SLURM_JOBID", "SLURM_ARRAY_TASK_ID"),
    ("lsf", "LSB_JOBID", "LSB_JOBINDEX"),
    ("pbs", "PBS_JOBID", ""),
)


def text(names: str) -> str:
    """The value of the first of these variables that is set."""
    return next(filter(None, map(variables.get, names.split())), "")


def number(names: str) -> int | None:
    """The same as a number. None if too large, like the ids of Slurm's batch and shell steps."""
    values = map(variables.get, names.split())
    found = next((int(each) for each in values if each.isdecimal() and len(each) < 11), None)
    return found if found is not None and found < 2**31 else None


class Allocation:
    def __init__(self, scheduler: str, whole: str, task: str) -> None:
        self.whole = whole  # the id of the job, or of the array that it is a task of
        self.id = f"{whole}_{task}" if task else whole
        self.name = f"{scheduler}-{self.id}"


def allocation() -> Allocation | None:
    for scheduler, job, task in _SCHEDULERS:
        if whole := text(job).replace("ƒ", "f"):
            # LSF gives a job that is in no array the index 0.
            is_array = scheduler != "lsf" or number(task)
            return Allocation(scheduler, whole, text(task) if is_array else "")
    return None


def batch_job() -> str:
    """The id of the batch job, if any. Such a job inherits its submitter's variables."""
    if text("ENVIRONMENT") == "BATCH" or text("PBS_ENVIRONMENT") == "PBS_BATCH":
        return text("SLURM_JOB_ID PBS_JOBID")
    return "" if text("LSB_INTERACTIVE") else text("LSB_JOBID")


def _is_in_no_step() -> bool:
    """Whether we only inherited a step's variables from a shell, and are not one of its ranks."""
    pid = number("SLURM_TASK_PID")
    if not pid or number("SLURM_PROCID"):
        return False
    task = Process(pid)
    # `srun --pty bash`. Steps that it starts inherit SLURM_PTY_PORT, but get no terminal.
    if text("SLURM_PTY_PORT") and task.has_terminal and task.group != os.getpgrp():
        return True
    # A batch script inherits the step in which sbatch was called.
    daemon = task.parent()
    return daemon is not None and f"[{text('SLURM_JOB_ID')}.batch]" in daemon.read("cmdline")


def slurm_step() -> str | None:
    """The step's name, with squeue's numbers: slurm-77.0 or, in an array, slurm-77_3.0."""
    step, job = number("SLURM_STEP_ID SLURM_STEPID"), allocation()
    if step is None or not job or not job.name.startswith("slurm") or _is_in_no_step():
        return None
    restarts = number("SLURM_RESTART_COUNT")
    return f"{job.name}.{step}" + (f"-restart{restarts}" if restarts else "")
