"""What a trace costs to record and to export, in time, disk and memory, against viztracer."""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from harness import Ratio, best, loop, output, show
from viztracer import VizTracer

import pyroctx

MILLION = 1_000_000
FORMATS = ("perfetto", "chrome", "speedscope", "hatchet")

RECORD = """
import sys
from pyroctx import region

with region("main"):
    for _ in range(int(sys.argv[1]) // 2):
        with region("step"), region("solve"):
            pass
"""

# With `dump_raw`, which saves from C, as viztracer's command line does.
SAVE = """
import sys, time, viztracer

tracer = viztracer.VizTracer(
    tracer_entries=int(sys.argv[1]), verbose=0, log_sparse=True, file_info=False, dump_raw=True
)
tracer.start()
for _ in range(int(sys.argv[1])):
    with tracer.log_event("solve"):
        pass
tracer.stop()
start = time.perf_counter()
tracer.save("trace.json")
print(time.perf_counter() - start)
assert open("trace.json").read().count('"solve') == int(sys.argv[1])
"""

# In a small process of its own: a child's peak starts from the size of whoever forked it.
PEAK = """
import resource, subprocess, sys

subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def under_trace(statement: str) -> Callable[[], float]:
    names = {"push": pyroctx.range_push, "pop": pyroctx.range_pop, "region": pyroctx.region}
    measure = loop(statement, names, 100_000)

    def in_session() -> float:
        with pyroctx.session("trace"):
            return measure()

    return in_session


def under_viztracer() -> float:
    """With `log_sparse`, so that it records our events alone, and no calls."""
    tracer = VizTracer(tracer_entries=20_000, verbose=0, log_sparse=True, register_global=False)
    tracer.start()
    ns = loop("with event('x'): pass", {"event": tracer.log_event}, 10_000)()
    tracer.stop()
    return ns


def peak_mb(*arguments: object, **variables: str) -> float:
    return int(output([sys.executable, "-c", PEAK, sys.executable, *arguments], **variables)) / 1e3


def record_mb(folder: Path, regions: int) -> float:
    settings = {"PYROCTX_OUTPUT_DIR": str(folder), "PYROCTX_TRACE_MAX_SIZE": "1GB"}
    return peak_mb("-c", RECORD, regions, PYROCTX_TOOLS_LIBS="trace", **settings)


def export(folder: Path, format: str, to: str) -> list[object]:
    return ["-m", "pyroctx", "export", folder, "--format", format, "-o", to]


def export_ms(folder: Path, format: str) -> Callable[[], float]:
    def whole_command() -> float:
        start = time.perf_counter()
        output([sys.executable, *export(folder, format, "exported")])
        return 1e3 * (time.perf_counter() - start)

    return whole_command


def measure() -> list[Ratio]:
    pairs = {"push/pop": "push('x'); pop()", "`with region`": "with region('x'): pass"}
    ns = best({"peer": under_viztracer} | {name: under_trace(pairs[name]) for name in pairs})
    ratios = [
        Ratio(f"{name}, `trace` / viztracer's `log_event`", ns[name], ns["peer"], "ns", ">=", 10)
        for name in pairs
    ]
    with tempfile.TemporaryDirectory() as scratch:
        small, large = Path(scratch, "small"), Path(scratch, "large")
        mb = record_mb(large, 10 * MILLION), record_mb(small, MILLION)
        size = sum(file.stat().st_size for file in small.glob("*/*")) / MILLION
        ratios.append(
            Ratio("`trace` on disk, for a whole region / 32 bytes", size, 32, "B", "<=", 1)
        )
        ratios.append(Ratio("memory to record 10 / 1 million regions", *mb, "MB", "<=", 1.2))
        for format in FORMATS:
            more, fewer = (peak_mb(*export(run, format, "/dev/null")) for run in (large, small))
            what = f"memory to export 10 / 1 million regions, {format}"
            ratios.append(Ratio(what, more, fewer, "MB", "<=", 1.2))
        save = [sys.executable, "-c", SAVE, MILLION]
        sides = {format: export_ms(small, format) for format in FORMATS}
        ms = best(sides | {"peer": lambda: 1e3 * float(output(save))}, rounds=2)
    for format in FORMATS:
        what = f"export of 1 million regions, {format} / viztracer's `save`"
        ratios.append(Ratio(what, ms[format], ms["peer"], "ms", ">=", 1))
    return ratios


if __name__ == "__main__":
    show(measure())
