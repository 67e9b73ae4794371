"""Real MPIs: Debian's two, and any whose prefixes are in TEST_MPI_PREFIXES, such as conda's."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PREFIXES = [Path(each) for each in os.environ.get("TEST_MPI_PREFIXES", "").split(":") if each]
COMPILERS = {"OMPI_CC": "cc", "OMPI_CXX": "c++", "MPICH_CC": "cc", "MPICH_CXX": "c++"}


class Mpi:
    def __init__(self, job, which, settings):
        self.job = job
        self._command = f"{which}/bin/{{}}" if which in PREFIXES else f"{{}}.{which}"
        if not shutil.which(self.command("mpicc")):
            pytest.skip(f"needs Debian's {which}, with its headers")
        self.settings = dict(settings)
        if which in PREFIXES:
            self.settings["LD_LIBRARY_PATH"] = which / "lib"
            family = "openmpi" if (which / "lib/libmpi.so.40").exists() else "mpich"
        elif (family := which) == "mpich":  # mpi4py's wheel asks for it by upstream's name
            found = subprocess.check_output(["cc", "-print-file-name=libmpich.so.12"], text=True)
            (job.folder / "libmpi.so.12").symlink_to(found.strip())
            self.settings["LD_LIBRARY_PATH"] = job.folder
        self.settings["MPI4PY_MPIABI"] = family

    def command(self, name):
        return self._command.format(name)

    def build(self, source, output, *flags, compiler="mpicc"):
        """It is linked to pyroctx only if it has marks."""
        wrapper = self.job.write(compiler, f'#!/bin/sh\nexec {self.command(compiler)} "$@"\n')
        wrapper.chmod(0o755)
        with pytest.MonkeyPatch.context() as patch:
            for name, value in COMPILERS.items():
                patch.setenv(name, value)
            return self.job.compile(source, output, *flags, compiler=wrapper)

    def launch(self, ranks, *command, before=(), tools="timer,mpi", **keywords):
        whole = [*before, self.command("mpiexec"), "-n", ranks, *command]
        return self.job.command(*whole, tools=tools, **self.settings | keywords)

    def python(self, ranks, source, **keywords):
        pytest.importorskip("mpi4py")
        script = source if isinstance(source, Path) else self.job.write("job.py", source)
        # With this, a rank that raises ends the others.
        return self.launch(ranks, sys.executable, "-m", "mpi4py", script, **keywords)


@pytest.fixture(params=["openmpi", "mpich", *PREFIXES], ids=lambda each: Path(each).name)
def mpi(job, open_mpi, request):
    return Mpi(job, request.param, open_mpi)


@pytest.fixture
def any_mpi(job, open_mpi):
    """For what does not depend on the library."""
    return Mpi(job, "openmpi", open_mpi)


@pytest.fixture
def by_rank(job):
    """The newest run's rows, by their rank and their path joined with slashes."""

    def read():
        rows = job.report("--per", "rank")["rows"]
        return {(row["rank"], "/".join(row["path"])): row for row in rows}

    return read


@pytest.fixture
def witnessed(job):
    """What each rank wrote to RANK.json."""
    return lambda rank: json.loads((job.folder / f"{rank}.json").read_text())
