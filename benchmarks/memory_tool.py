"""What the memory tool costs a real solver, a transformer, and a loop that mostly allocates.

The solver also runs under all four tools that measure the CPU side of a job, at once.
Each side of NumPy's rows has a process of its own, since its allocator stays wrapped.
"""

import contextlib
import runpy
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from harness import ROOT, Ratio, best, output, show
from training import Scope, training

import pyroctx

POISSON = ROOT / "examples/poisson.py"
TOGETHER = "timer,memory,hotspots,resources"
TENSOR_ROUNDS = {"cpu": 80, "cuda": 200}

SOLVE = f"""
import runpy, timeit
main = runpy.run_path({str(POISSON)!r})["main"]
print(1e3 * timeit.timeit(main, number=1))
"""

TEMPORARIES = """
import contextlib, timeit, numpy as np, pyroctx
a, b, c = np.ones((3, {length}))
{setup}
with {tracker}, pyroctx.region("solve"), pyroctx.region("step"):
    print(min(timeit.repeat("a * b + c", globals=globals(), number=1000, repeat=50)) * 1e6)
"""


def temporaries(length: int) -> dict[str, float]:
    """ns for one run of the statement, on each side."""

    def side(
        setup: str = "", tracker: str = "contextlib.nullcontext()", tools: str = ""
    ) -> Callable[[], float]:
        source = TEMPORARIES.format(length=length, setup=setup, tracker=tracker)
        return lambda: float(output([sys.executable, "-c", source], PYROCTX_TOOLS_LIBS=tools))

    measures = {
        "off": side(),
        "memory": side(tools="memory"),
        "memray": side("import memray", "memray.Tracker('memray.bin')"),
        "tracemalloc": side("import tracemalloc; tracemalloc.start()"),
    }
    return best(measures, rounds=10)


def solver(tools: str) -> tuple[float, float]:
    """ms for the solver, and for its whole process."""
    began = time.perf_counter()
    printed = output([sys.executable, "-c", SOLVE], PYROCTX_TOOLS_LIBS=tools)
    return float(printed.split()[-1]), 1e3 * (time.perf_counter() - began)


def solver_beside_plain(tools: str) -> list[tuple[float, float]]:
    """Mean ms with these tools and with none: of the solver, and of its whole process.

    The sides run at the same time, since a shared machine drifts by far more than 5%.
    """
    with ThreadPoolExecutor(2) as pool:
        rounds = [[*pool.map(solver, (tools, ""))] for _ in range(12)]
    on, off = (map(statistics.fmean, zip(*side, strict=True)) for side in zip(*rounds, strict=True))
    return [*zip(on, off, strict=True)]


def solver_in_turns(tools: str) -> tuple[float, float]:
    """µs for an iteration, with these tools and with none. Two processes with no tool at all differ
    by up to 4%, so here the sides take turns in one, and the median of their ratios counts.
    """
    example = runpy.run_path(str(POISSON))
    solve, right_side = example["conjugate_gradients"], example["charges"](350)
    solve.__globals__["TOLERANCE"] = 0.5  # for turns of about 300 iterations

    def iteration() -> float:
        began = time.perf_counter()
        _, count = solve(right_side)
        return 1e6 * (time.perf_counter() - began) / count

    ratios, plain = [], [iteration()]
    for _ in range(60):
        with pyroctx.session(*tools.split(",")):
            ours = iteration()
        plain.append(iteration())
        ratios.append(ours / statistics.fmean(plain[-2:]))
    return statistics.median(ratios) * statistics.median(plain), statistics.median(plain)


def solver_ratios() -> list[Ratio]:
    solve, whole = solver_beside_plain("timer,memory")
    turns, (busy, _) = solver_in_turns(TOGETHER), solver_beside_plain(TOGETHER)
    why = "Most of the cost is the system calls of `resources`, in regions of about 0.1 ms."
    return [
        Ratio("the solver, `timer,memory` / no tool", *solve, "ms", "<=", 1.05),
        Ratio(
            "the same, with start-up and the table at exit",
            *whole,
            "ms",
            "<=",
            1.05,
            "The process pays once to import what starts the tools and prints the table.",
        ),
        Ratio(f"the solver's iteration, `{TOGETHER}` / no tool", *turns, "µs", "<=", 1.08, why),
        Ratio("the whole solver under those, with no core to spare", *busy, "ms", "<=", 1.08, why),
    ]


def temporary_ratios() -> list[Ratio]:
    """NumPy reuses blocks under 1 KiB from a cache of its own, so memray does not see those."""
    ratios = []
    for length, what, unseen in (8, "64 B", ", which sees none"), (128, "1 KiB", ""):
        ns = temporaries(length)
        what = f"temporaries of {what}"
        why = "`memory` counts every array, and the statement does little but make two."
        ratios.append(
            Ratio(f"{what}, `memory` / no tool", ns["memory"], ns["off"], "ns", "<=", 1.3, why)
        )
        for peer, remark in ("memray", unseen), ("tracemalloc", ""):
            name = f"{what}, `memory` / {peer}{remark}"
            why = "memray watches malloc, and NumPy takes these blocks from a cache of its own."
            ratios.append(Ratio(name, ns["memory"], ns[peer], "ns", "<=", 1, why if remark else ""))
    return ratios


@contextlib.contextmanager
def under_memory() -> Iterator[Scope]:
    with pyroctx.session("memory"):
        yield pyroctx.region


@contextlib.contextmanager
def under_torch_profiler() -> Iterator[Scope]:
    import torch

    with torch.profiler.profile(profile_memory=True):
        yield torch.profiler.record_function


def tensor_ratios(device: str) -> list[Ratio]:
    """In one process, since two that run the same code differ by more than the tool costs.

    So with no tool, a tensor still passes the idle wrapper of its allocator, for a few ns.
    torch.profiler comes last, because a GPU's launches stay slower after it.
    """
    train = training(device)

    def step_ms(tool: contextlib.AbstractContextManager[Scope]) -> float:
        with tool as scope:
            train(scope, 1)
            return train(scope, 4)

    no_tool = contextlib.nullcontext(contextlib.nullcontext)
    pairs = [(step_ms(under_memory()), step_ms(no_tool)) for _ in range(TENSOR_ROUNDS[device])]
    ms_off = statistics.median(off for _, off in pairs)
    ms = ms_off * statistics.median(on / off for on, off in pairs)
    ms_theirs = statistics.median(step_ms(under_torch_profiler()) for _ in range(5))
    what = f"a transformer step on {'a GPU' if device == 'cuda' else 'the CPU'}, `memory` /"
    return [
        Ratio(f"{what} no tool", ms, ms_off, "ms", "<=", 1.03),
        Ratio(f"{what} torch.profiler with memory on", ms, ms_theirs, "ms", "<=", 1),
    ]


def measure() -> list[Ratio]:
    return solver_ratios() + temporary_ratios() + tensor_ratios("cpu")


if __name__ == "__main__":
    show(measure())
