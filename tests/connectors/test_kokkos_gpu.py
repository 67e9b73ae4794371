"""A real Kokkos program on CUDA: `peclet-pnm-cu13`, which replaces `peclet-pnm`."""

import collections
import importlib.metadata
import json
import os

import pytest

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not os.path.exists("/dev/nvidiactl"), reason="needs an NVIDIA GPU"),
    pytest.mark.skipif(
        not all(
            list(importlib.metadata.distributions(name=n)) for n in ("peclet-pnm-cu13", "torch")
        ),
        reason="needs peclet-pnm-cu13 and torch",
    ),
]

KERNELS = ("for", "reduce", "scan")
PROGRAM = """
import ctypes, numpy as np
from pyroctx.connectors import libraries
# The wheel looks for it only in its own site-packages.
ctypes.CDLL(str(next(libraries.in_packages("nvidia/cu13/lib/libcudart.so.13"))))
from peclet import pnm
assert pnm.execution_space == "Cuda"
z, y, x = np.indices((128, 128, 128), "f4") * 0.2
sdf = (np.sin(x) * np.sin(y) * np.sin(z) + 0.2).astype("f4")
def solve():
    pnm.extract_pore_network(sdf, (0, 0, 0), (1, 1, 1))
solve()
"""
OURS = """
import pyroctx
for turn in range(5):
    with pyroctx.region(str(turn)):
        solve()
"""
WITNESS = """
import json, torch
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
    for turn in range(5):
        solve()
on_device = [each for each in profile.events() if each.device_type.name == "CUDA"]
print(json.dumps([[each.name, each.device_time * 1000] for each in on_device]))
"""


def is_launch(name):
    return "cuda_parallel_launch" in name


@pytest.mark.parametrize("tools", ["timer,gpu", "gpu"])
def test_each_kernels_device_time_stands_under_its_label(job, tools):
    """Without the timer nothing is fenced, so a kernel runs on after its label has ended."""
    job.run(PROGRAM + OURS, tools=tools, timeout=120)
    report = job.report()
    assert report["notes"] == []
    rows = {tuple(row["path"]): row for row in report["rows"]}
    work = {path: row for path, row in rows.items() if row["kind"] == "gpu"}
    launches = {path: row for path, row in work.items() if is_launch(path[-1])}
    for path, launch in launches.items():
        label = rows[path[:-1]]
        # Kokkos names a launch after its pattern, and a scan takes two.
        assert f"Parallel{label['kind'].title()}<" in path[-1], path
        assert launch["calls"] == label["calls"] * (2 if label["kind"] == "scan" else 1), path
        below = sum(row["device_ns"] for at, row in work.items() if at[:-1] == path[:-1])
        assert label["device_ns"] == below >= launch["device_ns"] > 0, path
        if "timer" in tools:  # fenced, so the host has waited for all of it
            assert label["device_ns"] <= label["total_ns"], path
    # The launch's name also holds the function that made it.
    for label, function in (("gradient_path", "gradientWalk"), ("flood", "floodSweep")):
        assert {path[-2] for path in launches if function in path[-1]} == {f"pnm::{label}"}
    own = {path for path in rows if path[-1].startswith("pnm::") and rows[path]["kind"] in KERNELS}
    assert len(own) > 50 and own <= {path[:-1] for path in launches}


def test_the_kernels_and_their_time_are_those_of_pytorchs_profiler(job):
    """Each kernel's best of five turns, since another process on the GPU can interrupt one."""
    seen = json.loads(job.run(PROGRAM + WITNESS, timeout=120).stdout)
    theirs = [ns for name, ns in seen if is_launch(name)]
    job.run(PROGRAM + OURS, tools="gpu", timeout=120)
    ours, count = collections.defaultdict(list), 0
    for row in job.report()["rows"]:
        if row["path"][0].isdigit() and is_launch(row["path"][-1]):
            ours[tuple(row["path"][1:])].append(row["device_ns"])
            count += row["calls"]
    assert count == len(theirs) > 50
    best = sum(min(theirs[place :: count // 5]) for place in range(count // 5))
    print(f"{count} kernels; best {sum(map(min, ours.values()))} ns against {best:.0f} ns")
    assert sum(map(min, ours.values())) == pytest.approx(best, rel=0.1)
