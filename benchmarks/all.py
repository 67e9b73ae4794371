"""Every benchmark, or those named, as one table of ratios and their targets.

Below the table stand the misses, and what was left out. The status is 1 if a benchmark could not
run. A miss does not change it, since a busy machine causes misses too.
"""

import os
import platform
import sys
from importlib.metadata import version
from pathlib import Path

from harness import CommandFailed, Ratio, measured, show, show_list

NAMES = """marks hooks dispatch memory_tool hotspots resources mpi_calls from_c native_marks
    instrumenting jax_calls tracing reporting findings page panels gate heartbeat startup
    languages free_threads idle gpu_step gpu_models"""
# The variables that add rows: the benchmark that reads each, and what its path must lead to.
OPTIONAL = {
    "NEWEST_PYTHON": ("marks", "the newest Python, with pyroctx and nvtx"),
    "FREE_THREADED_PYTHON": ("free_threads", "a free-threaded Python with pyroctx"),
    "BASELINE_PYTHON": ("reporting", "a Python with pyroctx from commit b97ae17"),
    "PLOTLY_PYTHON": ("page", "a Python with pyroctx from commit 17e66c9"),
    "KP_KERNEL_TIMER": ("from_c", "the library of kokkos-tools' simple-kernel-timer"),
    "KP_SPACE_TIME_STACK": ("from_c", "the library of kokkos-tools' space-time-stack"),
}


def machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return (
        f"{len(os.sched_getaffinity(0))} cores of {next(models, platform.machine())},"
        f" Python {platform.python_version()}, NumPy {version('numpy')}."
        f" The load average at the start was {os.getloadavg()[0]:.1f}."
    )


def main(names: list[str]) -> int:
    print(machine(), end="\n\n")
    ratios: list[Ratio] = []
    failed = []
    left_out = [
        f"Rows of {name} that need {variable}, the path of {what}."
        for variable, (name, what) in OPTIONAL.items()
        if name in names and not os.environ.get(variable)
    ]
    for name in names:
        try:
            ratios += (found := measured(name))
            if not found:
                left_out.append(f"All of benchmarks/{name}.py, which says what it needs.")
            if name == "marks" and (newest := os.environ.get("NEWEST_PYTHON")):
                ratios += measured(name, newest)
        except CommandFailed as error:  # the other benchmarks' minutes are not to be lost
            print(error, file=sys.stderr)
            failed.append(name)
    show(ratios)
    show_list("Left out", left_out)
    show_list("Failed to run", failed)
    return 1 if failed else 0


if __name__ == "__main__":
    known, chosen = NAMES.split(), [Path(name).stem for name in sys.argv[1:]]
    for name in chosen:
        if not Path(__file__).with_name(f"{name}.py").exists():
            sys.exit(f"There is no benchmark named {name!r}. There are: {', '.join(known)}.")
    sys.exit(main(chosen or known))
