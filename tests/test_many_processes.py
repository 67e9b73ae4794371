"""Each engine that users have gives one run folder and one table, with no edit to the program."""

import os
import shutil
import sys
import textwrap

import pytest

WORK = """
import os, sys, time
import pyroctx

@pyroctx.region("work")
def work(seconds=0.0):
    time.sleep(seconds)
    return os.getpid()
"""
RANK = WORK + "work(0.3 if os.environ[sys.argv[1]] == '2' else 0.0)\n"


def program(main):
    return f"{WORK}\nif __name__ == '__main__':\n" + textwrap.indent(textwrap.dedent(main), "    ")


def one_run(job, stderr):
    assert len(list(job.output.iterdir())) == 1
    assert stderr.count(" calls ") == 1, stderr
    return job.rows()["work"]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing(job, method):
    main = f"""
        import multiprocessing
        work()
        with multiprocessing.get_context({method!r}).Pool(2) as pool:  # ends by terminate()
            pool.map(work, [0.0] * 10)
    """
    said = job.run(program(main), tools="timer").stderr
    assert one_run(job, said)["calls"] == 11
    assert " 11 " in said


def test_a_child_that_outlives_the_main_code_is_in_the_table(job):
    main = "multiprocessing.Process(target=work, args=[0.5]).start()"
    said = job.run("import multiprocessing.util" + program(main), tools="timer").stderr
    assert "\nwork " in said and " open" not in said


def test_joblib(job):
    pytest.importorskip("joblib")
    main = """
        from joblib import Parallel, delayed
        assert os.getpid() not in Parallel(n_jobs=2)(delayed(work)() for _ in range(10))
    """
    assert one_run(job, job.run(program(main), tools="timer").stderr)["calls"] == 10


def test_dask(job):
    pytest.importorskip("distributed")
    main = """
        from distributed import Client, LocalCluster
        options = dict(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
        with LocalCluster(**options) as cluster, Client(cluster) as client:
            assert os.getpid() not in client.gather(client.map(work, [0.0] * 10, pure=False))
    """
    assert one_run(job, job.run(program(main), tools="timer").stderr)["calls"] == 10


def assert_four_ranks(job, stderr):
    row = one_run(job, stderr)
    assert (row["calls"], row["slowest_rank"]) == (4, 2)
    assert row["rank_min_ns"] < row["rank_mean_ns"] < 3e8 <= row["rank_max_ns"]


def test_mpirun(job, open_mpi):
    pytest.importorskip("mpi4py")
    if not shutil.which("mpirun"):
        pytest.skip("no mpirun")
    source = WORK + "from mpi4py import MPI\nwork(0.3 if MPI.COMM_WORLD.rank == 2 else 0.0)"
    command = ["mpirun", "-n", "4", sys.executable, job.write("job.py", source)]
    assert_four_ranks(job, job.command(*command, tools="timer", **open_mpi).stderr)
    job.command(*command, tools="timer", **open_mpi)
    assert len(list(job.output.iterdir())) == 2


def test_torchrun(job):
    pytest.importorskip("torch")
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "4"]
    command += ["--master-addr", "127.0.0.1", "--master-port", "29517"]
    command += [job.write("job.py", RANK), "RANK"]
    assert_four_ranks(job, job.command(*command, tools="timer").stderr)
    job.command(*command, tools="timer")
    assert len(list(job.output.iterdir())) == 2


def slurm(rank, step=0, ranks=4):
    """What srun sets for a task."""
    names = ("SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS")
    return dict(zip(names, (77, step, rank, ranks), strict=True))


def test_slurm_steps_never_mix_and_the_last_rank_prints(job):
    said = [
        job.run(RANK, "SLURM_PROCID", tools="timer", **slurm(rank)).stderr for rank in (3, 0, 1)
    ]
    assert (said[0], said[2]) == ("", "")
    assert "missing or still running" in said[1]
    assert any("missing" in note for note in job.report()["notes"])
    assert_four_ranks(job, job.run(RANK, "SLURM_PROCID", tools="timer", **slurm(2)).stderr)

    job.run(RANK, "SLURM_PROCID", tools="timer", **slurm(1, step=1))
    assert sorted(run.name[:10] for run in job.output.iterdir()) == ["slurm-77.0", "slurm-77.1"]
    assert job.calls() == {"work": 1}


@pytest.mark.parametrize(
    "shell",
    [{"SLURM_JOB_ID": 77, "SLURM_PROCID": 0, "SLURM_NTASKS": 4}, slurm(0, step=4294967290), {}],
    ids=["batch script", "salloc", "no launcher"],
)
def test_programs_of_one_shell_never_mix(job, shell):
    processes = [job.start(WORK + "work()", tools="timer", **shell) for _ in range(2)]
    assert all(" calls " in process.communicate()[1] for process in processes)
    assert len(list(job.output.iterdir())) == 2


def test_torchrun_jobs_on_several_hosts_never_mix_though_their_variables_repeat(job):
    variables = {"TORCHELASTIC_RUN_ID": "none", "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 1}
    for rank in (1, 0, 1, 0):
        job.run(RANK, "RANK", tools="timer", RANK=rank, **variables)
    assert [len(list(run.glob("*.pyroctx"))) for run in job.output.iterdir()] == [2, 2]


def test_a_run_can_be_named(job):
    for _ in range(2):
        job.run(WORK + "work()", tools="timer", PYROCTX_RUN_ID="../my run")
    assert [run.name for run in job.output.iterdir()] == ["_._my_run"]
    assert job.calls() == {"work": 2}


def test_equal_pids_on_two_hosts_never_collide(job):
    isolated = ["unshare", "--map-root-user", "--uts", "--pid", "--fork"]
    if job.command(*isolated, "true", status=None).returncode:
        pytest.skip("this machine lets us make no namespace")
    script = job.write(
        "job.py", "import socket, sys; socket.sethostname(sys.argv[1])" + WORK + "print(work())"
    )
    for rank in (1, 0):
        command = [*isolated, sys.executable, script, f"node{rank}"]
        done = job.command(*command, tools="timer", **slurm(rank, ranks=2))
        assert done.stdout == "1\n"
    assert one_run(job, done.stderr)["calls"] == 2 and "2 processes" in done.stderr


def test_a_job_can_record_on_a_local_disk(job):
    main = """
        import glob, multiprocessing
        with multiprocessing.Pool(2) as pool:
            pool.map(work, [0.0] * 10)
            assert glob.glob("local/*/*.pyroctx") and not os.path.exists("pyroctx-out")
    """
    said = job.run(program(main), tools="timer", PYROCTX_LOCAL_DIR="local").stderr
    assert one_run(job, said)["calls"] == 10
    assert os.listdir(job.folder / "local") == []


def test_local_files_stay_if_they_cannot_be_copied(job):
    job.write("file", "")
    done = job.run(
        WORK + "work()", tools="timer", PYROCTX_LOCAL_DIR="local", PYROCTX_OUTPUT_DIR="file"
    )
    assert "The files stay in" in done.stderr and "\nwork " in done.stderr
    assert "\nwork " in job.cli("report", "local").stdout
