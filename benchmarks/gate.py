"""Whether `pyroctx diff` can be trusted in CI: five runs a side of real work, and a 10% limit."""

import contextlib
import io
import json
import sys
import tempfile
from pathlib import Path

from harness import Ratio, output, show

from pyroctx.cli import main

TRIALS, RUNS = 20, 5
# Each stage works through four batches in a step. The one that is named gets a fifth.
PROGRAM = """
import json, sys, zlib
import numpy as np
import pyroctx

random = np.random.default_rng()
grid, keys = random.random((192, 192)), random.random(20_000)
text = json.dumps([{"id": n, "value": x} for n, x in enumerate(keys[:300].tolist())])
stages = {
    "parse": lambda: json.loads(text),
    "stencil": lambda: grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:],
    "sort": lambda: np.sort(keys),
    "compress": lambda: zlib.compress(text[:6000].encode()),
}
with pyroctx.region("main"):
    for step in range(60):
        with pyroctx.region("step"):
            for name, work in stages.items():
                with pyroctx.region(name):
                    warm_up = 1 if step else 20
                    for _ in range(warm_up * (5 if name == sys.argv[1] else 4)):
                        work()
"""
STAGES = "parse", "stencil", "sort", "compress"


def record(folder: Path, slowed: str) -> None:
    """The sides take turns, as the manual advises."""
    for _ in range(RUNS):
        for side, stage in (("before", ""), ("same", ""), ("slower", slowed)):
            variables = {"PYROCTX_OUTPUT_DIR": str(folder / side), "OPENBLAS_NUM_THREADS": "1"}
            output([sys.executable, "-c", PROGRAM, stage], PYROCTX_TOOLS_LIBS="timer", **variables)


def judge(before: Path, after: Path) -> tuple[int, list[str]]:
    """The gate's exit status, and the names that it blames."""
    sides = ["--before", str(before), "--after", str(after)]
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.redirect_stderr(None):
        status = main(["diff", *sides, "--fail-above=10%", "--format=json"])
    found = json.loads(text.getvalue())
    assert len(found["before_runs"]) == len(found["after_runs"]) == RUNS
    return status, [row["path"][-1] for row in found["rows"] if row["fails"]]


def measure() -> list[Ratio]:
    missed = false_alarms = 0
    for trial in range(TRIALS):
        with tempfile.TemporaryDirectory() as name:
            folder, slowed = Path(name), STAGES[trial % len(STAGES)]
            record(folder, slowed)
            status, blamed = judge(folder / "before", folder / "slower")
            missed += status != 1 or slowed not in blamed
            false_alarms += judge(folder / "before", folder / "same")[0] != 0
    return [
        Ratio("gate: 25% slowdowns missed / planted", missed, TRIALS, "pairs", "<=", 0.05),
        Ratio("gate: unchanged pairs failed / all", false_alarms, TRIALS, "pairs", "<=", 0.05),
    ]


if __name__ == "__main__":
    show(measure())
