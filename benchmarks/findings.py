"""Healthy jobs get no finding, and findings add little to a report. It needs a quiet machine.

Each job runs twenty times under the usual tools, twenty times under all, and once under each other
mix. With the argument `all`, every mix runs twenty times, which takes about an hour.
"""

import itertools
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import reporting
from harness import MPI_AS_ROOT, ROOT, Ratio, best, output, show

import pyroctx
from pyroctx.reports.merge.merger import Merger
from pyroctx.reports.model import Report
from pyroctx.reports.read import runs
from pyroctx.reports.render import table
from pyroctx.reports.views import View

TOOLS = ("timer", "memory", "hotspots", "resources", "trace")
EVEN = """
import numpy as np, pyroctx
from mpi4py import MPI
u, norm = np.ones((300, 300)), np.zeros(1)
for _ in range(2000):
    with pyroctx.region("step"):
        with pyroctx.kernel("stencil"):
            v = 4 * u
            v[1:] -= u[:-1]
            v[:-1] -= u[1:]
            v[:, 1:] -= u[:, :-1]
            v[:, :-1] -= u[:, 1:]
        with pyroctx.region("halo"):
            MPI.COMM_WORLD.Sendrecv_replace(v[0], 1 - MPI.COMM_WORLD.rank)
        MPI.COMM_WORLD.Allreduce(MPI.IN_PLACE, norm)
"""
# Long enough for the rules to run, and with a tail, which has them read histograms.
WIDE = """
import time, pyroctx
for step in range(40):
    with pyroctx.region("step"):
        time.sleep(0.3 * (step % 10 == 5))
        for outer in range(222 * (step < 2)):
            with pyroctx.region(f"outer {outer}"):
                for inner in range(223):
                    with pyroctx.region(f"inner {inner}"): pass
"""


def healthy(
    what: str, command: Sequence[object], usual: str, tools: Sequence[str], each_mix: int
) -> Ratio:
    sizes = range(1, len(tools) + 1)
    mixes = [",".join(mix) for size in sizes for mix in itertools.combinations(tools, size)]
    times = dict.fromkeys(mixes, each_mix) | {usual: 20, mixes[-1]: 20}
    with_findings = 0
    for mix in (mix for mix, count in times.items() for _ in range(count)):
        with tempfile.TemporaryDirectory() as folder:
            output(command, PYROCTX_TOOLS_LIBS=mix, PYROCTX_OUTPUT_DIR=folder, **MPI_AS_ROOT)
            findings = pyroctx.report(folder).findings
        with_findings += bool(findings)
        for each in findings:
            print(f"{what}, {mix}: {each['kind']}: {each['text']}", file=sys.stderr)
    runs_made = sum(times.values())
    return Ratio(f"runs of {what} with a finding / all", with_findings, runs_made, "runs", "<=", 0)


def cost(what: str, run: Path, rounds: int, view: View, most: int | None = None) -> Ratio:
    """CPU time, from the files to the table."""

    def report(with_findings: bool) -> Callable[[], float]:
        def measure() -> float:
            began = time.process_time()
            merger = Merger(Report(str(run)), view)
            if with_findings:
                merger.look_for_findings()
            merger.read(runs.files_of(run).items())
            table.render(merger.finish(most), most)
            return 1e3 * (time.process_time() - began)

        return measure

    ms = best({"with": report(True), "without": report(False)}, rounds)
    return Ratio(f"{what}, with findings / without", ms["with"], ms["without"], "ms", "<=", 1.1)


def costs() -> list[Ratio]:
    with tempfile.TemporaryDirectory() as name:

        def record(*arguments: object, tools: str) -> Path:
            output([sys.executable, *arguments], PYROCTX_TOOLS_LIBS=tools, PYROCTX_OUTPUT_DIR=name)
            return runs.find_run(name).resolve()

        solver = record(ROOT / "examples/poisson.py", tools=",".join(TOOLS[:4]))
        wide = record("-c", WIDE, tools="timer")
        data = reporting.record(Path(name), reporting.RANKS)
        many = reporting.copy(data, Path(name, "many"), reporting.RANKS)
        return [
            cost("the solver's report", solver, 30, View()),
            cost("a report of 50,000 paths", wide, 3, View()),
            cost("the same at exit", wide, 5, View(), most=100),
            cost("a report of 10,000 ranks", many, 2, View()),
        ]


def measure(each_mix: int = 1) -> list[Ratio]:
    solver = [sys.executable, ROOT / "examples/poisson.py"]
    even = ["mpiexec", "-n", 2, sys.executable, "-c", EVEN]
    return [
        *costs(),
        healthy("the solver", solver, "timer,memory", TOOLS, each_mix),
        healthy("the solver on a small grid", [*solver, 50], "timer,memory", TOOLS, each_mix),
        healthy("an even MPI job", even, "timer,mpi", (*TOOLS, "mpi"), each_mix),
    ]


if __name__ == "__main__":
    show(measure(20 if sys.argv[1:] == ["all"] else 1))
