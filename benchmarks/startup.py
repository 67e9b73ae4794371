"""What a tool adds to the whole process of a very short job: imports, its file and the table."""

import sys
import time
from collections.abc import Callable

from harness import Ratio, best, output, show

SCRIPT = "import pyroctx\nwith pyroctx.region('one'): pass"


def process(tools: str) -> Callable[[], float]:
    def measure() -> float:
        began = time.perf_counter()
        output([sys.executable, "-c", SCRIPT], PYROCTX_TOOLS_LIBS=tools)
        return 1e3 * (time.perf_counter() - began)

    return measure


def measure() -> list[Ratio]:
    ms = best({"timer": process("timer"), "off": process("")}, rounds=30)
    what = "a one-region script, whole process, `timer` / no tool"
    return [Ratio(what, ms["timer"], ms["off"], "ms", "<=", 4)]


if __name__ == "__main__":
    show(measure())
