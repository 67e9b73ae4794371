"""How a report's time and memory grow with the number of ranks, and what percentiles add.

The peer reads the same calls from files in the released format. It is this pyroctx, or that of
BASELINE_PYTHON if that is set: the path of a Python with a pyroctx from before percentiles.
"""

import os
import statistics
import struct
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import Ratio, output, show

RANKS = 10_000
PADDING, ABOUT, ROW, HISTOGRAMS = 0, 1, 4, 9  # types of records
RELEASED_COLUMNS = (
    b"calls:sum total_ns:sum min_ns:min max_ns:max _squares:real open:sum _open_since:sum"
    b" unclosed:sum"
)
PATHS = """
import pyroctx
for step in range(1000):
    for phase in range(20):
        with pyroctx.region(f"phase {phase}"):
            for kernel in range(9):
                with pyroctx.kernel(f"kernel {phase}.{kernel}"):
                    sum(range(20 << kernel % 5))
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
assert report["rows"][0]["calls"] == 1000 * int(sys.argv[2])
assert ("p99_ns" in report["rows"][0]) != sys.argv[1].endswith("released")
"""


def record(folder: Path, ranks: int) -> bytes:
    """The last rank's file, of 200 paths with 1,000 calls each, less its spare room."""
    place = {"PYROCTX_OUTPUT_DIR": str(folder), "PYROCTX_RUN_ID": f"real-{ranks}"}
    launcher = {"PMI_RANK": str(ranks - 1), "PMI_SIZE": str(ranks)}
    output([sys.executable, "-c", PATHS], PYROCTX_TOOLS_LIBS="timer", **place, **launcher)
    [real] = folder.glob(f"real-{ranks}/*.pyroctx")
    data = real.read_bytes()
    return data[: struct.unpack_from("<Q", data, 16)[0]]


def as_released(data: bytes) -> bytes:
    """The file that version 1 of the timer wrote for the same calls. See docs/formats.md."""
    old, offset = bytearray(data[:128]), 128

    def append(kind: int, body: bytes) -> None:
        old.extend(struct.pack("<II", 8 + len(body), kind) + body)

    while offset < len(data):
        size, kind = struct.unpack_from("<II", data, offset)
        body = data[offset + 8 : offset + size]
        offset += size
        if kind == ROW:
            if padding := -len(old) % 64:
                append(PADDING, bytes(padding - 8))
            append(ROW, (body[:32] + body[88:96] + body[32:64]).ljust(len(body), b"\0"))
        elif kind == ABOUT and body[8:].startswith(b"columns"):
            text = b"columns" + RELEASED_COLUMNS
            append(ABOUT, struct.pack("<II", 7, len(text) - 7) + text + bytes(-len(text) % 8))
        elif kind not in (PADDING, HISTOGRAMS):
            append(kind, body)
    struct.pack_into("<IQ", old, 12, 1, len(old))
    return bytes(old)


def copy(data: bytes, run: Path, ranks: int) -> Path:
    """Each copy has a rank and a process id of its own."""
    run.mkdir()
    own = b'"rank": %d' % (ranks - 1)
    for rank in range(ranks):
        file = bytearray(data.replace(own, (b'"rank": %d' % rank).ljust(len(own)), 1))
        struct.pack_into("<Q", file, 24, rank + 1)
        (run / f"timer.{os.uname().nodename}.{rank + 1}.0.pyroctx").write_bytes(file)
    return run


def report(run: Path, ranks: int, python: str = sys.executable) -> list[float]:
    """Its seconds and its megabytes."""
    return [*map(float, output([python, "-c", MEASURED, run, ranks]).split())]


def measure() -> list[Ratio]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        small = copy(record(folder, 1_000), folder / "few", 1_000)
        data = record(folder, RANKS)
        old = as_released(data)
        large, peer = copy(data, folder / "many", RANKS), copy(old, folder / "released", RANKS)
        # All at once, because a machine's speed drifts by more than the differences.
        with ThreadPoolExecutor() as pool:
            ours = pool.submit(report, large, RANKS)
            theirs = pool.submit(report, peer, RANKS, os.getenv("BASELINE_PYTHON", sys.executable))
            few = statistics.mean(report(small, 1_000)[0] for _ in range(5))
        (many, megabytes), (released, _) = ours.result(), theirs.result()
    return [
        Ratio("report on 10,000 ranks of 200 paths / 1,000 ranks", many, few, "s", "<=", 12),
        Ratio("its resident memory / 1 GB", megabytes, 1000, "MB", "<=", 1),
        Ratio("its time / with no percentiles", many, released, "s", "<=", 1.5),
        Ratio("a rank's file / the same", len(data) / 1e3, len(old) / 1e3, "kB", "<=", 3),
    ]


if __name__ == "__main__":
    show(measure())
