"""Solve Poisson's equation on the unit square by conjugate gradients.

Try it:  PYROCTX_TOOLS_LIBS=timer,memory python examples/poisson.py [SIZE]
"""

import argparse
import sys

import numpy as np
from numpy.typing import NDArray

import pyroctx

Grid = NDArray[np.float64]

TOLERANCE = 1e-8


@pyroctx.kernel("stencil")
def laplacian(u: Grid) -> Grid:
    """The five-point stencil for -h² ∇²u, where u is zero outside the grid."""
    pyroctx.count("bytes", 14 * u.nbytes)  # how many grids these lines read and write
    result = 4 * u
    result[1:] -= u[:-1]
    result[:-1] -= u[1:]
    result[:, 1:] -= u[:, :-1]
    result[:, :-1] -= u[:, 1:]
    return result


@pyroctx.kernel("dot", kind="reduce")
def dot(a: Grid, b: Grid) -> float:
    pyroctx.count("bytes", a.nbytes if a is b else 2 * a.nbytes)
    return float(np.einsum("ij,ij->", a, b))


@pyroctx.region("setup")
def charges(size: int) -> Grid:
    """The right-hand side, times h²: two Gaussian charges of opposite sign."""
    h = 1 / (size + 1)
    x, y = np.meshgrid(*2 * [h * np.arange(1, size + 1)])
    positive = np.exp(-200 * ((x - 0.3) ** 2 + (y - 0.4) ** 2))
    negative = np.exp(-100 * ((x - 0.7) ** 2 + (y - 0.5) ** 2))
    return h**2 * (positive - negative)


@pyroctx.region("solve")
def conjugate_gradients(b: Grid) -> tuple[Grid, int]:
    """The solution, and how many iterations it took."""
    u = np.zeros_like(b)
    residual, direction = b.copy(), b.copy()
    squared = dot(residual, residual)
    goal = TOLERANCE**2 * squared
    iterations = 0
    while squared > goal and iterations < 10 * len(b):
        with pyroctx.region("iteration"):
            image = laplacian(direction)
            step = squared / dot(direction, image)
            with pyroctx.kernel("axpy"):
                pyroctx.count("bytes", 10 * u.nbytes)
                u += step * direction
                residual -= step * image
            previous, squared = squared, dot(residual, residual)
            with pyroctx.kernel("direction"):
                pyroctx.count("bytes", 5 * u.nbytes)
                direction = residual + squared / previous * direction
        iterations += 1
    return u, iterations


@pyroctx.region("check")
def relative_residual(u: Grid, b: Grid) -> float:
    """Computed afresh, because the solver's running residual drifts."""
    error = b - laplacian(u)
    return float(np.sqrt(dot(error, error) / dot(b, b)))


def main() -> None:
    parser = argparse.ArgumentParser(description="Solve a 2-D Poisson problem.")
    parser.add_argument("size", type=int, nargs="?", default=350, help="grid points on a side")
    size = parser.parse_args().size
    if size < 1:
        parser.error(f"size must be 1 or more, not {size}")
    pyroctx.declare_metadata("grid", f"{size} x {size}")

    b = charges(size)
    u, iterations = conjugate_gradients(b)
    residual = relative_residual(u, b)
    print(f"{size} x {size} grid: {iterations} iterations, relative residual {residual:.1e}")
    if not residual < 10 * TOLERANCE:
        sys.exit(f"the solver did not converge: the residual should be below {10 * TOLERANCE:g}")


if __name__ == "__main__":
    main()
