"""MPI's calls as rows, against planted sizes and delays, and against MPI_Wtime."""

import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
START = """
import json, pathlib, time, pyroctx
from mpi4py import MPI
world = MPI.COMM_WORLD
rank = world.rank
"""


def test_every_sort_of_call_sends_what_was_planted(mpi, by_rank, witnessed):
    mpi.python(3, HERE / "planted_sizes.py")
    rows = by_rank()
    for rank in range(3):
        expected = witnessed(rank)
        assert len(expected) > 70
        assert {case: rows[rank, case]["sent_bytes"] for case in expected} == expected
        for case, sent in expected.items():  # each is named for the call that sends
            assert rows[rank, f"{case}/MPI_{case.split()[0]}"]["sent_bytes"] == sent


def assert_ring(job, rows, witnessed, under="step/"):
    calls = [f"{under}MPI_{name}" for name in ("Irecv", "Isend", "Waitall", "Allreduce")]
    for rank in range(2):
        assert [rows[rank, call]["calls"] for call in calls] == [3] * 4
        assert [rows[rank, call]["sent_bytes"] for call in calls] == [0, 2400, 0, 24]
        waited = sum(rows[rank, call]["wait_ns"] for call in calls)
        assert waited == pytest.approx(witnessed(rank), abs=5e7)
        if under:
            assert (rows[rank, "step"]["wait_ns"], rows[rank, "step"]["sent_bytes"]) == (
                waited,
                2424,
            )
    assert witnessed(0) > 4e8
    assert job.report()["mpi"]["slowest_rank"] == 1


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("mpicxx", ["-fno-plt", "-Wl,-z,now,-z,relro"]),
        ("mpicc", ["-no-pie", "-fno-pic"]),
    ],
    ids=["C++ with sealed links", "C at a fixed address"],
)
def test_a_marked_program_waits_as_long_as_mpi_wtime_says(
    job, mpi, by_rank, witnessed, compiler, flags
):
    said = mpi.launch(2, mpi.build(HERE / "ring.c", "ring", "-DMARKS", *flags, compiler=compiler))
    assert_ring(job, by_rank(), witnessed)
    assert "mpi: rank 1 is the slowest" in said.stderr
    assert job.rows()["step"]["slowest_rank"] == 1


@pytest.mark.parametrize("place", ["before", "after"])
def test_pyroctx_run_starts_a_program_with_no_marks(job, mpi, by_rank, witnessed, place):
    run, ring = ["pyroctx", "run", "--tools", "timer,mpi", "--"], mpi.build(HERE / "ring.c", "ring")
    if place == "before":
        said = mpi.launch(2, ring, before=run, tools=None).stderr
    else:
        said = mpi.launch(2, *run, ring, tools=None).stderr
    assert_ring(job, rows := by_rank(), witnessed, under="")
    assert rows[0, "MPI_Init"]["calls"] == rows[1, "MPI_Finalize"]["calls"] == 1
    assert said.count("\nMPI_Waitall ") == 1


@pytest.mark.parametrize("first", ["pyroctx", "mpi4py.MPI"])
def test_mpi4py_in_either_order_and_with_pickles(job, mpi, by_rank, witnessed, first):
    source = (
        f"import {first}{START}"
        + """
world.Barrier()
with pyroctx.region("step"):
    time.sleep(0.5 * (rank == 1))
    before = MPI.Wtime()
    if rank == 1:
        world.send(b"x" * 100_000, 0)
    else:
        assert world.recv(source=1) == b"x" * 100_000
    assert world.allreduce(rank) == 1
    waited = MPI.Wtime() - before
size = len(MPI.pickle.dumps(b"x" * 100_000))
pathlib.Path(f"{rank}.json").write_text(json.dumps([waited * 1e9, size]))
"""
    )
    mpi.python(2, source)
    rows, (waited, size) = by_rank(), witnessed(0)
    assert rows[0, "step"]["wait_ns"] == pytest.approx(waited, abs=5e7) and waited > 3e8
    assert size <= rows[1, "step/MPI_Send"]["sent_bytes"] < size + 100  # and allreduce's
    assert ((0, "MPI_Init_thread") in rows) == (first == "pyroctx")
    assert job.rows()["step"]["slowest_rank"] == 1


def test_no_call_returns_anything_else(job, mpi):
    """Errors too: a bad handle must reach the handler of the program's call, and no other."""
    source = r"""
        #include <mpi.h>
        #include <pyroctx.h>
        #include <stdio.h>
        static void show(int code) { int sort; MPI_Error_class(code, &sort); printf("%d ", sort); }
        int main(void) {
            pyroctx_initialize();
            MPI_Init(NULL, NULL);
            MPI_Comm own;
            MPI_Comm_dup(MPI_COMM_WORLD, &own);
            MPI_Comm_set_errhandler(own, MPI_ERRORS_RETURN);
            int data[4] = {7, 8}, into[4] = {0}, count;
            MPI_Status status;
            show(MPI_Send(data, 1, MPI_DATATYPE_NULL, 0, 0, own));
            show(MPI_Send(data, 1, (MPI_Datatype)0, 0, 0, own));
            show(MPI_Send(data, -1, MPI_INT, 0, 0, own));
            show(MPI_Bcast(data, 1, MPI_INT, 9, own));
            show(MPI_Allgather(MPI_IN_PLACE, 5, (MPI_Datatype)1, data, 1, MPI_INT, own));
            show(MPI_Sendrecv(data, 2, MPI_INT, 0, 5, into, 4, MPI_INT, 0, 5, own, &status));
            MPI_Get_count(&status, MPI_INT, &count);
            printf("%d %d %d %d\n", into[0], into[1], count, status.MPI_TAG);
            return MPI_Finalize();
        }
    """
    program = mpi.build(job.write("errors.c", source), "errors")
    plain = mpi.launch(1, program, tools="none").stdout
    assert plain.endswith(" 0 0 7 8 2 5\n") and "0" not in plain.split()[:4]
    assert mpi.launch(1, program).stdout == plain
    rows = job.rows()
    assert (rows["MPI_Send"]["calls"], rows["MPI_Send"]["sent_bytes"]) == (3, 0)
    assert rows["MPI_Allgather"]["sent_bytes"] == 4


@pytest.mark.parametrize("how", ["preloaded", "linked in"])
def test_another_pmpi_tool_still_hears_each_call(job, mpi, by_rank, witnessed, how):
    source = r"""
        #include <mpi.h>
        #include <stdio.h>
        static int calls;
        int MPI_Allreduce(const void *a, void *b, int n, MPI_Datatype t, MPI_Op op, MPI_Comm c) {
            calls++;
            return PMPI_Allreduce(a, b, n, t, op, c);
        }
        int MPI_Finalize(void) {
            printf("counted %d\n", calls);
            return PMPI_Finalize();
        }
    """
    tool = job.write("tool.c", source)
    if how == "linked in":
        command = [mpi.build(HERE / "ring.c", "ring", "-DMARKS", tool)]
    else:
        preload = f'LD_PRELOAD="$LD_PRELOAD {mpi.build(tool, "tool.so")}"'
        command = ["sh", "-c", f"{preload} exec {mpi.build(HERE / 'ring.c', 'ring', '-DMARKS')}"]
    assert mpi.launch(2, *command).stdout == "counted 3\n" * 2
    assert_ring(job, by_rank(), witnessed)


def test_a_library_that_python_loads_is_heard_without_mpi4py(job, mpi):
    source = """
        #include <mpi.h>
        int solve(void) {
            MPI_Init(0, 0);
            MPI_Bcast((char[9]){0}, 9, MPI_CHAR, 0, MPI_COMM_WORLD);
            return MPI_Finalize();
        }
    """
    library = mpi.build(job.write("solver.c", source), "solver.so")
    script = f"""
        import ctypes, pyroctx
        with pyroctx.region("solve"):
            assert ctypes.CDLL("{library}", ctypes.RTLD_GLOBAL).solve() == 0
    """
    mpi.launch(1, sys.executable, job.write("job.py", script))
    assert job.rows()["solve/MPI_Bcast"]["sent_bytes"] == 9


def test_a_kokkos_program_needs_no_marks_of_ours(job, any_mpi, kokkos_program):
    source = """
        #include <Kokkos_Core.hpp>
        #include <mpi.h>
        int main(int count, char **arguments) {
            MPI_Init(&count, &arguments);
            Kokkos::initialize(count, arguments);
            Kokkos::Profiling::pushRegion("dot");
            double sum = 1;
            MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
            Kokkos::Profiling::popRegion();
            Kokkos::finalize();
            return MPI_Finalize();
        }
    """
    flags = ["-O0", "-std=c++14", "-I/usr/include/trilinos", "-ltrilinos_kokkoscore", "-ldl"]
    program = any_mpi.build(job.write("dot.cpp", source), "dot", *flags, compiler="mpicxx")
    library = job.cli("kokkos-lib").stdout.strip()
    any_mpi.launch(2, program, KOKKOS_TOOLS_LIBS=library, KOKKOS_PROFILE_LIBRARY=library)
    assert job.rows()["dot/MPI_Allreduce"]["sent_bytes"] == 16


def test_fortran_is_heard_through_the_c_library(job, any_mpi):
    source = """
        use mpi
        integer :: error
        real(8) :: sums(5) = 1
        call MPI_Init(error)
        call MPI_Allreduce(MPI_IN_PLACE, sums, 5, MPI_REAL8, MPI_SUM, MPI_COMM_WORLD, error)
        call MPI_Finalize(error)
        end
    """
    job.command(any_mpi.command("mpif90"), job.write("sums.f90", source), "-o", "sums")
    any_mpi.launch(2, "./sums", before=["pyroctx", "run", "--"])
    assert job.rows()["MPI_Allreduce"]["sent_bytes"] == 80


def test_an_exception_from_an_error_handler_ends_the_call(job, any_mpi):
    source = """
        #include <mpi.h>
        #include <pyroctx.h>
        static void raise(MPI_Comm *, int *code, ...) { throw *code; }
        int main() {
            pyroctx_initialize();
            MPI_Init(nullptr, nullptr);
            MPI_Errhandler handler;
            MPI_Comm_create_errhandler(raise, &handler);
            MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
            try {
                return MPI_Send("", 1, MPI_CHAR, 99, 0, MPI_COMM_WORLD) + 1;
            } catch (int) {
                MPI_Barrier(MPI_COMM_WORLD);
            }
            return MPI_Finalize();
        }
    """
    any_mpi.launch(1, any_mpi.build(job.write("throws.cpp", source), "throws", compiler="mpicxx"))
    assert job.calls() == dict.fromkeys(["MPI_Init", "MPI_Send", "MPI_Barrier", "MPI_Finalize"], 1)


def test_ranges_tasks_threads_and_sessions_get_their_own_calls(any_mpi):
    source = (
        START
        + """
import asyncio, threading

def send(size):
    world.Bcast(bytearray(size))

async def task(name, size):
    with pyroctx.region(name):
        await asyncio.sleep(0)
        send(size)

async def both():
    await asyncio.gather(task("a", 1), task("b", 2))

for _ in range(2):
    send(1000)
    with pyroctx.session("timer,mpi") as session:
        asyncio.run(both())
        epoch = pyroctx.range_start("epoch")
        send(4)
        thread = threading.Thread(target=pyroctx.region("thread")(send), args=[8])
        thread.start()
        thread.join()
        pyroctx.range_stop(epoch)
    rows = {"/".join(row["path"]): row for row in session.report()}
    assert rows["epoch"]["wait_ns"] == rows["MPI_Bcast"]["total_ns"] > 0
    print([rows[name]["sent_bytes"] for name in ("a", "b", "epoch", "MPI_Bcast", "thread")])
with pyroctx.session("timer") as session, pyroctx.region("alone"):
    send(1)
assert [row["path"] for row in session.report()] == [["alone"]]
"""
    )
    assert any_mpi.python(1, source, tools=None).stdout == "[1, 2, 4, 4, 8]\n" * 2


def test_waiting_in_a_pause_does_not_pass_for_work(job, any_mpi):
    source = (
        START
        + """
world.Barrier()
if rank == 0:
    pyroctx.pause()
time.sleep(1.0 * (rank == 1))
world.Barrier()
pyroctx.resume()
"""
    )
    any_mpi.python(2, "import mpi4py.MPI" + source)
    ranks = job.report()["mpi"]["ranks"]
    assert ranks[0]["outside_ns"] < ranks[1]["outside_ns"] - 5e8


def test_other_tools_hear_the_calls_as_regions(job, any_mpi):
    source = START + "with pyroctx.region('step'): world.Barrier()"
    assert "MPI_Barrier" in any_mpi.python(1, source, tools="trace,logger,mpi").stderr
    assert '"MPI_Barrier"' in job.cli("export", "--format", "chrome", "-o", "-").stdout
    rows = job.rows()
    assert rows["step"]["wait_ns"] == rows["step/MPI_Barrier"]["wait_ns"] > 0
