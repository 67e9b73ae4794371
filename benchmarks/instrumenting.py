"""What `pyroctx run` costs: for an instrumented call, for unmatched code, and for a transformer.

Each side is a process of its own, since instrumenting is for the whole process. They wait on
their input, and take turns at one short measurement each.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from harness import Ratio, best, show

SERVE = """
import sys, time
for _ in sys.stdin:
    begin()
    began = time.perf_counter_ns()
    work()
    elapsed = time.perf_counter_ns() - began
    end()
    print(elapsed, flush=True)
"""
NO_PROFILER = "begin = end = int\n"
CPROFILE = "import cProfile; p = cProfile.Profile(); begin, end = p.enable, p.disable\n"
VIZTRACER = """
import viztracer
tracer = viztracer.VizTracer(verbose=0, tracer_entries=100_000)
begin, end = tracer.start, tracer.stop
"""
COUNT = 10_000
CALLS = f"""
def leaf(x):
    return x
def work():
    for i in range({COUNT}):
        leaf(i)
"""
# Python calls, generators, exceptions and built-ins, none of which the pattern matches.
MIXED = """
import colorsys, copy, fractions, textwrap
data = {n: [str(n), (n, n / 3)] for n in range(100)}
def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)
def missing(key):
    return data[key]
def work():
    fib(17), copy.deepcopy(data), textwrap.fill("some words " * 200)
    sum(fractions.Fraction(1, n) for n in range(1, 100))
    for key in range(200):
        try: missing(key)
        except KeyError: pass
"""
TRANSFORMER = """
import torch
torch.set_num_threads(1)
layer = torch.nn.TransformerEncoderLayer(64, 4, 128, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 4)
optimizer, x = torch.optim.Adam(model.parameters()), torch.randn(4, 16, 64)
def work():
    optimizer.zero_grad()
    model(x).square().mean().backward()
    optimizer.step()
"""
MODULES = 300
SMALL_MODULES = f"""
import torch
torch.set_num_threads(1)
class Negate(torch.nn.Module):
    def forward(self, x): return x.neg()
model = torch.nn.Sequential(*(Negate() for _ in range({MODULES})))
x = torch.ones(1, requires_grad=True)
def work():
    model(x).backward()
"""
EMPTY_HOOKS = """
for module in model:
    module.register_forward_pre_hook(lambda *_: None)
    module.register_forward_hook(lambda *_: None)
"""


@contextlib.contextmanager
def serving(source: str, options: Sequence[str] | None) -> Iterator[Callable[[], float]]:
    """Measures ns for one call of the source's `work`. `options` are those of `pyroctx run`."""
    env = {name: value for name, value in os.environ.items() if "PYROCTX" not in name}
    launcher = [] if options is None else ["-m", "pyroctx", "run", *options]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job.py").write_text(source + SERVE)
        with subprocess.Popen(
            [sys.executable, *launcher, "job.py"],
            env=env | {"PYTHONHASHSEED": "0"},
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
        ) as process:

            def once() -> float:
                assert process.stdin and process.stdout
                process.stdin.write(b"\n")
                return float(process.stdout.readline())

            yield once


def compare(sides: Mapping[str, tuple[str, Sequence[str] | None]], rounds: int) -> dict[str, float]:
    with contextlib.ExitStack() as stack:
        return best({name: stack.enter_context(serving(*sides[name])) for name in sides}, rounds)


def against_plain(source: str, entry: str, rounds: int) -> tuple[float, float]:
    """In µs. Where a process lies in memory changes its speed, so each side gets several."""
    source = NO_PROFILER + source
    sides = {"ours": (source, ["--instrument", entry]), "plain": (source, None)}
    taken = [compare(sides, rounds) for _ in range(5)]
    return min(each["ours"] for each in taken) / 1e3, min(each["plain"] for each in taken) / 1e3


def measure() -> list[Ratio]:
    ns = compare(
        {
            "plain": (NO_PROFILER + CALLS, None),
            "ours": (NO_PROFILER + CALLS, []),
            "cProfile": (CPROFILE + CALLS, None),
            "viztracer": (VIZTRACER + CALLS, None),
        },
        rounds=200,
    )
    ours, cprofile, viztracer = (
        (ns[side] - ns["plain"]) / COUNT for side in ("ours", "cProfile", "viztracer")
    )
    unmatched = against_plain(MIXED, "colorsys.*", rounds=300)
    transformer = against_plain(TRANSFORMER, "torch", rounds=100)
    source = NO_PROFILER + SMALL_MODULES
    sides = {"plain": (source, None), "hooks": (source + EMPTY_HOOKS, None)}
    ns = compare({**sides, "ours": (source, ["--instrument", "torch"])}, rounds=200)
    module = [(ns[side] - ns["plain"]) / MODULES for side in ("ours", "hooks")]
    return [
        Ratio(
            "added to an instrumented call, `timer` / viztracer", ours, viztracer, "ns", "<=", 0.5
        ),
        Ratio("added to an instrumented call, `timer` / cProfile", ours, cprofile, "ns", "<=", 1),
        Ratio("unmatched code under `pyroctx run` / plain", *unmatched, "µs", "<=", 1.02),
        Ratio("transformer step, `--instrument torch` / plain", *transformer, "µs", "<=", 1.05),
        Ratio("added to a module's forward and backward / empty hooks", *module, "ns", "<=", 1),
    ]


if __name__ == "__main__":
    show(measure())
