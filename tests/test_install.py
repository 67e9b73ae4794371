"""Each way to install gives a working pyroctx outside the checkout."""

import shutil
import subprocess
import sys

import pytest

pytestmark = pytest.mark.install

KOKKOS_HOST = "import pyroctx\nwith pyroctx.region('python'):\n    import peclet.pnm\n"


@pytest.fixture
def checkout(root, tmp_path):
    """A repository of the files as they are now, without what was built beside them."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    copy = tmp_path / "checkout"
    for name in subprocess.check_output(listing, cwd=root, text=True).split("\0")[:-1]:
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(root / name, copy / name, follow_symlinks=False)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init", "--quiet"], ["add", "."], [*author, "commit", "--quiet", "-m", "Test"]):
        subprocess.run(["git", *step], cwd=copy, check=True)
    return copy


@pytest.mark.parametrize("form", ["wheel", "sdist", "git"])
def test_it_installs_and_runs(job, root, checkout, form):
    if form == "git":
        target = f"git+{checkout.as_uri()}"
    else:
        job.command(sys.executable, "-m", "build", f"--{form}", "--outdir", "dist", checkout)
        [target] = job.folder.glob("dist/*")
    job.command(sys.executable, "-m", "venv", "venv")
    scripts = job.folder / "venv/bin"
    job.command(scripts / "pip", "install", "--no-compile", target, "peclet-pnm", timeout=900)
    shutil.rmtree(checkout)

    [site] = job.folder.glob("venv/lib/*/site-packages")
    assert not [name for name in ("hooks", "plugins", "connectors") if (site / name).exists()]
    for file in ("py.typed", "hooks/_bus.pyi", "hooks/include/pyroctx.h"):
        assert (site / "pyroctx" / file).exists()

    main_job = [root / "examples/poisson.py", "64"]
    assert " peak" in job.command(scripts / "python", *main_job, tools="timer,memory").stderr
    job.command(scripts / "pyroctx", "report", "--format", "html")

    job.write("plain.py", "def unmarked(): pass\nunmarked()")
    assert "unmarked" in job.command(scripts / "pyroctx", "run", "plain.py").stderr

    job.command(scripts / "python", job.write("host.py", KOKKOS_HOST), tools="timer")
    assert any("KOKKOS" in key.upper() for key in job.report()["metadata"])
