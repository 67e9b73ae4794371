"""What signs of life cost a region."""

import sys

from harness import Ratio, best, output, show

# The mean, in CPU time of the whole process, so that the beats themselves count.
PROGRAM = """
import time, timeit
from pyroctx import range_pop, range_push
pairs = "range_push('a'); range_pop();" * 10
timer = timeit.Timer(pairs, timer=time.process_time, globals=globals())
print(timer.timeit(200_000) / 2e6 * 1e9)
"""


def region(beats: str) -> float:
    variables = {"PYROCTX_TOOLS_LIBS": "timer", "PYROCTX_HEARTBEAT": beats}
    return float(output([sys.executable, "-c", PROGRAM], **variables))


def measure() -> list[Ratio]:
    ns = best({"on": lambda: region("1"), "off": lambda: region("0")})
    what = "push/pop under timer, with the heartbeat / without"
    return [Ratio(what, ns["on"], ns["off"], "ns", "<=", 1.03)]


if __name__ == "__main__":
    show(measure())
