"""The source `torch` with no GPU: a stand-in for the GPU's allocator calls the real libc10."""

import importlib.util
from pathlib import Path

import pytest

if not (TORCH := importlib.util.find_spec("torch")):
    pytest.skip("could not import 'torch'", allow_module_level=True)
if any(Path(TORCH.origin).parent.glob("lib/libc10_*.so")):
    pytest.skip("this machine has a PyTorch with a real GPU allocator", allow_module_level=True)

C10_CUDA = """
    #include <stddef.h>
    #include <stdint.h>
    typedef struct { int8_t type, index; } device;
    void _ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE(
        void *, long, size_t, size_t, device);
    void _ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE(long, size_t, size_t, device);
    void allocate(int address, int bytes); /* the driver's */

    int _ZN3c104cuda12device_countEv(void) { return 2; }
    int grow(int address, int bytes) { allocate(address, bytes); return 0; }
    void report(int type, int index, int address, int change) {
        _ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE(
            (void *)(intptr_t)address, change, 1, 1, (device){type, index});
    }
    void fail(int bytes) {
        _ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE(bytes, 1, 1, (device){1, 0});
    }
"""
TORCH_CUDA = """
    void allocate(int address, int bytes), report(int type, int index, int address, int change);
    void *_ZN2at4cuda24getCurrentCUDABlasHandleEv(void) {
        allocate(90000, 64), report(1, 0, 9000, 32);
        return 0;
    }
    void multiply(void) { _ZN2at4cuda24getCurrentCUDABlasHandleEv(); }
"""
PROGRAM = """
    import os, threading, torch
    from ctypes import CDLL, RTLD_GLOBAL
    CDLL("libc10.so", RTLD_GLOBAL)
    driver = CDLL(os.environ["PYROCTX_GPU_DRIVER"], RTLD_GLOBAL)
    cache, blas = CDLL("./libc10_cuda.so", RTLD_GLOBAL), CDLL("./libtorch_cuda.so")
    driver.use_device(0)
    blocks = [{"size": 8, "state": "inactive"}, {"size": 500, "state": "active_allocated"}]
    torch.version.cuda = "13.0"
    torch.cuda.get_allocator_backend = lambda: "native"
    torch.cuda.is_initialized, is_initialized = lambda: True, torch.cuda.is_initialized
    torch.cuda.memory_snapshot = lambda: [{"device": 0, "address": 0, "blocks": blocks}]
    import pyroctx
    torch.cuda.is_initialized = is_initialized
    CUDA, HIP = 1, 6

    with pyroctx.region("rotary"):
        cache.grow(1000, 2_000_000)
        cache.report(CUDA, 0, 1000, 100)
        blas.multiply()
    with pyroctx.region("other library"):
        driver.allocate(80000, 7)
    with pyroctx.region("rocm"):
        cache.report(HIP, 1, 1000, 40)

    def on_device_thread():
        driver.name_thread(b"pt_autograd_0")
        cache.report(CUDA, 0, 1000, -100)
        cache.report(CUDA, 0, 2000, 300)
        cache.fail(5000)

    def hook(gradient):
        thread = threading.Thread(target=on_device_thread)
        thread.start(), thread.join()

    weight = torch.ones((), requires_grad=True)
    weight.register_hook(hook)
    with pyroctx.region("backward"):
        weight.backward()
    cache.report(CUDA, 0, 8, -500)
"""


def by_path(rows, *keys):
    return {"/".join(row["path"]): [row[key] for key in keys] for row in rows}


def test_devices_segments_and_the_backward_thread(job, root):
    standin = Path(__file__).parent.parent / "gpu/standin.c"
    driver = job.compile(standin, "cuda.so", "-O1", "-Wl,-Bsymbolic", f"-I{root}/connectors")
    job.compile(job.write("c10_cuda.c", C10_CUDA), "libc10_cuda.so")
    job.compile(job.write("torch_cuda.c", TORCH_CUDA), "libtorch_cuda.so")
    variables = {"PYROCTX_GPU_DRIVER": driver, "PYROCTX_GPU_CUPTI": driver}
    done = job.run(PROGRAM, tools="gpu,memory", PYROCTX_GPU_ALLOCATIONS=1, **variables)
    assert "PyTorch" not in done.stderr
    (process,) = job.report()["memory"]["processes"]
    first, second, drivers = (process["spaces"][name] for name in ("cuda:0", "cuda:1", "GPU 0"))

    assert (first["peak_bytes"], first["held_bytes"]) == (832, 332)
    assert {each["name"]: each["bytes"] for each in first["blocks_at_peak"]} == {
        "torch, from before the tool started": 500,
        "torch": 300,
        "cuBLAS workspace": 32,
    }
    assert by_path(first["rows"], "allocated_bytes", "peak_bytes") == {
        "(outside regions)": [532, 532],
        "rotary": [100, 100],
        "backward": [300, 200],
    }
    assert by_path(second["rows"], "allocated_bytes") == {"rocm": [40]}
    assert by_path(drivers["held_at_end"], "bytes") == {
        "(outside regions)": [64],
        "other library": [7],
    }
    (failure,) = process["out_of_memory"]
    assert (failure["space"], failure["path"]) == ("cuda:0", ["backward"])
    assert (failure["requested_bytes"], failure["held_bytes"]) == (5000, 832)
