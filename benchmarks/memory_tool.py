"""What the memory tool costs a real solver, and a loop that does little but allocate.

Each side has a process of its own, since NumPy's allocator stays wrapped after a session.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

from harness import Ratio, best, output, show

POISSON = Path(__file__).resolve().parent.parent / "examples/poisson.py"

SOLVE = f"""
import runpy, timeit
main = runpy.run_path({str(POISSON)!r})["main"]
print(1e3 * timeit.timeit(main, number=1))
"""

TEMPORARIES = """
import contextlib, timeit, numpy as np, pyroctx
a, b, c = np.ones((3, 8))
{setup}
with {tracker}, pyroctx.region("solve"), pyroctx.region("step"):
    print(min(timeit.repeat("a * b + c", globals=globals(), number=1000, repeat=100)) * 1e6)
"""


def temporaries(
    setup: str = "", tracker: str = "contextlib.nullcontext()", tools: str = ""
) -> Callable[[], float]:
    command = [sys.executable, "-c", TEMPORARIES.format(setup=setup, tracker=tracker)]
    return lambda: float(output(command, PYROCTX_TOOLS_LIBS=tools))


def solver(tools: str, whole_ms: list[float]) -> Callable[[], float]:
    def main_ms() -> float:
        began = time.perf_counter()
        printed = output([sys.executable, "-c", SOLVE], PYROCTX_TOOLS_LIBS=tools)
        whole_ms.append(1e3 * (time.perf_counter() - began))
        return float(printed.split()[-1])

    return main_ms


def measure() -> list[Ratio]:
    whole: dict[str, list[float]] = {"off": [], "timer,memory": []}
    ms = best({tools: solver(tools, whole[tools]) for tools in whole}, rounds=8)
    ns = best(
        {
            "off": temporaries(),
            "memory": temporaries(tools="memory"),
            "memray": temporaries("import memray", "memray.Tracker('memray.bin')"),
            "tracemalloc": temporaries("import tracemalloc; tracemalloc.start()"),
        },
        rounds=5,
    )
    added = {name: each - ns["off"] for name, each in ns.items()}
    on, off = min(whole["timer,memory"]), min(whole["off"])
    tiny = "tiny temporaries"
    return [
        Ratio(
            "the solver, `timer,memory` / no tool", ms["timer,memory"], ms["off"], "ms", "<=", 1.05
        ),
        Ratio("the same, with start-up and the table at exit", on, off, "ms", "<=", 1.05),
        Ratio(f"{tiny}, `memory` / no tool", ns["memory"], ns["off"], "ns", "<=", 1.3),
        *(
            Ratio(
                f"{tiny}, added by `memory` / by {peer}",
                added["memory"],
                added[peer],
                "ns",
                "<=",
                1,
            )
            for peer in ("memray", "tracemalloc")
        ),
    ]


if __name__ == "__main__":
    show(measure())
