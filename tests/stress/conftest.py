import contextlib
import shutil
import subprocess
from pathlib import Path

import pytest

from pyroctx.connectors.nvtx import Nvtx
from pyroctx.hooks import Unavailable

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def standin(root, tmp_path_factory):
    library = tmp_path_factory.mktemp("standin") / "cuda.so"
    command = ["cc", "-O1", "-shared", "-fPIC", "-Wl,-Bsymbolic", f"-I{root}/connectors"]
    subprocess.run([*command, root / "tests/connectors/gpu/standin.c", "-o", library], check=True)
    return library


@pytest.fixture
def every_tool(job, standin, libroctx):
    """The keywords of `job.run` for every tool at once. The program can import busy.py."""
    for name in ("busy.py", "tally.py"):
        shutil.copy(HERE / name, job.folder)
    tools = "timer,memory,trace,hotspots,resources,mpi,gpu,logger,roctx,tally.py"
    with contextlib.suppress(Unavailable):
        Nvtx().pyroctx_native({"library": ""})
        tools += ",nvtx"
    return {
        "tools": tools,
        "PYROCTX_GPU_DRIVER": standin,
        "PYROCTX_GPU_CUPTI": standin,
        "PYROCTX_ROCTX_LIBRARY": libroctx,
        "PYROCTX_LOGGER_FILE": "log",
        "PYROCTX_STRICT": 1,
        "TMPDIR": job.folder,  # a killed process leaves its sessions' folders behind
    }
