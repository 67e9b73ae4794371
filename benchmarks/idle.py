"""What a region costs under the gpu tool, which remembers it for the device's idle time.

It runs on the tests' stand-in for the driver, so it needs no GPU.
"""

import ctypes
import os
import tempfile

from harness import ROOT, Ratio, best, loop, output, show, under

import pyroctx


def measure() -> list[Ratio]:
    with tempfile.TemporaryDirectory() as folder:
        library, source = f"{folder}/cuda.so", ROOT / "tests/connectors/gpu/standin.c"
        output(["cc", "-O2", "-shared", "-fPIC", f"-I{ROOT}/connectors", source, "-o", library])
        os.environ.update(PYROCTX_GPU_DRIVER=library, PYROCTX_GPU_CUPTI=library)
        ctypes.CDLL(library).use_device(0)
        names = {"push": pyroctx.range_push, "pop": pyroctx.range_pop}
        pairs = loop("push('a'); pop()", names, 140_000)  # enough to go round the ring
        ns = best({tool: under(tool, pairs) for tool in ("gpu", "timer")})
    return [Ratio("push/pop, `gpu` with its source / `timer`", *ns.values(), "ns", "<=", 1.25)]


if __name__ == "__main__":
    show(measure())
