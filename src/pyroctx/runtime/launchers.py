"""A process's job and rank, from the variables that its launcher sets. Nothing is communicated.

The entries for Slurm, torchrun, Flux and DeepSpeed follow those programs' sources, and the entries
for Open MPI and Hydra follow the variables that they were seen to set. The rest follow IBM's manual
for LSF, and programs that read their variables, such as Lightning and PRRTE.
"""

from __future__ import annotations

import contextlib
import os
import re

from pyroctx.hooks.loading.place import Process
from pyroctx.runtime import schedulers
from pyroctx.runtime.schedulers import number, text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_BOOT_ID = "/proc/sys/kernel/random/boot_id"


class Launcher:
    """An entry of LAUNCHERS. Each string lists variables, and the first that is set counts."""

    def __init__(
        self,
        name: str,
        rank: str,
        size: str = "",
        on_this_host: str = "",
        needs: str = "",
        shared: str = "",
        unique: str = "",
        refine: Callable[[Launch], bool] = lambda _: True,
    ) -> None:
        self.name = name
        self.rank, self.size, self.on_this_host = rank, size, on_this_host
        self.needs = needs  # tells this launcher from others with the same rank variable
        self.shared = shared  # the same in all ranks of a job, but perhaps in a later job too
        self.unique = unique  # the same in all ranks of a job, and in no other job
        self.refine = refine  # adds what no variable says. False: it is not this launcher after all


class Launch:
    """How this process was launched: its rank, and what identifies its job."""

    def __init__(self, launcher: Launcher, process: Process, rank: int) -> None:
        self.launcher = launcher.name
        self.name = launcher.name  # for people; it starts the name of the run's folder
        self.job: str | None = None  # the launcher's id for it, if that is not the scheduler's
        self.rank, self.ranks = rank, number(launcher.size)
        self.on_one_host = self.ranks is not None and self.ranks == number(launcher.on_this_host)
        # The same in all ranks of this job.
        self.key = [text(each) for each in f"{launcher.shared} {launcher.unique}".split()]
        self.is_unique = bool(text(launcher.unique))  # whether no other job can have that key
        self.process = process
        # The process that started this host's ranks, if it serves no other job.
        self.agent: Process | None = None
        self.has_rendezvous = False  # if so, no rank starts before all agents have started
        self._variables = f"{launcher.rank} {launcher.size} {launcher.needs}".split()

    def find_agent(self) -> Process | None:
        """The nearest ancestor that is not part of this rank, as a wrapper script is."""
        ours = {f"{name}={os.environ[name]}" for name in self._variables if name in os.environ}
        ancestor = self.process.parent()
        # The environment of another user's process, such as slurmstepd, reads as empty.
        while ancestor and ours <= {*ancestor.read("environ").split("\0")}:
            ancestor = ancestor.parent()
        return ancestor


def _torchrun(launch: Launch) -> bool:
    """The restart count is no part of the key: only an agent whose worker failed raises its own."""
    agent = launch.find_agent()
    # Only an agent sets this one. The others also reach processes that were started otherwise.
    if agent and "TORCHELASTIC_ERROR_FILE" in os.environ:
        launch.agent, launch.has_rendezvous = agent, True
    if agent and launch.on_one_host:
        # A restart may change the port.
        launch.key = [str(agent), *launch.key[: 1 if launch.agent else None]]
        launch.is_unique = True
    elif launch.agent:
        # A dynamic rendezvous picks a random port. The static one is the same in job after job.
        options = f"{launch.agent.read('cmdline')}\0{text('PET_RDZV_BACKEND')}\0"
        launch.is_unique = bool(re.search("[=\0](c10d|etcd|etcd-v2)\0", options))
    return True


def _plain_ranks(launch: Launch) -> bool:
    """Jobs on many hosts can each name their own host as the master, with the same port."""
    if text("MASTER_ADDR").lower() in ("localhost", "127.0.0.1", "::1"):
        with contextlib.suppress(OSError), open(_BOOT_ID, encoding="ascii") as boot:
            launch.key += [boot.read(), os.readlink("/proc/self/ns/net")]
    return True


def _pmix(launch: Launch) -> bool:
    """A namespace is made of a host and a process id, or in Open MPI 4 of 16 bits: it can recur."""
    namespace = text("PMIX_NAMESPACE")
    launch.agent = launch.find_agent() if namespace else None
    return not (namespace.startswith("slurm.") and schedulers.slurm_step())


def _hydra(launch: Launch) -> bool:
    """MPICH's launcher puts the job's id in no variable, but all its proxies report to one port."""
    agent = launch.find_agent()
    port = re.search("\0--control-port\0([^\0]+)", agent.read("cmdline") if agent else "")
    if port or launch.on_one_host:
        launch.key.append(port[1] if port else str(agent))
        launch.agent = agent
    return bool(port or launch.is_unique or text("MPI_LOCALNRANKS"))


def _flux(launch: Launch) -> bool:
    """An id counts the time since its instance started, so it can recur in another instance."""
    launch.job = text("FLUX_JOB_ID").replace("ƒ", "f")
    launch.name = f"flux-{launch.job}"
    launch.agent = launch.find_agent()
    return True


def _srun(launch: Launch) -> bool:
    step = schedulers.slurm_step()
    launch.name, launch.is_unique = step or "", True
    launch.key.append(launch.name)
    return step is not None and launch.ranks != 1


def _blaunch(launch: Launch) -> bool:
    launch.rank -= 1  # LSF counts tasks from 1
    return launch.rank >= 0


# The first match wins, so each launcher is listed before those that may have started it.
LAUNCHERS = (
    Launcher(
        "torchrun",
        rank="RANK",
        size="WORLD_SIZE",
        on_this_host="LOCAL_WORLD_SIZE",
        needs="TORCHELASTIC_RUN_ID",
        shared="TORCHELASTIC_RUN_ID MASTER_ADDR MASTER_PORT",
        refine=_torchrun,
    ),
    Launcher(
        "jsrun",
        rank="JSM_NAMESPACE_RANK",
        size="JSM_NAMESPACE_SIZE",
        shared="LSB_JOBID LSB_JOBINDEX PMIX_NAMESPACE",
    ),
    Launcher(
        "openmpi",
        rank="OMPI_COMM_WORLD_RANK PMIX_RANK",
        size="OMPI_COMM_WORLD_SIZE",
        on_this_host="OMPI_COMM_WORLD_LOCAL_SIZE",
        needs="OMPI_COMM_WORLD_SIZE",
        shared="PMIX_NAMESPACE",
        unique="OMPI_MCA_orte_precondition_transports",
        refine=_pmix,
    ),
    Launcher(
        "hydra",
        rank="PMI_RANK",
        size="PMI_SIZE",
        on_this_host="MPI_LOCALNRANKS",
        unique="I_MPI_HYDRA_UUID",
        refine=_hydra,
    ),
    Launcher(
        "flux",
        rank="FLUX_TASK_RANK",
        size="FLUX_JOB_SIZE",
        needs="FLUX_JOB_ID",
        shared="FLUX_JOB_ID FLUX_JOB_ID_PATH",
        refine=_flux,
    ),
    Launcher(
        "pmix",
        rank="PMIX_RANK OMPI_COMM_WORLD_RANK",
        size="PMIX_SIZE PMI_SIZE",
        shared="PMIX_NAMESPACE",
        unique="PALS_APID",
        refine=_pmix,
    ),
    Launcher(
        "srun",
        rank="SLURM_PROCID",
        size="SLURM_STEP_NUM_TASKS SLURM_NTASKS",
        shared="SLURM_CLUSTER_NAME SLURM_JOB_ID",
        refine=_srun,
    ),
    Launcher(
        "pmi",
        rank="PMI_RANK PALS_RANKID",
        size="PMI_SIZE",
        unique="PALS_APID PMI_JOBID PMI_KVSNAME",
    ),
    Launcher("blaunch", rank="LSF_PM_TASKID", shared="LSB_JOBID LSB_JOBINDEX", refine=_blaunch),
)
# DeepSpeed, Kubeflow and many scripts. `detect` checks it apart from the others.
PLAIN_RANKS = Launcher(
    "ranks",
    rank="RANK",
    size="WORLD_SIZE",
    on_this_host="LOCAL_WORLD_SIZE LOCAL_SIZE",
    needs="WORLD_SIZE",
    shared="MASTER_ADDR MASTER_PORT",
    refine=_plain_ranks,
)


def _match(launcher: Launcher, process: Process) -> Launch | None:
    rank = number(launcher.rank)
    if rank is None or (launcher.needs and launcher.needs not in os.environ):
        return None
    launch = Launch(launcher, process, rank)
    if not launcher.refine(launch):
        return None
    if launch.ranks is not None and launch.rank >= launch.ranks:
        launch.ranks = None  # so it is not this job's size
    return launch


def detect(process: Process) -> Launch | None:
    """The innermost launcher of that process, whose variables are ours."""
    launch = next(filter(None, (_match(launcher, process) for launcher in LAUNCHERS)), None)
    # Scripts often copy RANK from a launcher, whose own variables identify the job better. So
    # RANK and WORLD_SIZE win only if they count more ranks than the launcher does.
    if (number(PLAIN_RANKS.size) or 0) > ((launch and launch.ranks) or 1):
        plain = _match(PLAIN_RANKS, process)
        return plain if plain and plain.ranks else launch
    return launch
