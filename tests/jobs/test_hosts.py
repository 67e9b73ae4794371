"""Real launchers over two hosts, each with its own name, network and process ids."""

import os
import shlex
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

# The ranks meet through files, since importing PyTorch in each would only take time.
WORKER = """
    import glob, os, sys, time, pyroctx
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    attempt = len(glob.glob(f"{sys.argv[1]}.*.{rank}"))
    with pyroctx.region(sys.argv[1]):
        pass
    open(f"{sys.argv[1]}.{attempt}.{rank}", "w").close()
    while len(glob.glob(f"{sys.argv[1]}.{attempt}.*")) < size:
        time.sleep(0.05)
    if attempt == 0 and "fail" in sys.argv:
        sys.exit(1) if rank == 1 else time.sleep(600)
"""
TORCHRUN = [sys.executable, "-m", "torch.distributed.run"]


def on_both(job, hosts, words):
    """Returns what they said. `words` gives the command for the number of a host."""
    with ThreadPoolExecutor() as pool:
        commands = [[*host.enter, *words(number)] for number, host in enumerate(hosts)]
        done = pool.map(lambda command: job.command(*command, tools="timer"), commands)
        return "".join(each.stderr for each in done)


def test_a_torchrun_job_does_not_fill_the_gaps_of_an_earlier_one(job, hosts, runs):
    pytest.importorskip("torch")
    job.write("worker.py", WORKER)
    static = [*TORCHRUN, "--nnodes=2", "--master-addr=node1", "--no-python"]
    # Only rank 0 gets as far as pyroctx, and in the second job rank 1 is the first to.
    first = ['[ $RANK = 1 ] || python -c "import pyroctx"']
    second = ["until [ $RANK = 1 -o -e second.0.1 ]; do sleep .1; done; python worker.py second"]
    for script in (first, second):
        said = on_both(
            job, hosts, lambda n, s=script: [*static, f"--node-rank={n}", "sh", "-c", *s]
        )
    assert sorted(runs(job).values()) == [1, 2]
    assert job.calls() == {"second": 2} and said.count("\nsecond ") == 1


def test_a_restart_of_torchrun_stays_in_the_folder(job, hosts, runs):
    pytest.importorskip("torch")
    dynamic = [*TORCHRUN, "--nnodes=2", "--rdzv-backend=c10d", "--rdzv-endpoint=node1"]
    words = [*dynamic, "--max-restarts=1", job.write("worker.py", WORKER), "work", "fail"]
    said = on_both(job, hosts, lambda _: words)
    assert [*runs(job).values()] == [4]
    assert job.calls() == {"work": 4} and said.count("\nwork ") == 1
    assert "ranks 0-1 started more than once" in said


def test_mpirun(job, hosts, runs):
    if not shutil.which("orted"):
        pytest.skip("needs Open MPI 4: Debian's openmpi-bin")
    # As ssh would. Only outside the hosts can the second be entered, so the command goes there.
    ssh = job.write("login", '#!/bin/sh\nshift; echo "$*" >new; mv new command; cat <ended')
    ssh.chmod(0o755)
    os.mkfifo(job.folder / "ended")
    job.write("work.py", "import pyroctx\nwith pyroctx.region('work'): pass")
    mpirun = ["mpirun", "--allow-run-as-root", "--host", "node1:2,node2:2", "--bind-to", "none"]
    mpirun += ["--mca", "plm_rsh_agent", str(ssh), "-x", "PYROCTX_TOOLS_LIBS"]
    sshd = "until [ -e command ]; do sleep .1; done; sh command; : <>ended"
    commands = [shlex.join([*mpirun, sys.executable, "work.py"]) + " >log 2>&1", sshd]
    on_both(job, hosts, lambda number: ["sh", "-c", commands[number]])
    assert [*runs(job).values()] == [4]
    assert (job.folder / "log").read_text().count("\nwork ") == 1
    hosts_heard = {file.name.split(".")[1] for file in job.output.glob("*/*.pyroctx")}
    assert hosts_heard == {"node1", "node2"}


def test_two_jobs_that_each_call_their_own_host_the_master(job, hosts, runs):
    job.write("work.py", "import pyroctx")
    launch = ["env", "MASTER_ADDR=localhost", "MASTER_PORT=29500", "WORLD_SIZE=2"]
    for host, rank in ((0, 1), (1, 0), (1, 1), (0, 0)):
        words = [*hosts[host].enter, *launch, f"RANK={rank}", "python", "work.py"]
        job.command(*words, tools="timer")
    heard = [{file.name.split(".")[1] for file in run.glob("t*")} for run in job.output.iterdir()]
    assert sorted(map(sorted, heard)) == [["node1"], ["node2"]]
    assert [*runs(job).values()] == [2, 2]
