"""Events per second on two Python threads against one, with no GIL.

FREE_THREADED_PYTHON is the path of a free-threaded Python that has pyroctx; by default, this one.
"""

import os
import sys

from harness import Ratio, best, output, show

PYTHON = os.environ.get("FREE_THREADED_PYTHON", sys.executable)
SOURCE = """
import os, threading, time
from pyroctx import range_pop, range_push, region

def work(core):
    os.sched_setaffinity(0, [core])
    ready.wait()
    for _ in range(20_000):
{body}

def ns_a_pair():
    threads = [threading.Thread(target=work, args=[core]) for core in cores]
    [thread.start() for thread in threads]
    began = time.perf_counter_ns()
    ready.wait()
    [thread.join() for thread in threads]
    return (time.perf_counter_ns() - began) / 1e5 / {threads}

cores = sorted(os.sched_getaffinity(0))[:{threads}]
ready = threading.Barrier({threads} + 1)
print(min(ns_a_pair() for _ in range(20)))
"""
PAIRS = {"push/pop": "range_push('x'); range_pop()", "`with region`": "with region('x'): pass"}


def ratio(what: str) -> Ratio:
    def side(threads: int) -> float:
        source = SOURCE.format(body=f"        {PAIRS[what]}\n" * 5, threads=threads)
        return float(output([PYTHON, "-c", source], PYROCTX_TOOLS_LIBS="timer"))

    ns = best({"one": lambda: side(1), "two": lambda: side(2)}, rounds=16)
    why = "Both cores must be undisturbed at once."
    return Ratio(
        f"no GIL: {what}, `timer`, two threads / one", ns["two"], ns["one"], "ns", ">=", 1.8, why
    )


def measure() -> list[Ratio]:
    if output([PYTHON, "-c", "import sys; print(sys.abiflags)"]).strip() != "t":
        print("free_threads needs FREE_THREADED_PYTHON.", file=sys.stderr)
        return []
    return [ratio(what) for what in PAIRS]


if __name__ == "__main__":
    show(measure())
