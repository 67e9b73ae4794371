"""Diffuse heat through a plate that MPI ranks share in strips. One strip is larger than the others.

Try it:  pyroctx run --tools timer,mpi -- mpirun -n 2 python examples/heat.py
"""

import numpy as np
from mpi4py import MPI

import pyroctx

STEPS = 200

world = MPI.COMM_WORLD
is_last = world.rank == world.size - 1
above = world.rank - 1 if world.rank else MPI.PROC_NULL
below = MPI.PROC_NULL if is_last else world.rank + 1

# The first and the last row are copies of the neighbours' rows.
u = np.zeros((1600 if is_last else 400, 1000))
u[:, 0] = 100

for _ in range(STEPS):
    with pyroctx.region("step"):
        with pyroctx.region("halo"):
            world.Sendrecv(u[1], dest=above, recvbuf=u[-1], source=below)
            world.Sendrecv(u[-2], dest=below, recvbuf=u[0], source=above)
        with pyroctx.kernel("stencil"):
            u[1:-1, 1:-1] = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4

heat = world.reduce(u[1:-1].sum())
if world.rank == 0:
    print(f"heat after {STEPS} steps: {heat:.4g}")
