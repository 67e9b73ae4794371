"""What we declare of CUPTI, CUDA and HIP, against the vendors' own headers and HIP's runtime."""

import json
import os
import re
from pathlib import Path

import pytest

from pyroctx.connectors import libraries
from pyroctx.connectors.gpu.driver import drivers, latency

# Ours, and the start of the name of CUPTI's or CUDA's, which ends in a version.
STRUCTS = {
    "callback_data": ["CUpti_CallbackData"],
    "kernel_record": ["CUpti_ActivityKernel"],
    "copy_record": ["CUpti_ActivityMemcpy", "CUpti_ActivityMemset"],
    "peer_copy_record": ["CUpti_ActivityMemcpyPtoP"],
    "launch_params": ["cuLaunchKernel_params", "cuLaunchKernel_ptsz_params"],
    "launch_config": ["CUlaunchConfig"],
    "launch_ex_params": ["cuLaunchKernelEx_params", "cuLaunchKernelEx_ptsz_params"],
    "alloc_params": [
        f"cuMemAlloc{each}_params" for each in ("_v2", "Managed", "Async", "FromPoolAsync")
    ],
    "alloc_pitch_params": ["cuMemAllocPitch_v2_params"],
    "map_params": ["cuMemMap_params", "cuMemUnmap_params"],
}
# After CU_DEVICE_ATTRIBUTE_ and after hipDeviceAttribute.
ATTRIBUTES = {
    "major": ("COMPUTE_CAPABILITY_MAJOR", "ComputeCapabilityMajor"),
    "minor": ("COMPUTE_CAPABILITY_MINOR", "ComputeCapabilityMinor"),
    "l2_bytes": ("L2_CACHE_SIZE", "L2CacheSize"),
    "registers_per_block": ("MAX_REGISTERS_PER_BLOCK", "MaxRegistersPerBlock"),
    "shared_bytes_per_block": ("MAX_SHARED_MEMORY_PER_BLOCK", "MaxSharedMemoryPerBlock"),
    "multiprocessors": ("MULTIPROCESSOR_COUNT", "MultiprocessorCount"),
    "threads_per_multiprocessor": ("MAX_THREADS_PER_MULTIPROCESSOR", "MaxThreadsPerMultiProcessor"),
    "threads_per_block": ("MAX_THREADS_PER_BLOCK", "MaxThreadsPerBlock"),
    "warp_size": ("WARP_SIZE", "WarpSize"),
    "clock_khz": ("CLOCK_RATE", "ClockRate"),
    **{
        f"{shape}_{axis}".lower(): (f"MAX_{shape}_DIM_{axis}".upper(), f"Max{shape}Dim{axis}")
        for shape in ("Block", "Grid")
        for axis in "XYZ"
    },
}
# Each function as we call it: p is a pointer, and 1 a number.
ARGUMENTS = {
    "init": "1",
    "version": "p",
    "count": "p",
    "name": "p11",
    "memory": "p1",
    "attribute": "p11",
    "properties": "p1",
    "retain_context": "p1",
    "context_state": "1pp",
    "current_context": "p",
    "set_context": "p",
    "context_device": "p",
    "event_create": "p1",
    "event_record": "pp",
    "event_query": "p",
    "event_elapsed": "ppp",
    "is_capturing": "pp",
    "capture_mode": "p",
    "load_module": "pp",
    "get_function": "ppp",
    "launch": "p1111111ppp",
    "wait": "p",
    "system_info": "1p",
}


@pytest.fixture
def check(job, root):
    """Compiles each condition as a static assertion, and the calls."""

    def check(headers, flags, conditions, calls):
        lines = [
            f"#include <{name}>" for name in (*headers, "gpu/driver/driver.h", "gpu/cupti/abi.h")
        ]
        lines += [f'_Static_assert((long){each}, "{each}");' for each in conditions]
        lines += ["void calls(void *p) {", *(f"{each};" for each in calls), "}"]
        errors = ["-Werror=implicit-function-declaration", "-Werror=int-conversion"]
        ours = [f"-I{root}/connectors", f"-I{root}/hooks/include"]
        source = job.write("check.c", "\n".join(lines))
        job.command("cc", "-fsyntax-only", *errors, *ours, *flags, source)

    return check


def calls_of(vendor):
    return [f"{name}({', '.join(ARGUMENTS[role])})" for role, name in vendor.functions.items()]


def attributes_of(vendor, prefix, column):
    numbers = vendor.attributes.items()
    return [f"{prefix}{ATTRIBUTES[key][column]} == {number}" for key, number in numbers]


def fields_of(abi, struct):
    """Arrays stand for fields that we skip."""
    body = re.search(rf"{{([^{{}}]*)}} {struct};", abi)[1]
    return re.findall(r"(\w+)[,;]", body)


def newest(header, name):
    versions = re.findall(rf"}} {name}(\d+);", header)
    return name + max(versions, key=int, default="")


@pytest.mark.parametrize(
    "folders", [["cuda_cupti", "cuda_runtime", "cuda_nvcc"], ["cu13"]], ids=["12", "13"]
)
def test_cupti_and_cuda(root, check, folders):
    includes = [next(libraries.in_packages(f"nvidia/{each}/include"), None) for each in folders]
    if not all(includes) or not (includes[-1] / "crt").exists():
        pytest.skip("needs NVIDIA's wheels of CUPTI, the runtime and the compiler's headers")
    abi = (root / "connectors/gpu/cupti/abi.h").read_text()
    header = (includes[0] / "cupti_activity.h").read_text()
    constants = re.findall(r"^    ([A-Z0-9_]+) = ", abi, re.MULTILINE)
    conditions = [f"CUPTI_{name} == {name}" for name in constants]
    assert set(re.findall(r"} (\w+);", abi)) == {*STRUCTS, "cupti_calls"}
    for ours, names in STRUCTS.items():
        for theirs in (newest(header, name) for name in names):
            for field in set(fields_of(abi, ours)) - (
                {"copyKind"} if "Memset" in theirs else set()
            ):
                conditions += [
                    f"offsetof({ours}, {field}) == offsetof({theirs}, {field})",
                    f"sizeof((({ours} *)0)->{field}) == sizeof((({theirs} *)0)->{field})",
                ]
    assert len(conditions) > 100
    copies = ["HTOD", "DTOH", "HTOA", "ATOH", "ATOA", "ATOD", "DTOA", "DTOD", "HTOH"]
    conditions += [f"CUPTI_ACTIVITY_MEMCPY_KIND_{name} == {n}" for n, name in enumerate(copies, 1)]
    conditions += [
        *attributes_of(drivers.CUDA, "CU_DEVICE_ATTRIBUTE_", 0),
        "CUDA_ERROR_ILLEGAL_ADDRESS == DRIVER_FIRST_FAULT",
        "CUDA_ERROR_LAUNCH_FAILED == DRIVER_LAST_FAULT",
        "CUDA_ERROR_NOT_READY == DRIVER_NOT_READY",
        "CU_STREAM_CAPTURE_MODE_RELAXED == DRIVER_CAPTURE_RELAXED",
        "offsetof(cuMemFree_v2_params, dptr) + offsetof(cuMemFreeAsync_params, dptr) == 0",
    ]
    calls = calls_of(drivers.CUDA)
    for name, parameters in re.findall(r"int \(\*(\w+)\)\((.*)\);", abi):
        arguments = (
            "p" if "*" in each else "1" for each in parameters.split(",") if each != "void"
        )
        calls.append(f"cupti{name}({', '.join(arguments)})")
    check(["cupti.h"], [f"-I{each}" for each in includes], conditions, calls)


def test_hip(check):
    include = Path(os.environ.get("ROCM_PATH", "/usr"), "include")
    if not (include / "hip/hip_runtime_api.h").exists():
        pytest.skip("needs HIP's headers: Debian's libamdhip64-dev, or ROCM_PATH")
    conditions = [
        *attributes_of(drivers.HIP, "hipDeviceAttribute", 1),
        "hipErrorNotReady == DRIVER_NOT_READY",
        "hipStreamCaptureModeRelaxed == DRIVER_CAPTURE_RELAXED",
        "hipStreamCaptureStatusNone + hipEventDefault + HSA_SYSTEM_INFO_VERSION_MAJOR == 0",
        "offsetof(hipDeviceProp_t, gcnArchName) >= 256",
        "sizeof(hipDeviceProp_t) <= 1 << 14",
    ]
    flags = ["-D__HIP_PLATFORM_AMD__", f"-I{include}"]
    if "hipEventDisableSystemFence" in (include / "hip/hip_runtime_api.h").read_text():
        conditions.append(f"hipEventDisableSystemFence == {drivers.HIP.timing_flags}")
    calls = [*calls_of(drivers.HIP), *(f"{name}()" for name in drivers.LAST_ERROR.values())]
    check(["hip/hip_runtime_api.h", "hsa/hsa.h"], flags, conditions, calls)


@pytest.fixture
def hip(job):
    """The path of the real runtime, on a machine that has no AMD GPU. It is not loaded here."""
    if os.path.exists("/dev/kfd"):
        pytest.skip("this machine has an AMD GPU")
    source = "from pyroctx.connectors.gpu.driver.drivers import *; print(find(HIP).path)"
    done = job.run(source, status=None)
    if done.returncode:
        pytest.skip("needs HIP's runtime: Debian's libamdhip64-5")
    return done.stdout.strip()


def test_devices_gives_the_real_runtimes_cause(job, hip):
    done = job.cli("devices", "--format", "json")
    [note] = [each for each in json.loads(done.stdout)["notes"] if each.startswith("HIP")]
    assert re.search(rf"in {re.escape(hip)}, hipInit gave hipError\w+ \(10[01]\)", note)
    assert note in done.stderr or json.loads(done.stdout)["devices"]  # said if there is no GPU


def test_regions_do_not_start_the_real_runtime(job, hip):
    source = """
        import ctypes, os, pyroctx, sys
        with pyroctx.region("a"):
            pass
        print("only now", file=sys.stderr, flush=True)
        ctypes.CDLL(os.environ["PYROCTX_GPU_DRIVER"]).hipInit(0)
    """
    done = job.run(source, tools="gpu", PYROCTX_GPU_DRIVER=hip, AMD_LOG_LEVEL=4)
    assert done.stderr.startswith("only now\n") and "hipInit" in done.stderr
    assert job.calls() == {"a": 1}


def test_the_real_hiprtc_compiles_the_empty_kernel(job, hip):
    source = f"""
        from pyroctx.connectors.gpu.driver import latency
        open("code", "wb").write(latency.compile_for_hip({hip!r}, "gfx90a"))
    """
    job.run(source)
    code = (job.folder / "code").read_bytes()
    assert latency.NAME in code and b"gfx90a" in code
