"""The cost of a native push and pop that an instrumenter hears, against pyroctx's own from C."""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from harness import ROOT, Ratio, best, output, show

from pyroctx.connectors.nvtx import Nvtx
from pyroctx.hooks.standalone.installation import BUS


def measure() -> list[Ratio]:
    nvtx = Nvtx().pyroctx_native({"library": ""}).settings["library"]
    roctx = output([ROOT / "tests/get-roctx.sh", ROOT / "build/roctx"]).strip()
    with tempfile.TemporaryDirectory() as folder:
        driver = Path(folder, "native_marks")
        output(["cc", "-O2", Path(__file__).resolve().with_suffix(".c"), "-o", driver, "-ldl"])

        def side(entry: str, *calls: object) -> Callable[[], float]:
            launcher = [sys.executable, "-m", "pyroctx", "run", "--instrument", entry, "--"]
            return lambda: float(output([*launcher, driver, *calls]))

        sides = {
            "own": side("none", BUS, "pyroctx_push", "pyroctx_pop"),
            "NVTX": side("nvtx", nvtx, "nvtxRangePushA", "nvtxRangePop"),
            "rocTX": side("roctx", roctx, "roctxRangePushA", "roctxRangePop"),
        }
        ns = best(sides, rounds=5)
    return [
        Ratio(
            f"C push/pop under `timer`, {name} / `pyroctx_push`",
            ns[name],
            ns["own"],
            "ns",
            "<=",
            1.5,
        )
        for name in ("NVTX", "rocTX")
    ]


if __name__ == "__main__":
    show(measure())
