"""A stand-in for the driver and for CUPTI, so that these tests need no GPU."""

import subprocess
import textwrap
from pathlib import Path

import pytest

from pyroctx.connectors.gpu.driver import drivers

PRELUDE = """
import ctypes, os, threading, time
import pyroctx
from pyroctx import region

gpu = ctypes.CDLL(os.environ["PYROCTX_GPU_DRIVER"])
def variable(name, kind=ctypes.c_int):
    return kind.in_dll(gpu, name)
def on_thread(work, name=None):
    thread = threading.Thread(target=lambda: (name and gpu.name_thread(name), work()))
    thread.start()
    thread.join()
"""


FORKS = """
    import multiprocessing
    def child(use):
        with region("child"):
            if use:
                gpu.use_device(0)
                with region("work"):
                    gpu.launch(b"k", 1000, 0)
    def fork(use):
        process = multiprocessing.get_context("fork").Process(target=child, args=[use])
        process.start(), process.join()
        assert process.exitcode == 0
    with region("idle"):
        fork(True)
    assert not gpu.started() and not variable("contexts").value
    names = [open(f"/proc/self/task/{each}/comm").read() for each in os.listdir("/proc/self/task")]
    assert len([name for name in names if "pyroctx-alive" not in name]) == 1
    gpu.use_device(0)
    with region("parent"):
        gpu.launch(b"k", 2000, 0)
        fork(False)
"""


@pytest.fixture(scope="session")
def standins(root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("standins")
    as_hip = [
        f"-D{name}={drivers.HIP.functions[role]}" for role, name in drivers.CUDA.functions.items()
    ]
    for name, flags in (("cuda", []), ("hip", ["-DHIP", *as_hip])):
        source = Path(__file__).with_name("standin_hip.c" if flags else "standin.c")
        command = ["cc", "-O1", "-shared", "-fPIC", "-Wl,-Bsymbolic", f"-I{root}/connectors"]
        subprocess.run([*command, *flags, source, "-o", folder / f"{name}.so"], check=True)
    return {name: folder / f"{name}.so" for name in ("cuda", "hip")}


@pytest.fixture
def prelude():
    return PRELUDE


@pytest.fixture
def forks():
    """A program that forks before and after it has used the device."""
    return FORKS


@pytest.fixture
def cuda(standins):
    return {"PYROCTX_GPU_DRIVER": standins["cuda"], "PYROCTX_GPU_CUPTI": standins["cuda"]}


@pytest.fixture
def run(job, cuda):
    """Runs source that has the stand-in as `gpu`. A variable that is None stays unset."""

    def run(source, tools="timer,gpu", use=True, **more):
        head = PRELUDE + "gpu.use_device(0)\n" * use
        variables = {name: value for name, value in (cuda | more).items() if value is not None}
        return job.run(head + textwrap.dedent(source), tools=tools, **variables)

    return run


@pytest.fixture
def device_times(job):
    return lambda: {path: row["device_ns"] for path, row in job.rows().items()}


@pytest.fixture
def planted(job, run):
    """Runs source that has planted.c as `source`. The stand-in's driver is never started."""
    library = job.compile(Path(__file__).with_name("planted.c"), "planted.so")
    head = f"""
        source, time_ns, int_ = ctypes.CDLL({str(library)!r}), ctypes.c_uint64, ctypes.c_int
        source.work.argtypes = ctypes.c_char_p, time_ns, time_ns, int_, int_, int_
        source.many_works.argtypes = time_ns, int_
        source.caught_up.argtypes = [time_ns]
        source.window.argtypes = source.unseen.argtypes = time_ns, time_ns
        source.covered.argtypes = int_, time_ns, time_ns
    """
    return lambda source, **more: run(
        textwrap.dedent(head) + textwrap.dedent(source), use=False, **more
    )
