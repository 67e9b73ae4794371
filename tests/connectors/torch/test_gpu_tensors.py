"""The source `torch` on a real NVIDIA GPU, against PyTorch's own statistics."""

import importlib.util
import json
import os
import re

import pytest

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(
        not os.path.exists("/dev/nvidiactl") or not importlib.util.find_spec("torch"),
        reason="needs an NVIDIA GPU and PyTorch",
    ),
]

TRAIN = """
import json, torch, pyroctx
from pyroctx import region

with region("load"):
    layer = torch.nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 4, enable_nested_tensor=False).cuda()
    batch = torch.randn(16, 256, 256, device="cuda")
optimizer = torch.optim.AdamW(model.parameters())

def step():
    with region("forward"):
        out = model(batch)
        gradient = torch.ones_like(out)
    with region("backward"):
        out.backward(gradient)
    with region("optimizer"):
        optimizer.step(), optimizer.zero_grad()

def tell(*more):
    print(json.dumps([torch.cuda.max_memory_allocated(), torch.cuda.memory_allocated(), *more]))
"""


def device_of(job):
    (process,) = job.report()["memory"]["processes"]
    return process["spaces"]["cuda:0"]


def by_path(rows, key):
    return {"/".join(row["path"]): row[key] for row in rows}


@pytest.mark.parametrize("allocator", ["backend:native", "expandable_segments:True"])
def test_the_peak_is_pytorchs_and_no_segment_counts(job, allocator):
    source = f"""{TRAIN}
with region("rotary"):
    angles = batch[0] @ batch[1]
step(), step()
with region("other library"):
    from ctypes import CDLL, byref, c_size_t, c_void_p
    CDLL("libcuda.so.1").cuMemAlloc_v2(byref(c_void_p()), c_size_t(7 << 20))
tell()
"""
    variables = {"PYROCTX_GPU_ALLOCATIONS": 1, "PYTORCH_CUDA_ALLOC_CONF": allocator}
    peak, held = json.loads(job.run(source, tools="gpu,memory", **variables).stdout)
    device = device_of(job)
    assert (device["peak_bytes"], device["held_bytes"]) == (peak, held)
    assert job.rows()["rotary"]["allocated_bytes"] == 256 * 256 * 4
    driver = job.report()["memory"]["processes"][0]["spaces"]["GPU 0"]
    blocks = {each["name"]: each["bytes"] for each in driver["blocks_at_peak"]}
    blocks.pop("cuBLAS workspace", None)
    assert blocks == {"cuMemAlloc": 7 << 20}


def test_the_backward_thread_works_for_its_callers_region(job):
    source = f"""{TRAIN}
step()
out = model(batch)
gradient = torch.ones_like(out)
at_entry = torch.cuda.memory_allocated()
torch.cuda.reset_peak_memory_stats()
torch.cuda.reset_accumulated_memory_stats()
with region("measured"):
    out.backward(gradient)
tell(at_entry, torch.cuda.memory_stats()["allocated_bytes.all.allocated"])
"""
    peak, _, at_entry, allocated = json.loads(job.run(source, tools="memory").stdout)
    (row,) = (row for row in device_of(job)["rows"] if row["path"] == ["measured"])
    assert (row["peak_bytes"], row["allocated_bytes"]) == (peak - at_entry, allocated)


def test_a_session_counts_what_was_on_the_device_before_it(job):
    source = f"""{TRAIN}
step()
with pyroctx.session("memory"):
    step()
torch.cuda.reset_peak_memory_stats()
with pyroctx.session("memory"):
    del optimizer
    optimizer = torch.optim.SGD(model.parameters())
    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        doubled = batch * 2
    graph.replay()
tell()
"""
    peak, held = json.loads(job.run(source, PYROCTX_OUTPUT_DIR=job.output).stdout)
    device = device_of(job)
    assert (device["peak_bytes"], device["held_bytes"]) == (peak, held)
    names = [each["name"] for each in device["blocks_at_peak"]]
    assert names[:2] == ["torch", "torch, from before the tool started"]


def test_the_modules_that_held_the_device_when_it_ran_out(job):
    source = """
        import torch
        from torch import nn

        class Hog(nn.Module):
            def forward(self, x):
                self.cache = torch.empty(600 << 20, dtype=torch.uint8, device="cuda")
                return x

        class Model(nn.Module):
            def __init__(self):
                super().__init__()
                self.hog, self.layers = Hog(), nn.Sequential(*(nn.Tanh() for _ in range(40)))

            def forward(self, x):
                return self.layers(self.hog(x))

        torch.cuda.set_per_process_memory_fraction(1.5e9 / torch.cuda.mem_get_info()[1])
        try:
            Model()(torch.ones(10 << 20, device="cuda", requires_grad=True))
        finally:
            print(torch.cuda.max_memory_allocated())
    """
    script = job.write("train.py", source)
    done = job.cli("run", "--tools", "memory", "--instrument", "torch", script, status=1)
    assert "CUDA out of memory" in done.stderr
    (failure,) = job.report()["memory"]["processes"][0]["out_of_memory"]
    assert (failure["space"], failure["requested_bytes"]) == ("cuda:0", 40 << 20)
    assert failure["held_bytes"] == int(done.stdout)
    assert failure["held_by"][0] == {"path": ["Model", "hog"], "bytes": 600 << 20}
    assert re.search(
        r"cuda:0 ran out of memory after .*: Model/layers/layers\.\d+ asked", done.stderr
    )
    assert re.search(r"Model/layers/layers\.\* \(\d+ paths\)", done.stderr)


@pytest.mark.parametrize(
    "variables",
    [{"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}, {"PYTORCH_NO_CUDA_MEMORY_CACHING": 1}],
)
def test_an_allocator_that_does_not_report_leaves_its_tensors_to_the_driver(job, variables):
    source = """
        import pyroctx, torch
        torch.cuda.init()
        with pyroctx.region("make"):
            torch.empty(200 << 20, dtype=torch.uint8, device="cuda")
    """
    done = job.run(source, tools="gpu,memory", PYROCTX_GPU_ALLOCATIONS=1, **variables)
    assert done.stderr.count("pyroctx cannot track tensors on a GPU") == 1
    assert job.rows()["make"]["allocated_bytes"] == pytest.approx(200 << 20, rel=0.01)
