"""What it costs to write the page of many ranks, and that of a long trace."""

import sys
import tempfile
from pathlib import Path

from harness import Ratio, output, show
from reporting import copy, record

LONG_TRACE = """
import pyroctx
for _ in range(5_000_000):
    with pyroctx.region("step"), pyroctx.kernel("axpy"):
        pass
"""
COMMAND = """
import sys, time
from pyroctx.cli import main
start = time.process_time()
assert main(sys.argv[1:]) == 0
print(time.process_time() - start)
"""


def seconds(*command: object) -> float:
    """Of the CPU, so that neither the disk's cache nor a busy machine decides."""
    return float(output([sys.executable, "-c", COMMAND, *command]))


def measure() -> list[Ratio]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ranks, trace = copy(record(folder, 1_000), folder / "ranks", 1_000), folder / "trace"
        settings = {"PYROCTX_TOOLS_LIBS": "timer,trace", "PYROCTX_OUTPUT_DIR": str(trace)}
        output([sys.executable, "-c", LONG_TRACE], **settings)
        page, data = (seconds("report", ranks, "-o", each) for each in ("a.html", "a.json"))
        timeline, export = seconds("report", trace, "-o", "a.html"), seconds("export", trace)
    return [
        Ratio("the page of 1,000 ranks of 200 paths / their JSON", page, data, "s", "<=", 1.5),
        Ratio(
            "the page of a trace of 10 million events / its export",
            timeline,
            export,
            "s",
            "<=",
            0.5,
        ),
    ]


if __name__ == "__main__":
    show(measure())
