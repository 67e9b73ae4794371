"""Which folder each rank takes, given the variables that its launcher's source sets."""

import os
import shlex
import sys

import pytest

WORK = "import pyroctx\nwith pyroctx.region('work'): pass"
STEP = "SLURM_JOB_ID=7 SLURM_STEP_ID={job} SLURM_PROCID={rank} SLURM_STEP_NUM_TASKS=2"
ONE_TASK = "SLURM_JOB_ID=7 SLURM_STEP_ID={rank} SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1"
BY_HAND = "RANK={rank} WORLD_SIZE=2 MASTER_ADDR=node0 MASTER_PORT=29500"
TORCHRUN = f"{BY_HAND} TORCHELASTIC_RUN_ID=none LOCAL_WORLD_SIZE=1"
PMI = "PMI_RANK={rank} PMI_SIZE=2"
FLUX = f"FLUX_JOB_ID=ƒAB{{job}} FLUX_TASK_RANK={{rank}} FLUX_JOB_SIZE=2 {PMI}"
PALS = "PALS_RANKID={rank} PALS_APID=app{job} PMIX_RANK={rank} PMIX_NAMESPACE=app{job}"
BLAUNCH = "LSB_JOBID=9 LSB_JOBINDEX=0 LSF_PM_TASKID=$(({rank} + 1))"


def launch(job, variables, ranks, number=0, program="work.py", **more):
    """The ranks one after another, each below a shell of its own, as on several hosts."""
    job.write(program, WORK)
    python = f"{shlex.quote(sys.executable)} {program}; exit"
    lines = [f"{variables.format(rank=rank, job=number)} {python}" for rank in ranks]
    return "".join(job.command("sh", "-c", line, tools="timer", **more).stderr for line in lines)


@pytest.mark.parametrize(
    ("variables", "name"),
    [
        (f"{STEP} SLURM_PTY_PORT=34889", "slurm-7."),
        (f"{STEP} SLURM_RESTART_COUNT=1", "slurm-7.0-restart1"),
        (f"{STEP} PMIX_RANK={{rank}} PMIX_NAMESPACE=slurm.pmix.7.{{job}}", "slurm-7."),
        (f"{STEP} {PMI} PMI_JOBID=7 PALS_RANKID={{rank}} PALS_APID=7.{{job}}", "slurm-7."),
        (f"{STEP} RANK=0 WORLD_SIZE=2", "slurm-7."),  # exported by the batch script
        (f"{ONE_TASK} {TORCHRUN}", "torchrun-"),
        (f"{TORCHRUN} TORCHELASTIC_RESTART_COUNT={{rank}}", "torchrun-"),
        (f"{ONE_TASK} {BY_HAND}", "ranks-"),
        ("RANK=' {rank}' WORLD_SIZE='\"2\"'", "ranks-"),
        (f"{PALS} {BY_HAND}", "ranks-"),
        (FLUX, "flux-fAB0-"),
        (f"{ONE_TASK} {PMI} MPI_LOCALNRANKS=1 I_MPI_HYDRA_UUID=u{{job}}", "hydra-"),
        (PMI, "pmi-"),
        ("LSB_JOBID=9 JSM_NAMESPACE_RANK={rank} JSM_NAMESPACE_SIZE=2 PMIX_RANK={rank}", "jsrun-"),
    ],
)
def test_each_of_two_jobs_gets_one_folder_and_one_table(job, runs, variables, name):
    for number in (0, 1):
        said = launch(job, variables, (1, 0), number)
        assert said.count("pyroctx: 2 ranks") == said.count("\nwork ") == 1
        assert "missing" not in said and "partial" not in said and "more than once" not in said
    assert [*runs(job).values()] == [2, 2]
    assert min(runs(job)).startswith(name)


@pytest.mark.parametrize("variables", [PALS, BLAUNCH])
def test_with_no_size_the_table_may_be_partial(job, runs, variables):
    assert "may be partial: it has rank 0." in launch(job, variables, [0])
    late = launch(job, variables, (3, 1))
    assert late.startswith("pyroctx: rank 3 started after the table") and late.count("\n") == 1
    assert [*runs(job).values()] == [3]
    assert job.report()["notes"][:2] == [
        "1 of at least 4 ranks missing, with no readable file: rank 2.",
        "the launcher gave no job size, so this may be partial: it has ranks 0-1, 3.",
    ]


def test_with_no_size_the_last_rank_that_is_known_prints(job):
    source = "import pyroctx\nprint(flush=True)\nwith pyroctx.region('work'): input()"
    pals = {"PALS_RANKID": 1, "PALS_APID": "app0", "stdin": -1}
    with job.start(source, tools="timer", **pals) as slow:
        slow.stdout.readline()
        assert "\nwork " not in launch(job, "PALS_RANKID=0 PALS_APID=app0", [0])
        assert "pyroctx: 2 ranks" in slow.communicate("\n")[1]


@pytest.mark.parametrize(
    ("variables", "name"),
    [
        ("LSB_JOBID=9 LSB_JOBINDEX=0", "lsf-9-2"),
        ("LSB_JOBID=9 LSB_JOBINDEX=4", "lsf-9_4-2"),
        ("PBS_JOBID='5[1].a/b'", "pbs-5_1_.a_b-2"),
        ("FLUX_ENCLOSING_ID=ƒXY", "flux-fXY-2"),
        ("RANK=0 WORLD_SIZE=1", "2"),
        ("RANK=1", "2"),
        ("RANK=2 WORLD_SIZE=2", "2"),
        ("RANK=x WORLD_SIZE=99999999999999", "2"),
    ],
)
def test_a_program_that_is_no_rank_prints_its_own_table(job, runs, variables, name):
    assert launch(job, variables, [0]).startswith("pyroctx: 1 process")
    assert min(runs(job)).startswith(name)


@pytest.mark.parametrize("launched", [{}, {"RANK": 0, "WORLD_SIZE": 2}])
def test_the_workers_of_a_program_that_sets_the_variables_are_no_ranks(job, launched):
    source = """
        import multiprocessing, os, pyroctx
        if __name__ == "__main__":
            os.environ.update(RANK="1", WORLD_SIZE="2", MASTER_PORT="1234")
            for _ in range(2):
                multiprocessing.get_context("spawn").Process(target=print).start()
    """
    job.run(source, tools="timer", **launched)
    notes = " ".join(job.report()["notes"])
    assert "more than once" not in notes and ("missing" in notes) == bool(launched)
    assert job.cli("report").stdout.startswith("pyroctx: 3 processes")


def test_two_jobs_that_one_program_launches_are_added_up_with_a_note(job):
    job.write("work.py", WORK)
    jobs = "for rank in 0 1 0 1; do RANK=$rank WORLD_SIZE=2 python work.py; done"
    said = job.cli("run", "--", "sh", "-c", jobs).stderr
    assert said.count("\nwork ") == 1 and "ranks 0-1 started more than once" in said


def test_jobs_of_two_sizes_never_mix(job, runs):
    launch(job, TORCHRUN, (1, 0))
    launch(job, f"{TORCHRUN} WORLD_SIZE=3", (2, 1, 0))
    assert sorted(runs(job).values()) == [2, 3]


@pytest.mark.parametrize("sign", ["its rank is taken", "another batch job", "time"])
def test_a_job_does_not_fill_the_gaps_of_an_earlier_one(job, runs, sign):
    variables = f"{BY_HAND} WORLD_SIZE=3" + " SLURM_JOB_ID={job}0" * (sign == "another batch job")
    launch(job, variables, [1])
    for claim in job.output.glob("*/.claims/job") if sign == "time" else ():
        os.utime(claim, (claim.stat().st_mtime - 60,) * 2)
    launch(job, variables, (1, 2, 0) if sign == "its rank is taken" else (2, 1, 0), number=1)
    assert sorted(runs(job).values()) == [1, 3]


def test_a_fast_rank_may_be_at_the_scripts_next_line(job, runs):
    for rank in (2, 1, 0):
        for program in ("prepare.py", "train.py"):
            launch(job, f"{BY_HAND} WORLD_SIZE=3", [rank], program=program)
    assert [*runs(job).values()] == [3, 3]


def test_the_last_table_of_a_step_with_two_programs_is_whole(job):
    said = launch(job, STEP, (1, 1, 0, 0))
    assert job.calls() == {"work": 4}
    assert "ranks 0-1 started more than once" in said.rpartition("pyroctx: 2 ranks")[2]


@pytest.mark.parametrize("variables", [STEP, BY_HAND, FLUX])
def test_a_name_that_is_used_again(job, runs, variables):
    said = [launch(job, variables, (1, 0), number, PYROCTX_RUN_ID="x") for number in (0, 1)]
    assert runs(job) == {"x": 2, "x-2": 2}
    assert [each.count("another job has used") for each in said] == [0, 1]
    assert job.calls() == {"work": 2}


def test_a_name_joins_the_programs_of_one_batch_job_or_array(job, runs):
    array = "SLURM_ARRAY_JOB_ID={job}0 SLURM_ARRAY_TASK_ID={rank} SLURM_JOB_ID={job}{rank}"
    assert "2 programs were started with" in launch(job, array, (0, 1), 1, PYROCTX_RUN_ID="x")
    launch(job, array, [0], 2, PYROCTX_RUN_ID="x")
    assert runs(job) == {"x": 2, "x-2": 1}


@pytest.mark.parametrize("damage", ["", "[1]", "7"])
def test_a_damaged_claim_stops_no_job(job, damage):
    job.write("pyroctx-out/x/.claims/job", damage)
    assert "\nwork " in job.run(WORK, tools="timer", PYROCTX_RUN_ID="x").stderr


def test_ranks_count_each_other_off_in_groups(job):
    source = """
        import atexit, hashlib, os, pyroctx
        from pyroctx.runtime import claims, gather, launchers, startup
        with pyroctx.session():  # so that the ranks have nothing left to import
            pass
        os.environ.update(PYROCTX_TOOLS_LIBS="timer", WORLD_SIZE="66")
        for rank in reversed(range(66)):
            if not os.fork():
                os.environ["RANK"] = str(rank)
                startup.start_tools()
                with pyroctx.region("work"):
                    pass
                atexit._run_exitfuncs()
                os._exit(0)
            os.wait()
    """
    said = job.run(source).stderr
    assert said.count("pyroctx: 66 ranks") == said.count("\nwork ") == 1


def test_a_restart_of_torchrun_on_one_host(job, runs):
    pytest.importorskip("torch")
    source = f"{WORK}\nimport os\nassert os.environ['TORCHELASTIC_RESTART_COUNT'] == '1'"
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--max-restarts=1"]
    said = job.command(*torchrun, job.write("work.py", source), tools="timer").stderr
    assert [*runs(job).values()] == [2] and job.calls() == {"work": 2}
    assert "rank 0 started more than once" in said
