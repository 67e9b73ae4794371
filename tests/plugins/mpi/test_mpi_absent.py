"""Where the tool cannot see, it says so, and its figures are unknown and not 0."""

import shutil

import pytest

UNKNOWN = """
    #include <string.h>
    int PMPI_Get_library_version(char *text, int *length) { strcpy(text, "Acme MPI 9"); return 0; }
    int PMPI_Comm_rank(long comm, int *rank) { return 0; }
    int PMPI_Barrier(long comm) { return 42; }
    int MPI_Barrier(long comm) { return PMPI_Barrier(comm); }
"""
NO_CALL = "mpi saw no call of MPI or torch.distributed."


def test_a_program_without_mpi_loads_none(job):
    source = """
        import sys, pyroctx
        with pyroctx.region("solve"):
            print([name for name in ("mpi4py", "torch", "numpy") if name in sys.modules])
    """
    said = job.run(source, tools="timer,mpi")
    assert said.stdout == "[]\n" and NO_CALL in said.stderr and " wait " not in said.stderr
    row = job.rows()["solve"]
    assert (row["calls"], row["wait_ns"], row["sent_bytes"]) == (1, None, None)


@pytest.mark.parametrize("rank", [0, 1])
def test_an_unknown_mpi_gets_one_warning_for_the_job_and_is_left_alone(job, rank):
    library = job.compile(job.write("acme.c", UNKNOWN), "acme.so")
    source = f"""
        import ctypes, pyroctx
        with pyroctx.region("solve"):
            print(ctypes.CDLL("{library}").MPI_Barrier(0), ctypes.CDLL("{library}").MPI_Barrier(0))
    """
    said = job.run(source, tools="timer,mpi", PMI_RANK=rank, PMI_SIZE=2, PMI_JOBID=1)
    assert said.stdout == "42 42\n"
    assert said.stderr.count(f"mpi stays out of {library} (Acme MPI 9): it knows only") == 1 - rank
    assert job.calls() == {"solve": 1}


def test_an_mpi_that_a_c_program_opens_later_is_reported_as_missed(job, any_mpi):
    source = """
        #include <dlfcn.h>
        #include <pyroctx.h>
        int main(void) {
            pyroctx_initialize();
            return !dlopen("libmpi.so.40", RTLD_NOW);
        }
    """
    said = job.command(job.compile(job.write("late.c", source), "late", "-ldl"), tools="timer,mpi")
    assert "mpi missed the calls of a library" in said.stderr


def test_pyroctx_run_keeps_the_users_preload_and_starts_nothing_in_other_programs(job):
    theirs = job.compile(job.write("theirs.c", "int theirs;"), "theirs.so")
    show = f'LD_PRELOAD="$LD_PRELOAD:{theirs}" pyroctx run -- sh -c \'echo "$LD_PRELOAD"\''
    said = job.command("sh", "-c", show, tools="timer,mpi")
    assert f"{theirs}:" in said.stdout and said.stdout.endswith("libmpi_preload.so\n")
    assert not list(job.folder.rglob("*.pyroctx"))


def test_a_damaged_file_is_skipped_with_its_cause(job, root):
    run = shutil.copytree(root / "tests/fixtures/mpi-1/run", job.output / "run")
    file = min(run.glob("mpi.*"))
    file.write_bytes(file.read_bytes().replace(b"_waiting:sum", b"_waiting:max"))
    report = job.report()
    assert any("its columns are not the mpi tool's" in note for note in report["notes"])
    assert "mpi" not in report  # one rank is nothing to compare
