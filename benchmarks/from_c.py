"""The cost of a Kokkos kernel's begin and end, called from C, against upstream's tools.

KP_KERNEL_TIMER and KP_SPACE_TIME_STACK are the paths of simple-kernel-timer's and
space-time-stack's libraries, built from kokkos/kokkos-tools. Without one, its rows are left out.
"""

import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from harness import Ratio, best, output, show

# Each row: what it is, our side, the peer's side, the test and the target.
ROWS = [
    ("C kernel, `timer` / simple-kernel-timer", "timer", "KP_KERNEL_TIMER", "<=", 0.7),
    ("C kernel, `timer,memory` / space-time-stack", "both", "KP_SPACE_TIME_STACK", "<=", 0.7),
    (
        "C region, view and 4 kernels, the same",
        "both steps",
        "KP_SPACE_TIME_STACK steps",
        "<=",
        0.7,
    ),
    ("C kernel, excluded / no tool", "excluded", "off", "<=", 1.5),
    ("C kernel, `timer`, two threads / one", "two threads", "timer", ">=", 1.8),
]


def _sides(driver: Path) -> dict[str, Callable[[], float]]:
    def side(
        library: str, workload: str = "kernels", threads: int = 1, **variables: str
    ) -> Callable[[], float]:
        return lambda: float(output([driver, library, workload, threads], **variables).split()[-1])

    ours = output([sys.executable, "-m", "pyroctx", "kokkos-lib"]).strip()
    sides = {
        "off": side(ours),
        "excluded": side(ours, PYROCTX_TOOLS_LIBS="timer", PYROCTX_EXCLUDE="axpy|dot|^CG::"),
        "timer": side(ours, PYROCTX_TOOLS_LIBS="timer"),
        "two threads": side(ours, threads=2, PYROCTX_TOOLS_LIBS="timer"),
        "both": side(ours, PYROCTX_TOOLS_LIBS="timer,memory"),
        "both steps": side(ours, "steps", PYROCTX_TOOLS_LIBS="timer,memory"),
    }
    for what, _, peer, _, _ in ROWS:
        variable, *workload = peer.split()
        if path := variable.isupper() and os.environ.get(variable):
            sides[peer] = side(os.path.abspath(path), *workload)
        elif variable.isupper():
            print(f"{variable} is not set, so this is left out: {what}", file=sys.stderr)
    return sides


def measure() -> list[Ratio]:
    with tempfile.TemporaryDirectory() as folder:
        driver = Path(folder, "from_c")
        source = Path(__file__).resolve().with_suffix(".c")
        output(["cc", "-O2", source, "-o", driver, "-pthread", "-ldl"])
        ns = best(_sides(driver), rounds=12)
    return [
        Ratio(what, ns[ours], ns[peer], "ns", test, target)
        for what, ours, peer, test, target in ROWS
        if peer in ns
    ]


if __name__ == "__main__":
    show(measure())
