"""The gpu and memory tools on a launch-bound transformer step, beside Proton and torch.profiler.

It needs an NVIDIA GPU, PyTorch and Triton. CUPTI takes one profiler, so each has a process of its
own. A step's time varies by as much as a profiler costs, so the processes take many short turns,
and a slowdown is a ratio of means.
"""

import contextlib
import itertools
import json
import multiprocessing
import os
import resource
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from harness import Ratio, output, show
from memory_tool import tensor_ratios
from training import Scope, training

import pyroctx

ROUNDS, STEPS = 288, 3
# torch.profiler trains in one round of so many, or its table would take minutes. Its counts
# are scaled up, and the time for its table is not.
SHARE = 24
MEMORY_STEPS = 100


def cuda_devices(benchmark: str) -> list[dict[str, Any]]:
    listed = json.loads(output([sys.executable, "-m", "pyroctx", "devices", "--format", "json"]))
    if not (devices := [each for each in listed["devices"] if each["api"] == "CUDA"]):
        print(f"{benchmark} needs an NVIDIA GPU.", *listed["notes"], file=sys.stderr)
    return devices


def launches_of(report: Any) -> tuple[Counter[str], float]:
    """How often each kernel, copy and memset ran, and the ms of them all."""
    launches: Counter[str] = Counter()
    rows = [row for row in report if row["kind"] == "gpu"]
    for row in rows:
        launches[row["path"][-1]] += row["calls"]
    return launches, sum(row["device_ns"] for row in rows) / 1e6


def as_torch_profiled(profile: Any) -> tuple[Counter[str], float]:
    import torch

    events = [
        each
        for each in profile.events()
        if each.device_type == torch.autograd.DeviceType.CUDA and not each.is_user_annotation
    ]
    return Counter(each.name for each in events), sum(each.device_time for each in events) / 1e3


# Each of these yields its scope, then its table once the work is over, then what it counted.


def no_profiler() -> Iterator[Any]:
    yield contextlib.nullcontext


def ours() -> Iterator[Any]:
    with pyroctx.session("timer", "gpu") as session:
        yield pyroctx.region
    report = session.report()
    yield str(report)
    yield launches_of(report)


def proton() -> Iterator[Any]:
    import triton.profiler

    with tempfile.TemporaryDirectory() as folder:
        triton.profiler.start(os.path.join(folder, "profile"))
        try:
            yield triton.profiler.scope
        finally:
            triton.profiler.finalize()


def torch_profiler() -> Iterator[Any]:
    import torch

    with torch.profiler.profile() as profile:
        yield torch.profiler.record_function
    yield profile.key_averages().table()
    yield as_torch_profiled(profile)


def serve(profiler: Callable[[], Iterator[Any]], pipe: Connection) -> None:
    train, stages = training(), profiler()
    scope: Scope = contextlib.nullcontext
    with contextlib.closing(stages):
        for request in iter(pipe.recv, "quit"):
            if request == "train":
                pipe.send(train(scope, STEPS))
            elif request == "start":
                scope = next(stages)
                pipe.send(None)
            else:
                began = time.perf_counter()
                next(stages)
                pipe.send(((time.perf_counter() - began) * 1e3, next(stages)))


def kernels(launches: Counter[str]) -> list[int]:
    """The counts alone, since two demanglers spell a name in two ways."""
    return sorted(n for name, n in launches.items() if not name.startswith(("Memcpy", "Memset")))


def profilers() -> list[Ratio]:
    context = multiprocessing.get_context("spawn")
    pipes, processes = {}, []
    for profiler in (no_profiler, ours, proton, torch_profiler):
        pipes[profiler], far_end = context.Pipe()
        processes.append(context.Process(target=serve, args=(profiler, far_end), daemon=True))
        processes[-1].start()
        far_end.close()

    def ask(profiler: Any, request: str) -> Any:
        pipes[profiler].send(request)
        return pipes[profiler].recv()

    for each in pipes:
        ask(each, "start")
    taken: dict[Any, list[float]] = {each: [] for each in pipes}
    for turn, each in itertools.product(range(ROUNDS), pipes):
        if each is not torch_profiler or turn % SHARE == 0:
            taken[each].append(ask(each, "train"))
    step = {each: statistics.mean(times) for each, times in taken.items()}
    our_wait, (our_launches, our_ms) = ask(ours, "finish")
    their_wait, (their_launches, their_ms) = ask(torch_profiler, "finish")
    for pipe, process in zip(pipes.values(), processes, strict=True):
        pipe.send("quit")
        process.join()

    their_launches = Counter({name: count * SHARE for name, count in their_launches.items()})
    their_ms *= SHARE
    if kernels(our_launches) != kernels(their_launches):
        sys.exit(f"the kernels' counts differ:\n{our_launches}\n{their_launches}")
    slowdown = {each: (step[each] / step[no_profiler] - 1) * 100 for each in pipes}
    counts = our_launches.total(), their_launches.total()
    theirs = "against torch.profiler"
    return [
        Ratio(f"gpu: kernels, copies and memsets, {theirs}", *counts, "", "~", 1),
        Ratio(f"gpu: total device time, {theirs}", our_ms, their_ms, "ms", "~", 1.03),
        Ratio("gpu: a step, against no tool", step[ours], step[no_profiler], "ms", "<=", 1.12),
        Ratio("gpu: slowdown, against Proton", slowdown[ours], slowdown[proton], "%", "<=", 1),
        Ratio(
            f"gpu: slowdown, {theirs}", slowdown[ours], slowdown[torch_profiler], "%", "<=", 0.33
        ),
        Ratio(
            f"gpu: from the work's end to the table, {theirs}", our_wait, their_wait, "ms", ">=", 10
        ),
    ]


def as_torch_sees_it() -> dict[str, Any]:
    import torch

    device = torch.cuda.get_device_properties(0)
    return {
        "name": device.name,
        "architecture": f"{device.major}.{device.minor}",
        "memory_bytes": device.total_memory,
        "l2_bytes": device.L2_cache_size,
        "shared_bytes_per_block": device.shared_memory_per_block,
        "multiprocessors": device.multi_processor_count,
        "threads_per_multiprocessor": device.max_threads_per_multi_processor,
        "threads_per_block": device.max_threads_per_block,
        "warp_size": device.warp_size,
        "clock_khz": device.clock_rate,
    }


def long_job() -> None:
    train, peaks = training(), []
    for steps in (MEMORY_STEPS, 9 * MEMORY_STEPS):
        train(pyroctx.region, steps)
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3)
    print(json.dumps([peaks, as_torch_sees_it()]))


def measure() -> list[Ratio]:
    if not (devices := cuda_devices("gpu_step")):
        return []
    ratios = profilers()
    command = [sys.executable, Path(__file__).resolve(), "long-job"]
    (short, long), torchs = json.loads(output(command, PYROCTX_TOOLS_LIBS="timer,gpu"))
    same = sum(devices[0][key] == value for key, value in torchs.items())
    return [
        *ratios,
        *tensor_ratios("cuda"),
        Ratio("gpu: peak host memory, ten times the steps", long, short, "MB", "<=", 1.2),
        Ratio(
            f"devices: properties of an {torchs['name']} as in PyTorch",
            same,
            len(torchs),
            "",
            "~",
            1,
        ),
    ]


if __name__ == "__main__":
    long_job() if sys.argv[1:] == ["long-job"] else show(measure())
