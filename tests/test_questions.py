"""Each command on the manual's first page gives the answer that the page reads from it."""

import re
import shutil
from pathlib import Path

import pytest

PAGE = (Path(__file__).parent.parent / "docs/questions.md").read_text()


@pytest.fixture
def ask(job, root):
    """Runs a section's commands. What they print has the heading of the page's table."""
    (job.folder / "examples").symlink_to(root / "examples")

    def ask(question, **variables):
        section = PAGE.split(f"## {question}\n")[1].split("\n## ")[0]
        commands = re.findall(r"(?m)^(?:\$ |(?=PYROCTX_))(.*)", section)
        said = job.command("bash", "-ec", "exec 2>&1;" + ";".join(commands), **variables).stdout
        shown, printed = (re.findall(r"(?m)^path .*", text)[-1].split() for text in (section, said))
        # Which of the lesser columns fit depends on how wide the figures are.
        assert len(set(shown) - set(printed)) <= 2
        return said

    return ask


def test_where_is_the_time(ask, job):
    ask("Where is the time?")
    rows = job.rows()
    assert rows["solve/iteration/stencil"]["p50_ns"] > rows["solve/iteration/direction"]["p50_ns"]


def test_which_line(ask):
    assert re.search(r"laplacian  poisson.py:2\d", ask("Which line?"))


def test_which_rank(ask, job, open_mpi):
    pytest.importorskip("mpi4py")
    if not shutil.which("mpirun"):
        pytest.skip("needs Debian's openmpi-bin")
    ask("Which rank?", **open_mpi)
    rows = job.rows()
    assert rows["step/stencil"]["slowest_rank"] == 1
    assert rows["step/halo"]["wait_ns"] > rows["step/halo"]["total_ns"] / 2


@pytest.mark.gpu
@pytest.mark.skipif(not Path("/dev/nvidiactl").exists(), reason="needs an NVIDIA GPU")
def test_why_is_the_gpu_idle(ask, job):
    pytest.importorskip("torch")
    ask("Why is the GPU idle?")
    assert job.findings("input_bound").keys() == {"step/data"}
    rows = job.rows()
    assert rows["step/data"]["device_idle_ns"] > rows["step"]["device_ns"]


def test_who_holds_the_memory(ask):
    assert re.search(r"held by\n +2.94 MB  solve\n", ask("Who holds the memory?"))


def test_did_it_get_slower(ask, job):
    # If load slows the first run, the iteration's parts can change by more than it does itself.
    said = ask("Did it get slower?")
    assert re.search(r"(?m)^solve/iteration\S* .* [12],\d{3} +\+[13]\d\d ", said)
    said = job.cli("diff", "before", "after").stdout
    assert re.search(r"(?m)^solve/iteration .* 1,\d{3} +\+1\d\d ", said)
