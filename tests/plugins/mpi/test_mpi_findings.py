"""Findings that take several ranks: the one that is slow, and the one that hangs."""

import re
import sys
import textwrap

import pytest

HEAD = """
import os, threading, time
from mpi4py import MPI
from pyroctx import region
world = MPI.COMM_WORLD
world.Barrier()
"""
SOLVER = """
    for _ in range(10):
        with region("step"):
            with region("stencil"):
                time.sleep(0.01 + 0.3 * (world.rank == SLOW))
            with region("norm"):
                world.allreduce(1)
"""


def test_the_straggler_of_a_solver(job, any_mpi):
    done = any_mpi.python(3, HEAD + textwrap.dedent(SOLVER.replace("SLOW", "2")))
    found = job.findings("straggler")
    assert found.keys() == {"step/stencil"} and found["step/stencil"]["rank"] == 2
    text = found["step/stencil"]["text"]
    sentence = (
        r"rank 2 spends (\S+) s more than the others in step/stencil, and they wait for it in"
    )
    assert float(re.match(sentence + " step/norm; ", text)[1]) == pytest.approx(3, rel=0.2)
    assert ("straggler", text) in done.findings
    for view in ("--flat", "--per=rank", "--per=thread", "--filter=norm"):
        assert job.findings("straggler", view) == found
    # Rank 1 waits as long as rank 0 does, and the one to blame is not among them.
    assert job.findings("straggler", "--ranks=0,1") == {}


def test_an_even_job_has_no_straggler(job, any_mpi):
    any_mpi.python(
        2, HEAD + textwrap.dedent(SOLVER.replace("SLOW", "world.rank").replace("0.3", "0.1"))
    )
    assert job.findings("straggler") == {}


def test_the_straggler_of_a_c_program_with_no_marks(job, any_mpi):
    source = """
        #include <mpi.h>
        #include <unistd.h>
        int main(int count, char **words) {
            int rank;
            MPI_Init(&count, &words);
            MPI_Comm_rank(MPI_COMM_WORLD, &rank);
            for (int step = 0; step < 10; step++)
                usleep(rank == 0 ? 300000 : 0), MPI_Barrier(MPI_COMM_WORLD);
            return MPI_Finalize();
        }
    """
    program = any_mpi.build(job.write("a.c", source), "program")
    before = [sys.executable, "-m", "pyroctx", "run", "--tools=timer,mpi", "--"]
    any_mpi.launch(2, program, before=before, tools=None)
    found = job.findings("straggler")[""]
    assert found["rank"] == 0 and " s for rank 0 in MPI_Barrier, " in found["text"]


def test_the_rank_that_hangs_and_not_the_one_that_waits_for_it(job, any_mpi):
    source = """
        longest = 0
        for step in range(6):
            began = time.monotonic()
            with region("step"):
                with region("read"):
                    if (step, world.rank) == (5, 1):
                        threading.Timer(3 + 10 * longest, os.kill, [os.getpid(), 9]).start()
                        time.sleep(200)
                world.Barrier()
            longest = max(longest, time.monotonic() - began)
    """
    any_mpi.python(2, HEAD + textwrap.dedent(source), status=None)
    found = job.findings("stuck")
    assert found.keys() == {"step/read"} and found["step/read"]["rank"] == 1
    assert ", while rank 0 waited in step/MPI_Barrier; " in found["step/read"]["text"]
