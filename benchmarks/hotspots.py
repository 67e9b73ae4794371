"""What sampling costs a program, beside py-spy and pyinstrument at their own default rates.

Each side has the timer on. A measurement spans many samples.
"""

import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness import ROOT, Ratio, best, loop, output, show, under

import pyroctx

TIMED = """
import timeit
print("took", 1e3 * min(timeit.repeat(work, number=1, repeat={repeat})))
"""
CALLS = """
import pyroctx
def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)
work = pyroctx.region("calls")(lambda: fib(28))
"""
SOLVER = f"""
import runpy
poisson = runpy.run_path({str(ROOT / "examples/poisson.py")!r})
charges = poisson["charges"](160)
work = lambda: poisson["conjugate_gradients"](charges)
"""
# Stacks that differ in depth, in regions, in threads that come and go.
VARIED = """
import random, sys, threading, time, pyroctx
def descend(depth):
    return random.choice(steps)(depth - 1) if depth else sorted(random.random() for _ in range(99))
def left(depth): return descend(depth)
def right(depth): return descend(depth)
steps = left, right
def work():
    for _ in range(200):
        with pyroctx.region(random.choice("abcdefgh")):
            descend(random.randrange(12))
end = time.monotonic() + float(sys.argv[1])
while time.monotonic() < end:
    (thread := threading.Thread(target=work)).start()
    work()
    thread.join()
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def peer_ratios(what: str, source: str, folder: Path) -> list[Ratio]:
    def side(tools: str, *command: object, repeat: int = 8) -> Callable[[], float]:
        script = folder / f"job{repeat}.py"
        script.write_text(source + TIMED.format(repeat=repeat))

        def measure() -> float:
            printed = output([*command, script], PYROCTX_TOOLS_LIBS=tools)
            return float(printed.split("took ")[1].split()[0])

        return measure

    python = sys.executable
    # py-spy's status is 1 if it was looking just as the program ended.
    py_spy = "sh", "-c", '"$@"; true', "sh", Path(python).with_name("py-spy"), "record", "-o", "out"
    sides = {
        "hotspots": side("timer,hotspots", python),
        "py-spy": side("timer", *py_spy, "--", python),
        "pyinstrument": side("timer", python, "-m", "pyinstrument", "-o", "out.txt", repeat=2),
    }
    ms = best(sides, rounds=3)
    return [
        Ratio(f"{what}, `timer,hotspots` / {peer}", ms["hotspots"], ms[peer], "ms", "<=", 1)
        for peer in ("py-spy", "pyinstrument")
    ]


def timer_ratio(what: str, source: str) -> Ratio:
    """In one process, since two runs of the same program differ by more than 2%."""
    names: dict[str, Any] = {}
    exec(source, names)

    def once() -> float:
        return 1e3 * timeit.timeit(names["work"], number=1)

    ms = best({tools: under(tools, once) for tools in ("timer,hotspots", "timer")}, rounds=25)
    ours, peer = ms.values()
    return Ratio(f"{what}, `timer,hotspots` / `timer`", ours, peer, "ms", "<=", 1.02)


def pair_ratio() -> Ratio:
    names = {"push": pyroctx.range_push, "pop": pyroctx.range_pop}
    pair = loop("push('x'); pop()", names, count=200_000)
    ns = best({tools: under(tools, pair) for tools in ("timer,hotspots", "timer")})
    return Ratio("push/pop, `timer,hotspots` / `timer`", *ns.values(), "ns", "<=", 1.3)


def memory_ratio() -> Ratio:
    long, short = (
        int(output([sys.executable, "-c", VARIED, seconds], PYROCTX_TOOLS_LIBS="hotspots")) / 1e3
        for seconds in (10, 1)
    )
    return Ratio("peak memory under `hotspots`, 10 s / 1 s", long, short, "MB", "<=", 1.2)


def measure() -> list[Ratio]:
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        for what, source in ("call-heavy Python", CALLS), ("the solver", SOLVER):
            ratios += timer_ratio(what, source), *peer_ratios(what, source, Path(folder))
    return [*ratios, pair_ratio(), memory_ratio()]


if __name__ == "__main__":
    show(measure())
