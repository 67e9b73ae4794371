"""Every benchmark, or those named, as one table of ratios.

NEWEST_PYTHON is the path of another Python that has pyroctx and nvtx, for `marks` to run on too.
"""

import os
import sys

from harness import measured, show

NAMES = """marks hooks dispatch memory_tool hotspots resources mpi_calls from_c native_marks
    instrumenting jax_calls tracing reporting findings page panels gate heartbeat startup
    languages free_threads idle gpu_step gpu_models"""

if __name__ == "__main__":
    ratios = []
    for name in sys.argv[1:] or NAMES.split():
        ratios += measured(name)
        if name == "marks" and (newest := os.environ.get("NEWEST_PYTHON")):
            ratios += measured(name, newest)
    show(ratios)
