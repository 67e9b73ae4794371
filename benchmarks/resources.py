"""What the resources tool costs beyond its system calls, and what it costs a real solver."""

import ctypes
import itertools
import runpy
import statistics
import tempfile
import time
import timeit
from collections.abc import Sized

from harness import ROOT, Ratio, best, loop, output, show, under

import pyroctx

PAIRS = 1000


def push_and_pop() -> Ratio:
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/peer.so"
        output(["cc", "-O2", "-shared", "-fPIC", ROOT / "benchmarks/resources.c", "-o", library])
        peer = ctypes.CDLL(library).system_calls
    names = {"push": pyroctx.range_push, "pop": pyroctx.range_pop}
    with open("/proc/thread-self/io", "rb") as file:
        calls = timeit.Timer(lambda: peer(file.fileno(), PAIRS))
        sides = {
            "ours": under("resources", loop("push('a'); pop()", names, PAIRS)),
            "peer": lambda: min(calls.repeat(2, 1)) / PAIRS * 1e9,
        }
        ns = best(sides, rounds=100)
    return Ratio(
        "push/pop, `resources` / the system calls of two readings", *ns.values(), "ns", "<=", 1.2
    )


def solver() -> Ratio:
    """Iterations with the tool and with it paused take turns, since two solves differ
    by more than 5% with where their arrays lie. The thread's CPU time has all that the tool adds.
    """
    example = runpy.run_path(str(ROOT / "examples/poisson.py"))
    solve, right_side = example["conjugate_gradients"], example["charges"](350)
    taken: dict[bool, list[float]] = {True: [], False: []}
    turns = itertools.cycle([True] * 8 + [False] * 8)
    running: list[tuple[bool, float]] = []

    def between_iterations(grid: Sized) -> int:
        if running:
            on, began = running.pop()
            taken[on].append(1e6 * (time.thread_time() - began))
        on = next(turns)
        (pyroctx.resume if on else pyroctx.pause)()
        running.append((on, time.thread_time()))
        return len(grid)

    solve.__globals__["len"] = between_iterations  # which the loop's condition calls
    with pyroctx.session("resources"):
        for _ in range(6):
            solve(right_side)
            running.clear()
        pyroctx.resume()
    on, off = map(statistics.fmean, taken.values())
    why = "Exact bytes, faults and resident memory take system calls at each begin and end."
    return Ratio("an iteration of the solver, `resources` / paused", on, off, "µs", "<=", 1.05, why)


def measure() -> list[Ratio]:
    return [push_and_pop(), solver()]


if __name__ == "__main__":
    show(measure())
