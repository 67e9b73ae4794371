"""How a report's time and memory grow with the number of ranks."""

import os
import struct
import sys
import tempfile
from pathlib import Path

from harness import Ratio, output, show

PATHS = """
import pyroctx
for phase in range(20):
    with pyroctx.region(f"phase {phase}"):
        for kernel in list(range(9)) * 2:
            with pyroctx.kernel(f"kernel {phase}.{kernel}"):
                pass
"""
# CPU time, so that neither the disk's cache nor a busy machine decides.
MEASURED = """
import contextlib, io, json, sys, time
from pyroctx.cli import main
start = time.process_time()
with contextlib.redirect_stdout(io.StringIO()) as text:
    main(["report", sys.argv[1], "--format", "json"])
kibibytes = open("/proc/self/status").read().split("VmHWM:")[1].split()[0]
print(time.process_time() - start, int(kibibytes) * 1024 / 1e6)
report = json.loads(text.getvalue())
assert len(report["rows"]) == 200 and not report["notes"], report["notes"]
assert report["rows"][0]["calls"] == int(sys.argv[2])
"""


def generate(folder: Path, ranks: int) -> Path:
    """Copies of a real file of 200 paths, each under a rank and a process id of its own."""
    run, last = folder / str(ranks), ranks - 1
    place = {"PYROCTX_OUTPUT_DIR": str(folder), "PYROCTX_RUN_ID": run.name}
    launcher = {"PMI_RANK": str(last), "PMI_SIZE": str(ranks)}
    output([sys.executable, "-c", PATHS], PYROCTX_TOOLS_LIBS="timer", **place, **launcher)
    [real] = run.glob("*.pyroctx")
    data = bytearray(real.read_bytes())
    del data[struct.unpack_from("<Q", data, 16)[0] :]
    real.unlink()
    own = b'"rank": %d' % last
    for rank in range(ranks):
        struct.pack_into("<Q", data, 24, rank + 1)
        copy = data.replace(own, (b'"rank": %d' % rank).ljust(len(own)))
        (run / f"timer.{os.uname().nodename}.{rank + 1}.0.pyroctx").write_bytes(copy)
    return run


def measure() -> list[Ratio]:
    with tempfile.TemporaryDirectory() as folder:
        runs = {ranks: generate(Path(folder), ranks) for ranks in (1_000, 10_000)}

        def report(ranks: int) -> list[float]:
            text = output([sys.executable, "-c", MEASURED, runs[ranks], ranks])
            return [*map(float, text.split())]

        taken = [(report(1_000), report(10_000)) for _ in range(2)]
    (few, _), (many, megabytes) = map(min, zip(*taken, strict=True))
    return [
        Ratio("report on 10,000 ranks of 200 paths / 1,000 ranks", many, few, "s", "<=", 12),
        Ratio("its resident memory / 1 GB", megabytes, 1000, "MB", "<=", 1),
    ]


if __name__ == "__main__":
    show(measure())
