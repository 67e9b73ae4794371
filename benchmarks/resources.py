"""What the resources tool costs beyond its system calls, and what it costs a real solver."""

import ctypes
import runpy
import statistics
import tempfile
import time
import timeit
from contextlib import nullcontext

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
    return Ratio("push/pop, `resources` / its system calls", *ns.values(), "ns", "<=", 1.2)


def solver() -> Ratio:
    """Short solves take turns, since a shared machine drifts by far more than 5%. The CPU time
    of the thread has all that the tool adds, and none of the machine's other work.
    """
    example = runpy.run_path(str(ROOT / "examples/poisson.py"))
    solve, right_side = example["conjugate_gradients"], example["charges"](350)

    def us_for_an_iteration(tool: str | None) -> float:
        with pyroctx.session(tool) if tool else nullcontext():
            began = time.thread_time()
            iterations = solve(right_side)[1]
            return (time.thread_time() - began) / iterations * 1e6

    bytearray(16_000_000)  # then malloc keeps its heap, as it does in a long solve
    solve.__globals__["len"] = lambda _: 4  # which stops it after 40 iterations
    rounds = [[*map(us_for_an_iteration, ("resources", None))] for _ in range(80)]
    off = statistics.median(off for _, off in rounds)
    on = off * statistics.median(on / off for on, off in rounds)
    return Ratio("the solver, `resources` / no tool", on, off, "us", "<=", 1.05)


def measure() -> list[Ratio]:
    return [push_and_pop(), solver()]


if __name__ == "__main__":
    show(measure())
