"""Ten minutes of a web service under every tool, beside the same service with no tool.

All get the same requests, and `pyroctx serve` follows the first. After a warm-up, in which the
trace reaches its cap and every path and thread gets its rows, nothing may grow more than it does
with no tool. Two tables fill too slowly for that, and have stated limits: the stacks of `hotspots`,
and each thread's last regions under `gpu`. So a third service runs without `gpu`.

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
# Each round asks every route. The bus keeps the first 1,024 values of metadata, and the rows of the
# first 256 threads.
WARM_UP_ROUNDS = 1100
READINGS = 60
GPU_BYTES_A_REGION = 32
STACKS_LIMIT_KB = 131_072 * 24 / 1000
ALL, FEWER, PLAIN, SERVE = "all tools", "all tools but gpu", "no tool", "pyroctx serve"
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


def file_sizes(folder: Path) -> Usage:
    sizes = {file.name.split(".")[0]: file.stat().st_size / 1000 for file in folder.glob("*/*")}
    return {"stacks kB": sizes.pop("hotspots"), "files kB": sum(sizes.values())}


def soak(folder: Path, seconds: float) -> Iterator[tuple[int, dict[str, Usage]]]:
    """Each reading: how often every route has been asked, and what each process then uses."""
    standin = ["-shared", "-fPIC", "-Wl,-Bsymbolic", ROOT / "tests/connectors/gpu/standin.c"]
    output(["cc", "-O1", f"-I{ROOT}/connectors", *standin, "-o", folder / "gpu.so"])
    env = {name: value for name, value in os.environ.items() if "PYROCTX" not in name}
    env["SOAK_GPU"] = str(folder / "gpu.so")
    tools = env | tool_variables(folder)
    fewer = {"PYROCTX_TOOLS_LIBS": TOOLS.replace("gpu,", ""), "PYROCTX_OUTPUT_DIR": "fewer"}
    (out := folder / "pyroctx-out").mkdir()
    serve = ["pyroctx", "serve", out, "--port", 0]
    with contextlib.ExitStack() as stack:
        services = {
            name: stack.enter_context(service(folder, own))
            for name, own in {ALL: tools, FEWER: tools | fewer, PLAIN: env}.items()
        }
        follower = stack.enter_context(
            running(*serve, folder=folder, env=env, stderr=subprocess.PIPE)
        )
        address = follower.stderr.readline().split()[-1]
        pids = {name: pid for name, (pid, _) in services.items()} | {SERVE: follower.pid}
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def ask_all(routes: list[str], number: int) -> None:
            for route, (_, port) in itertools.product(routes, services.values()):
                ask(port, route, number)

        def disturb() -> None:
            ask_all(["profile"], 0)
            with direct.open(address, timeout=120) as scrape:
                scrape.read()

        for rounds in range(1, WARM_UP_ROUNDS + 1):
            ask_all(ROUTES, rounds)
            if rounds % 100 == 0:
                disturb()
        for _ in range(READINGS):
            until = time.monotonic() + seconds / READINGS
            while (began := time.monotonic()) < until:
                ask_all(ROUTES, rounds := rounds + 1)
                time.sleep(max(0, began + len(ROUTES) / REQUESTS_A_SECOND - time.monotonic()))
            disturb()
            reading = {name: usage(pid) for name, pid in pids.items()}
            reading[ALL] |= file_sizes(out)
            print(rounds * len(ROUTES), "requests:", reading, file=sys.stderr)
            yield rounds, reading


def measure() -> list[Ratio]:
    with tempfile.TemporaryDirectory() as scratch:
        seconds = float(os.environ.get("SOAK_SECONDS", 600))
        rounds, readings = zip(*soak(Path(scratch), seconds), strict=True)
        report = ["-m", "pyroctx", "report", Path(scratch, "pyroctx-out"), "--format", "json"]
        rows = json.loads(output([sys.executable, *report]))["rows"]

    def levels(process: str, figure: str) -> list[float]:
        """At the start and at the end."""
        values = [each[process].get(figure, 0) for each in readings]
        return [statistics.median(part) for part in (values[:5], values[-5:])]

    [counted] = [row["calls"] for row in rows if row["path"] == ["pool"]]
    ratios = [Ratio("soak: calls counted, against requests sent", counted, rounds[-1], "", "~", 1)]
    spans = sum(row["calls"] for row in rows if row["kind"] not in ("gpu", "range"))
    remembered_kb = spans * (rounds[-3] - rounds[2]) / rounds[-1] * GPU_BYTES_A_REGION / 1024
    for process in (ALL, FEWER, SERVE):
        for figure in readings[0][process]:
            (first, last), (plain_first, plain_last) = (
                levels(process, figure),
                levels(PLAIN, figure),
            )
            against = "its start"
            if (process, figure) == (ALL, "stacks kB"):
                first, against = STACKS_LIMIT_KB, "their limit"
            elif (process, figure) == (ALL, "memory kB"):
                first, against = first + remembered_kb, "its start and the regions that gpu keeps"
            first += max(0, plain_last - plain_first) * (process != SERVE)
            what = f"soak: {figure} of {process} at the end, against {against}"
            ratios.append(Ratio(what, last, first, "", "<=", 1.03 if "memory" in figure else 1.1))
    return ratios


if __name__ == "__main__":
    show(measure())
