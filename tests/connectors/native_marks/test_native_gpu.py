"""`--instrument nvtx` on a real NVIDIA GPU: a CUDA C++ program, NCCL and ATen."""

import importlib.util
import os
import shutil

import pytest

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not os.path.exists("/dev/nvidiactl"), reason="needs an NVIDIA GPU"),
]

PROGRAM = r"""
#include <cstdio>
#include <nvtx3/nvToolsExt.h>
__global__ void spin(long cycles) { for (long began = clock64(); clock64() - began < cycles;); }
int main() {
    cudaEvent_t begin, end;
    cudaEventCreate(&begin), cudaEventCreate(&end);
    nvtxRangePushA("warm up");
    spin<<<1, 1>>>(1);
    nvtxRangePop();
    nvtxRangePushA("solve");
    cudaEventRecord(begin);
    for (int i = 0; i < 5; i++) {
        nvtxRangePushA("sweep");
        spin<<<1, 1>>>(100000000);
        nvtxRangePop();
    }
    cudaEventRecord(end);
    nvtxRangePop();
    float ms;
    cudaEventSynchronize(end), cudaEventElapsedTime(&ms, begin, end);
    printf("%f\n", ms);
}
"""


@pytest.fixture
def run_torch(job):
    if not importlib.util.find_spec("torch"):
        pytest.skip("needs torch")

    def run(source, entries="nvtx"):
        script = job.write("job.py", source)
        job.cli("run", "--instrument", entries, "--tools", "timer,gpu", script, timeout=120)
        assert not [path for path, row in job.rows().items() if row.get("unclosed")]
        return job.calls()

    return run


def test_a_cuda_programs_ranges_get_its_kernels(job):
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    job.command("nvcc", job.write("program.cu", PROGRAM), "-o", "program", "-ldl")
    done = job.cli("run", "--instrument", "nvtx", "--tools", "timer,gpu", "--", "./program")
    rows = job.rows()
    assert rows["solve/sweep"]["calls"] == rows["solve/sweep/spin(long)"]["calls"] == 5
    assert rows["solve"]["device_ns"] == pytest.approx(float(done.stdout) * 1e6, rel=0.05)


def test_nccls_calls_are_regions(run_torch):
    calls = run_torch("""
        import torch, torch.distributed as dist
        dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
        x = torch.ones(1000, device="cuda")
        with torch.cuda.nvtx.range("first"):
            dist.all_reduce(x)
        with torch.cuda.nvtx.range("step"):
            for _ in range(7):
                dist.all_reduce(x)
        dist.destroy_process_group()
    """)
    assert calls["step/ncclAllReduce"] == 7
    assert [path for path in calls if path.startswith("first/ncclCommInitRank")]


def test_with_the_torch_instrumenter_ddps_calls_stand_in_backward(run_torch):
    source = """
        import torch, torch.distributed as dist
        dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8).cuda())
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for _ in range(7):
            model(torch.ones(8, device="cuda")).sum().backward()
            optimizer.step()
        dist.destroy_process_group()
    """
    calls = run_torch(source, "nvtx,torch")
    reduced = {path: count for path, count in calls.items() if path.endswith("ncclAllReduce")}
    assert sum(n for path, n in reduced.items() if path.startswith("step/backward/")) == 7, reduced


def test_atens_operators_are_a_row_each_and_record_function_arrives_once(run_torch):
    calls = run_torch("""
        import torch
        x = torch.ones(8, 8, device="cuda", requires_grad=True)
        with torch.autograd.profiler.emit_nvtx(record_shapes=True):
            for _ in range(50):
                with torch.profiler.record_function("step"):
                    torch.mm(x, x).sum().backward()
    """)
    assert calls["step"] == calls["step/aten::mm"] == 50
    assert not [path for path in calls if " = " in path.partition("(")[0] or "step/step" in path]
