"""Ten minutes of a web service under every tool, beside the same service with no tool.

Both get the same requests, and `pyroctx serve` follows the first. After the first third, in which
the trace reaches its cap and every path is seen, nothing may grow more than it does with no tool.
The GPU is the tests' stand-in driver. SOAK_SECONDS sets another length.
"""

import contextlib
import http.client
import itertools
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from harness import ROOT, Ratio, output, show

TOOLS = "timer,memory,trace,hotspots,resources,mpi,gpu,logger,nvtx,roctx,sizes.py"
ROUTES = ["tasks", "pool", "tasks", "thread", "stream", "trouble"]
REQUESTS_A_SECOND = 30
READINGS = 60
PLUGIN = """
import pyroctx
from pyroctx.hooks import Column

class Sizes:
    pyroctx_columns = {"block_bytes": Column("bytes", merge="histogram"), "ends": Column("count")}
    pyroctx_sources = ("numpy",)

    @pyroctx.hookimpl
    def allocate(self, nbytes, row):
        row.add("block_bytes", nbytes)

    @pyroctx.hookimpl
    def end_region(self, path, span_id, parent_id, row):
        row.add("ends", 1)
"""
Usage = dict[str, float]


def usage(pid: int) -> Usage:
    process = Path(f"/proc/{pid}")
    status = dict(line.split(":") for line in (process / "status").read_text().splitlines())
    return {
        # Without the pages of files, which the kernel drops at will. Ours count by their size.
        "memory kB": int(status["RssAnon"].split()[0]),
        "descriptors": len(os.listdir(process / "fd")),
        "threads": int(status["Threads"]),
        "mappings": len((process / "maps").read_text().splitlines()),
    }


@contextlib.contextmanager
def running(*arguments: object, folder: Path, **keywords: object) -> Iterator[subprocess.Popen]:
    command = [sys.executable, "-m", *map(str, arguments)]
    with subprocess.Popen(command, cwd=folder, text=True, **keywords) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def service(folder: Path, env: dict[str, str]) -> Iterator[tuple[int, int]]:
    """Gives its process id and its port."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = ["--fd", listener.fileno(), "--app-dir", ROOT / "benchmarks"]
        command = ["uvicorn", "soak_service:app", "--log-level", "warning", *options]
        with running(*command, folder=folder, env=env, pass_fds=[listener.fileno()]) as process:
            yield process.pid, listener.getsockname()[1]


def ask(port: int, route: str, number: int) -> None:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as link:
        link.request("GET", f"/{route}/{number}")
        answer = link.getresponse()
        answer.read()
    if answer.status != (418 if route == "trouble" else 200):
        sys.exit(f"/{route} gave status {answer.status}")


def tool_variables(folder: Path) -> dict[str, str]:
    (folder / "sizes.py").write_text(PLUGIN)
    return {
        "PYROCTX_TOOLS_LIBS": TOOLS,
        "PYROCTX_INHERIT": "1",
        "PYROCTX_TRACE_MAX_SIZE": "200kB",
        "PYROCTX_LOGGER_FILE": os.devnull,
        "PYROCTX_GPU_DRIVER": str(folder / "gpu.so"),
        "PYROCTX_GPU_CUPTI": str(folder / "gpu.so"),
        "PYROCTX_ROCTX_LIBRARY": output(
            [ROOT / "tests/get-roctx.sh", ROOT / "build/roctx"]
        ).strip(),
    }


def soak(folder: Path, seconds: float) -> tuple[list[dict[str, Usage]], int]:
    """The readings of each process, and the number of requests for /pool."""
    standin = ["-shared", "-fPIC", "-Wl,-Bsymbolic", ROOT / "tests/connectors/gpu/standin.c"]
    output(["cc", "-O1", f"-I{ROOT}/connectors", *standin, "-o", folder / "gpu.so"])
    env = {name: value for name, value in os.environ.items() if "PYROCTX" not in name}
    env["SOAK_GPU"] = str(folder / "gpu.so")
    (out := folder / "pyroctx-out").mkdir()
    serve = ["pyroctx", "serve", out, "--port", 0]
    with (
        service(folder, env | tool_variables(folder)) as tools,
        service(folder, env) as plain,
        running(*serve, folder=folder, env=env, stderr=subprocess.PIPE) as follower,
    ):
        address = follower.stderr.readline().split()[-1]
        routes, readings, pooled = enumerate(itertools.cycle(ROUTES)), [], 0
        start = time.monotonic()
        for reading in range(1, READINGS + 1):
            while time.monotonic() < start + seconds * reading / READINGS:
                number, route = next(routes)
                pooled += route == "pool"
                for _, port in (tools, plain):
                    ask(port, route, number // len(ROUTES))
                time.sleep(max(0, start + number / REQUESTS_A_SECOND - time.monotonic()))
            for _, port in (tools, plain):
                ask(port, "profile", reading)
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with direct.open(address, timeout=120) as scrape:
                scrape.read()
            files = {"files kB": sum(file.stat().st_size for file in out.glob("*/*")) / 1000}
            pids = {"tools": tools[0], "no tool": plain[0], "serve": follower.pid}
            readings.append({name: usage(pid) for name, pid in pids.items()})
            readings[-1]["tools"] |= files
            print(f"{time.monotonic() - start:.0f} s, {number}: {readings[-1]}", file=sys.stderr)
    return readings, pooled


def measure() -> list[Ratio]:
    with tempfile.TemporaryDirectory() as scratch:
        readings, pooled = soak(Path(scratch), float(os.environ.get("SOAK_SECONDS", 600)))
        report = ["-m", "pyroctx", "report", Path(scratch, "pyroctx-out"), "--format", "json"]
        rows = json.loads(output([sys.executable, *report]))["rows"]

    def level(process: str, figure: str, first: int) -> float:
        return statistics.median(each[process].get(figure, 0) for each in readings[first:][:5])

    early, late = READINGS // 3, READINGS - 5
    [counted] = [row["calls"] for row in rows if row["path"] == ["pool"]]
    ratios = [Ratio("soak: calls counted, against requests sent", counted, pooled, "", "~", 1)]
    for process, name in (("tools", "the service"), ("serve", "pyroctx serve")):
        for figure in readings[0][process]:
            grown = level("no tool", figure, late) - level("no tool", figure, early)
            allowed = level(process, figure, early) + max(grown, 0) * (process == "tools")
            what = f"soak: {name}'s {figure} at the end, against after a third"
            ratios.append(Ratio(what, level(process, figure, late), allowed, "", "<=", 1.05))
    return ratios


if __name__ == "__main__":
    show(measure())
