"""A process's job and rank, from the variables that its launcher sets. Nothing is communicated."""

import os
import re
from collections.abc import Iterator

# Slurm numbers its batch, extern and interactive steps from here up.
_SPECIAL_STEPS = 0xFFFFFFF0

_program: int | None = None


class Launch:
    def __init__(
        self, name: str, secret: str, rank: int, ranks: int | None, may_repeat: bool = False
    ) -> None:
        self.name = name  # for people; it starts the name of the run's folder
        self.secret = secret  # whatever else all ranks of this job, and of no other, agree on
        self.rank = rank
        self.ranks = ranks
        self.may_repeat = may_repeat  # a later job can have the same name and secret


def _number(*variables: str) -> int | None:
    texts = (os.environ.get(variable, "").strip() for variable in variables)
    return next((int(text) for text in texts if text.isdecimal()), None)


def _texts(*variables: str) -> str:
    return " ".join(os.environ.get(variable, "") for variable in variables)


def stand_in_for(pid: int) -> None:
    """For a C program's helper, which has no parent: take that program's ancestors as ours."""
    global _program
    _program = pid


def _read_proc(pid: str, name: str) -> str:
    with open(f"/proc/{pid}/{name}", "rb") as file:
        return os.fsdecode(file.read())


def _ancestors() -> Iterator[tuple[str, str]]:
    """The process id of each, and a text that no other process has had."""
    pid = str(_program or os.getppid())
    while pid != "0":
        fields = _read_proc(pid, "stat").rpartition(")")[2].split()
        yield pid, f"{os.uname().nodename} {pid} {fields[19]}"
        pid = fields[1]


def _local_launcher(rank_variable: str) -> tuple[str, str]:
    """The identity and the command line of the nearest ancestor that is not part of this rank."""
    try:
        for pid, identity in _ancestors():
            if f"\0{rank_variable}=" not in "\0" + _read_proc(pid, "environ"):
                return identity, _read_proc(pid, "cmdline")
    except OSError:  # another user's process, such as slurmstepd
        pass
    return "", ""


def _slurm_step() -> str | None:
    step = _number("SLURM_STEP_ID", "SLURM_STEPID")
    job = _number("SLURM_JOB_ID", "SLURM_JOBID")
    # One shell can run many programs in an interactive step.
    if job is None or step is None or step >= _SPECIAL_STEPS or "SLURM_PTY_PORT" in os.environ:
        return None
    restarts = _number("SLURM_RESTART_COUNT")
    return f"slurm-{job}.{step}" + (f"-restart{restarts}" if restarts else "")


def _torchelastic() -> Launch | None:
    rank, ranks = _number("RANK"), _number("WORLD_SIZE")
    if "TORCHELASTIC_RUN_ID" not in os.environ or rank is None:
        return None
    # The run id is "none" unless the user gave one, so it cannot stand alone.
    secret = _texts(
        "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_ADDR", "MASTER_PORT"
    )
    one_host = ranks == _number("LOCAL_WORLD_SIZE")
    unique = _local_launcher("TORCHELASTIC_RUN_ID")[0] if one_host else _slurm_step()
    return Launch("torchrun", f"{secret} {unique}", rank, ranks, may_repeat=not unique)


def _pmix() -> Launch | None:
    rank = _number("PMIX_RANK", "OMPI_COMM_WORLD_RANK")
    namespace = os.environ.get("PMIX_NAMESPACE", "")
    if rank is None or (namespace.startswith("slurm.") and _slurm_step()):
        return None
    # Open MPI 4's namespace has only 16 bits of its own, but the transport key is random.
    secret = _texts("PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports", "SLURM_JOB_ID")
    ranks = _number("OMPI_COMM_WORLD_SIZE", "PMIX_SIZE", "PMI_SIZE")
    return Launch("mpi", secret, rank, ranks, may_repeat=not namespace)


def _pmi() -> Launch | None:
    rank = _number("PMI_RANK", "PALS_RANKID")
    if rank is None:
        return None
    identity, command = _local_launcher("PMI_RANK")
    # MPICH's Hydra names the job in no variable, but all its proxies report to one port.
    port = re.search(r"\0--control-port\0([^\0]+)", command)
    hydra = os.environ.get("I_MPI_HYDRA_UUID") or (port and port[1])
    if not hydra and _slurm_step():
        return None
    secret = hydra or _texts("PMI_JOBID", "PALS_APID", "PMI_KVSNAME").strip() or identity
    return Launch("mpi", secret, rank, _number("PMI_SIZE"), may_repeat=bool(port) or not secret)


def _slurm() -> Launch | None:
    step, rank = _slurm_step(), _number("SLURM_PROCID")
    ranks = _number("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS")
    if step is None or rank is None or ranks == 1:
        return None
    return Launch(step, _texts("SLURM_CLUSTER_NAME"), rank, ranks)


def detect() -> Launch | None:
    """The innermost launcher wins: srun may start mpirun or torchrun, but not the other way."""
    return _torchelastic() or _pmix() or _pmi() or _slurm()
