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
z, y, x = np.indices((192, 192, 192), "f4") * 0.2
sdf = (np.sin(x) * np.sin(y) * np.sin(z) + 0.2).astype("f4")
def solve():
    pnm.extract_pore_network(sdf, (0, 0, 0), (1, 1, 1))
solve()
"""
OURS = """
import pyroctx
with pyroctx.region("pores"):
    solve()
"""
WITNESS = """
import json, torch
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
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
    assert job.report()["notes"] == []
    rows = {path: row for path, row in job.rows().items() if row["path"][0] == "pores"}
    labels = {path: row for path, row in rows.items() if row["kind"] in KERNELS}
    below = collections.defaultdict(list)
    for row in rows.values():
        if row["kind"] == "gpu":
            below["/".join(row["path"][:-1])].append(row)
    launched = {path for path in below if any(is_launch(row["path"][-1]) for row in below[path])}
    assert len(launched) > 5 and launched <= labels.keys()
    for path, label in labels.items():
        inside = [row for at in below if f"{at}/".startswith(f"{path}/") for row in below[at]]
        assert label["device_ns"] == sum(row["device_ns"] for row in inside) > 0, path
        if "timer" in tools:  # fenced, so the host has waited for all of it
            assert label["device_ns"] <= label["total_ns"], path
            assert sum(row["calls"] for row in inside) >= label["calls"], path


def test_the_kernels_and_their_time_are_those_of_pytorchs_profiler(job):
    seen = json.loads(job.run(PROGRAM + WITNESS, timeout=120).stdout)
    theirs = [ns for name, ns in seen if is_launch(name)]
    job.run(PROGRAM + OURS, tools="gpu", timeout=120)
    rows = [row for row in job.report()["rows"] if row["path"][0] == "pores"]
    ours = [row for row in rows if row["kind"] == "gpu" and is_launch(row["path"][-1])]
    assert sum(row["calls"] for row in ours) == len(theirs)
    assert sum(row["device_ns"] for row in ours) == pytest.approx(sum(theirs), rel=0.1)
