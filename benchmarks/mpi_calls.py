"""What `timer,mpi` adds to an MPI call from C, and to a halo exchange in mpi4py.

It needs mpicc, mpiexec and mpi4py, and a free core for each of two ranks.
"""

import contextlib
import importlib.util
import json
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from harness import MPI_AS_ROOT, Ratio, output, show

HERE = Path(__file__).resolve()
# Each is a rank's share of the grid, and whether the stencil runs between exchanges.
HALOS = {
    "a stencil on 256² cells and its halo exchange": ((256, 256), True),
    "a halo exchange alone, of 128² cells": ((4, 128, 128), False),
    "a halo exchange alone, of 256 cells": ((4, 256), False),
}


def _halo_step(shape: tuple[int, ...], computes: bool) -> Callable[[], None]:
    import numpy as np
    from mpi4py import MPI

    world, grid = MPI.COMM_WORLD, np.ones(shape)
    other, sums = (world.rank + 1) % world.size, grid[1:-1, 1:-1].copy()

    def step() -> None:
        requests = [world.Irecv(grid[0], other, 0), world.Irecv(grid[-1], other, 1)]
        requests += [world.Isend(grid[-2], other, 0), world.Isend(grid[1], other, 1)]
        MPI.Request.Waitall(requests)
        if computes:
            np.add(grid[1:-1, :-2], grid[1:-1, 2:], out=sums)
            np.add(sums, grid[:-2, 1:-1], out=sums)
            np.add(sums, grid[2:, 1:-1], out=sums)
            np.multiply(sums, 0.25, out=grid[1:-1, 1:-1])

    return step


def _as_rank() -> None:
    """The sides take short turns, and the median of each pair's ratio counts."""
    from mpi4py import MPI

    import pyroctx

    def turn(step: Callable[[], None], tools: str) -> float:
        with pyroctx.session(tools) if tools else contextlib.nullcontext():
            times = []
            for _ in range(60):
                before = MPI.Wtime()
                step()
                times.append(MPI.Wtime() - before)
        return statistics.median(times) * 1e6

    found = {}
    for what, halo in HALOS.items():
        step = _halo_step(*halo)
        pairs = [(turn(step, "timer,mpi"), turn(step, "")) for _ in range(41)]
        found[what] = sorted(pairs, key=lambda pair: pair[0] / pair[1])[len(pairs) // 2]
    if MPI.COMM_WORLD.rank == 0:
        print(json.dumps(found))


def measure() -> list[Ratio]:
    if not (shutil.which("mpicc") and importlib.util.find_spec("mpi4py")):
        print("MPI or mpi4py is not installed, so their rows are left out.", file=sys.stderr)
        return []
    with tempfile.TemporaryDirectory() as folder:
        flags = output([sys.executable, "-m", "pyroctx", "c-flags"]).split()
        driver = Path(folder, "mpi_calls")
        output(["mpicc", "-O2", HERE.with_suffix(".c"), "-o", driver, *flags])
        added = output(["mpiexec", "-n", 1, driver], PYROCTX_TOOLS_LIBS="timer,mpi", **MPI_AS_ROOT)
    halos = json.loads(output(["mpiexec", "-n", 2, sys.executable, HERE, "rank"], **MPI_AS_ROOT))
    calls = zip(("point-to-point call", "collective"), map(float, added.split()), strict=True)
    why = "An exchange is five short MPI calls, and timing each takes two readings of the clock."
    return [
        *(
            Ratio(f"added to a {call} in C, `timer,mpi` / 150 ns", ns, 150, "ns", "<=", 1)
            for call, ns in calls
        ),
        *(
            Ratio(f"mpi4py: {what}, `timer,mpi` / no tool", ours, plain, "µs", "<=", 1.02, why)
            for what, (ours, plain) in halos.items()
        ),
    ]


if __name__ == "__main__":
    if sys.argv[1:] == ["rank"]:
        _as_rank()
    else:
        show(measure())
