"""The cost of a push and a pop in a compiled library that links nothing, and in Numba."""

import importlib.metadata
import shlex
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from harness import Ratio, best, loop, output, show, under

import pyroctx

CALL = """
import ctypes, sys
measure = ctypes.CDLL(sys.argv[1]).measure
measure.restype = ctypes.c_double
print(min(measure() for _ in range(3)))
"""
PYROCTX = [sys.executable, "-m", "pyroctx"]


def _from_c(folder: str) -> dict[str, float]:
    files = importlib.metadata.files("nvidia-nvtx") or []
    nvtx = next(Path(file.locate()) for file in files if file.match("nvtx3/nvToolsExt.h"))
    builds = {
        "ours": [f"-I{pyroctx.get_include()}"],
        "NVTX": ["-DNVTX", f"-I{nvtx.parents[1]}", "-ldl"],
        "linked": ["-DLINKED", *shlex.split(output([*PYROCTX, "c-flags"]))],
    }
    source = Path(__file__).resolve().with_suffix(".c")
    for name, flags in builds.items():
        output(["cc", "-O2", "-shared", "-fPIC", source, *flags, "-o", f"{folder}/{name}.so"])

    def side(name: str, instrument: str = "") -> Callable[[], float]:
        launcher = [*PYROCTX, "run", "--instrument", instrument, "--"] if instrument else []
        command = [*launcher, sys.executable, "-c", CALL, f"{folder}/{name}.so"]
        return lambda: float(output(command))

    sides = {"ours absent": side("ours"), "NVTX absent": side("NVTX"), "NVTX": side("NVTX", "nvtx")}
    return best(sides | {name: side(name, "none") for name in ("ours", "linked")}, rounds=3)


def _from_numba() -> dict[str, float]:
    import numba

    @numba.njit
    def pairs(count: int) -> None:
        for _ in range(count):
            pyroctx.range_push("sweep")
            pyroctx.range_pop()

    def compiled() -> float:
        began = time.perf_counter_ns()
        pairs(20_000)
        return (time.perf_counter_ns() - began) / 20_000

    python = loop("range_push('sweep'); range_pop()", vars(pyroctx))
    return best({"Numba": under("timer", compiled), "Python": under("timer", python)}, rounds=5)


def measure() -> list[Ratio]:
    with tempfile.TemporaryDirectory() as folder:
        ns = _from_c(folder) | _from_numba()
    rows = [
        ("`pyroctx_marks.h` push/pop, no pyroctx / NVTX's", "ours absent", "NVTX absent", 1.2),
        ("`pyroctx_marks.h` push/pop under `timer` / NVTX's", "ours", "NVTX", 1),
        ("`pyroctx_marks.h` push/pop under `timer` / `pyroctx.h`", "ours", "linked", 1.2),
        ("Numba push/pop under `timer` / Python's", "Numba", "Python", 1.2),
    ]
    return [Ratio(what, ns[ours], ns[peer], "ns", "<=", most) for what, ours, peer, most in rows]


if __name__ == "__main__":
    show(measure())
