"""Every benchmark, or those named, as one table of ratios."""

import json
import sys
from pathlib import Path

from harness import Ratio, output, show

FOLDER = Path(__file__).resolve().parent
NAMES = ["hooks", "dispatch", "memory_tool", "from_c", "instrumenting", "tracing", "reporting"]
# Each in a process of its own, so that what one imports or hooks does not slow the next.
MEASURE = """
import dataclasses, importlib, json, sys
sys.path.insert(0, sys.argv[1])
ratios = importlib.import_module(sys.argv[2]).measure()
print(json.dumps([dataclasses.asdict(each) for each in ratios]))
"""

if __name__ == "__main__":
    ratios = []
    for name in sys.argv[1:] or [*NAMES, "startup", "free_threads", "gpu_step"]:
        print(f"{name}...", file=sys.stderr)
        text = output([sys.executable, "-c", MEASURE, FOLDER, Path(name).stem])
        ratios += [Ratio(**each) for each in json.loads(text.splitlines()[-1])]
    show(ratios)
