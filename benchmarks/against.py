"""Our own figure in each row, against that of another commit. The two take turns.

Usage: against.py CHECKOUT PYTHON BENCHMARK...

PYTHON has the pyroctx of CHECKOUT, whose own benchmarks it runs. Install both in the same way.
"""

import sys
from pathlib import Path

from harness import Ratio, measured, show

ROUNDS = 3


def compared(name: str, checkout: Path, python: str) -> list[Ratio]:
    now: list[Ratio] = []
    then: list[Ratio] = []
    for _ in range(ROUNDS):
        now += measured(name)
        then += measured(name, python, checkout)

    def least(ratios: list[Ratio], what: str) -> float:
        return min(each.ours for each in ratios if each.what == what)

    shared = {each.what: each.unit for each in now if any(old.what == each.what for old in then)}
    return [
        Ratio(what, least(now, what), least(then, what), unit, "<=", 1.05)
        for what, unit in shared.items()
    ]


if __name__ == "__main__":
    checkout, python, *names = sys.argv[1:]
    show([each for name in names for each in compared(name, Path(checkout).resolve(), python)])
