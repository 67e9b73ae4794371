"""The pure-Python build, as pip installs it, beside the build with C that runs these tests."""

import shutil
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def pure_site(new_job, root):
    job = new_job()
    built = shutil.ignore_patterns("*.so", "__pycache__", ".python")
    for folder in ("src", "hooks", "plugins", "connectors"):
        shutil.copytree(root / folder, job.folder / folder, symlinks=True, ignore=built)
    for file in ("setup.py", "pyproject.toml", "MANIFEST.in", "README.md"):
        shutil.copy(root / file, job.folder)
    install = ["install", "--no-deps", "--no-build-isolation", "--no-compile", "--target", "site"]
    job.command(sys.executable, "-m", "pip", *install, ".", PYROCTX_PURE=1)
    return job.folder / "site"


@pytest.fixture(scope="session")
def pure(pure_site):
    """The variables that make a job's command use the pure build."""
    return {"PYTHONPATH": pure_site}


@pytest.fixture(scope="session")
def foreign(pure_site, tmp_path_factory):
    """The same in a Python that has lost what Windows lacks, and whose encoding is not UTF-8."""
    folder = tmp_path_factory.mktemp("foreign")
    shutil.copy(Path(__file__).with_name("without_posix.py"), folder / "sitecustomize.py")
    encodings = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": 0, "PYTHONUTF8": 0}
    encodings["PYTHONIOENCODING"] = "cp1252"
    # Without the last, NumPy itself calls os.uname on Linux.
    return {"PYTHONPATH": f"{folder}:{pure_site}", **encodings, "NUMPY_MADVISE_HUGEPAGE": 0}
