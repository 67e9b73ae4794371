"""Rank 1 is stuck in its work, and rank 0 waits for it in a barrier."""

import os
import re
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import pyroctx

SOURCE = """
import os, pathlib, time
from mpi4py import MPI
import pyroctx
pathlib.Path(f"{MPI.COMM_WORLD.rank}.json").write_text(str(os.getpid()))
MPI.COMM_WORLD.Barrier()
time.sleep(0.3 * MPI.COMM_WORLD.rank)  # so that rank 0 has been in the step for longer
pyroctx.range_start("epoch")
with pyroctx.region("step"):
    if MPI.COMM_WORLD.rank == 1:
        with pyroctx.region("read"):
            time.sleep(120)
    MPI.COMM_WORLD.Barrier()
"""


def open_paths(job):
    try:
        return {"/".join(row["path"]) for row in pyroctx.report(job.output) if row.get("open")}
    except FileNotFoundError:
        return set()


def test_top_names_the_call_and_the_report_blames_the_rank_that_never_came(job, any_mpi, witnessed):
    pytest.importorskip("mpi4py")
    with ThreadPoolExecutor(1) as pool:
        script = job.write("job.py", SOURCE)
        running = pool.submit(any_mpi.launch, 2, sys.executable, script, status=None)
        while not open_paths(job) >= {"step/MPI_Barrier", "step/read"}:
            assert not running.done(), running.result().stderr
            time.sleep(0.1)
        try:
            time.sleep(2)  # the hang
            shown = job.cli("top", job.output, "--once").stdout
        finally:
            os.kill(witnessed(1), signal.SIGKILL)  # the launcher then ends the other
    _, *parts = re.split(r"(?m)^\W*(\d+)  ", shown)  # a rank's lines start with its number
    of_rank = dict(zip(parts[::2], parts[1::2], strict=True))
    assert "> MPI_Barrier" in of_rank["0"] and "> read" in of_rank["1"], shown
    assert [job.rows()[path]["slowest_rank"] for path in ("step", "epoch")] == [1, 1]
