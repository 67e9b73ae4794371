"""CUDA's driver and HIP's runtime: one interface, under two tables of names and numbers.

Nothing here starts a driver until `Driver.call("init")`, which only `pyroctx devices` does.
tests/connectors/gpu/test_headers.py checks the tables against the vendors' headers.
"""

import ctypes
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pyroctx.connectors import libraries
from pyroctx.hooks import ConfigError, Unavailable

DRIVER_VARIABLE = "PYROCTX_GPU_DRIVER"

# Role: CUDA's function, and HIP's. driver.h takes its own by these roles.
_FUNCTIONS = {
    "init": ("cuInit", "hipInit"),
    "version": ("cuDriverGetVersion", "hipDriverGetVersion"),
    "count": ("cuDeviceGetCount", "hipGetDeviceCount"),
    "name": ("cuDeviceGetName", "hipDeviceGetName"),
    "memory": ("cuDeviceTotalMem_v2", "hipDeviceTotalMem"),
    "attribute": ("cuDeviceGetAttribute", "hipDeviceGetAttribute"),
    "retain_context": ("cuDevicePrimaryCtxRetain", "hipDevicePrimaryCtxRetain"),
    "context_state": ("cuDevicePrimaryCtxGetState", "hipDevicePrimaryCtxGetState"),
    "current_context": ("cuCtxGetCurrent", "hipCtxGetCurrent"),
    "set_context": ("cuCtxSetCurrent", "hipCtxSetCurrent"),
    "context_device": ("cuCtxGetDevice", "hipGetDevice"),
    "event_create": ("cuEventCreate", "hipEventCreateWithFlags"),
    "event_record": ("cuEventRecord", "hipEventRecord"),
    "event_query": ("cuEventQuery", "hipEventQuery"),
    "event_elapsed": ("cuEventElapsedTime", "hipEventElapsedTime"),
    "is_capturing": ("cuStreamIsCapturing", "hipStreamIsCapturing"),
    "capture_mode": ("cuThreadExchangeStreamCaptureMode", "hipThreadExchangeStreamCaptureMode"),
    "load_module": ("cuModuleLoadData", "hipModuleLoadData"),
    "get_function": ("cuModuleGetFunction", "hipModuleGetFunction"),
    "launch": ("cuLaunchKernel", "hipModuleLaunchKernel"),
    "wait": ("cuStreamSynchronize", "hipStreamSynchronize"),
}
# Only HIP has these: CUDA's driver keeps no last error.
LAST_ERROR = {"peek_error": "hipPeekAtLastError", "take_error": "hipGetLastError"}
# CUdevice_attribute, and hipDeviceAttribute_t, whose numbers hold since HIP 5.
_ATTRIBUTES = {
    "major": (75, 23),
    "minor": (76, 61),
    "l2_bytes": (38, 19),
    "registers_per_block": (12, 71),
    "shared_bytes_per_block": (8, 74),
    "multiprocessors": (16, 63),
    "threads_per_multiprocessor": (39, 57),
    "threads_per_block": (1, 56),
    "warp_size": (10, 87),
    "clock_khz": (13, 5),
    "block_x": (2, 26),
    "block_y": (3, 27),
    "block_z": (4, 28),
    "grid_x": (5, 29),
    "grid_y": (6, 30),
    "grid_z": (7, 31),
}


@dataclass(frozen=True)
class Vendor:
    name: str
    sonames: Sequence[str]
    candidates: Callable[[Sequence[str]], Iterator[str | Path]]
    places: str  # the same, in words
    device_files: Sequence[str]  # the usual one first
    visible: str  # the variable that chooses among its devices
    functions: Mapping[str, str]
    attributes: Mapping[str, int]
    timing_flags: int = 0  # for an event that only takes the time


def _hip_candidates(names: Sequence[str]) -> Iterator[str | Path]:
    # A program gets the copy that is loaded first, so the one that it brings must be that one.
    yield from libraries.in_packages("torch/lib/libamdhip64.so*")
    yield from libraries.in_packages("_rocm_sdk_*/lib/libamdhip64.so*")
    yield from names
    for root in filter(None, (os.environ.get("ROCM_PATH"), "/opt/rocm")):
        yield from (Path(root, "lib", name) for name in names)


CUDA = Vendor(
    "CUDA",
    ["libcuda.so.1"],
    iter,
    "the linker's search path",
    ["/dev/nvidiactl", "/dev/nvgpu", "/dev/nvhost-gpu", "/dev/dxg"],
    "CUDA_VISIBLE_DEVICES",
    {role: names[0] for role, names in _FUNCTIONS.items()},
    {key: numbers[0] for key, numbers in _ATTRIBUTES.items()},
)
HIP = Vendor(
    "HIP",
    [f"libamdhip64.so{version}" for version in (".7", ".6", ".5", "")],
    _hip_candidates,
    "PyTorch's and ROCm's Python wheels, the linker's search path, ROCM_PATH and /opt/rocm",
    ["/dev/kfd", "/dev/dxg"],
    "ROCR_VISIBLE_DEVICES",
    {role: names[1] for role, names in _FUNCTIONS.items()}
    | {"properties": "hipGetDeviceProperties", "system_info": "hsa_system_get_info"},
    {key: numbers[1] for key, numbers in _ATTRIBUTES.items()},
    timing_flags=0x20000000,  # hipEventDisableSystemFence: else each record flushes the caches
)
ALL = (CUDA, HIP)


class DriverError(Exception):
    """A call failed. The message names it, and the driver's error."""


class Driver:
    def __init__(self, vendor: Vendor, path: str) -> None:
        self.vendor = vendor
        self.path = path
        self.library = ctypes.CDLL(path)

    def function(self, role: str) -> Callable[..., int]:
        return self.library[self.vendor.functions[role]]

    def call(self, role: str, *arguments: object) -> None:
        self.check(role, self.function(role)(*arguments))

    def check(self, role: str, error: int) -> None:
        if error:
            raise DriverError(f"{self.vendor.functions[role]} gave {self._name_of(error)}")

    def integer(self, role: str, *arguments: int) -> int:
        """What a function writes to its first argument, an int."""
        value = ctypes.c_int()
        self.call(role, ctypes.byref(value), *arguments)
        return value.value

    def handle(self, role: str, *arguments: object) -> ctypes.c_void_p:
        """The same for a pointer or a size."""
        value = ctypes.c_void_p()
        self.call(role, ctypes.byref(value), *arguments)
        return value

    def timing_event(self) -> ctypes.c_void_p:
        try:
            return self.handle("event_create", self.vendor.timing_flags)
        except DriverError:  # HIP 5.2 does not know the flag
            return self.handle("event_create", 0)

    def _name_of(self, error: int) -> str:
        name = ctypes.c_char_p()
        if self.vendor is HIP:
            self.library.hipGetErrorName.restype = ctypes.c_char_p
            name.value = self.library.hipGetErrorName(error)
        else:
            self.library.cuGetErrorName(error, ctypes.byref(name))
        return f"{(name.value or b'error').decode()} ({error})"

    def settings(self) -> dict[str, object]:
        """For driver.h."""
        errors = {role: name for role, name in LAST_ERROR.items() if hasattr(self.library, name)}
        flags = self.vendor.timing_flags
        return {"driver": self.path, "timing_flags": flags, **self.vendor.functions, **errors}


def given(path: str, vendors: Sequence[Vendor] = ALL) -> Driver:
    """The library that the user named, so any fault in it is an error."""
    errors = []
    for vendor in vendors:
        try:
            libraries.given(DRIVER_VARIABLE, path, [vendor.functions["init"]])
        except ConfigError as error:
            errors.append(error)
        else:
            symbols = list(vendor.functions.values())
            return Driver(vendor, libraries.given(DRIVER_VARIABLE, path, symbols))
    raise errors[0]


def find(vendor: Vendor) -> Driver:
    symbols = list(vendor.functions.values())
    path = libraries.loaded(symbols, vendor.sonames) or libraries.first_with(
        symbols, vendor.candidates(vendor.sonames)
    )
    if not path:
        raise Unavailable(f"found no {' or '.join(vendor.sonames)} in {vendor.places}")
    return Driver(vendor, path)


def choose(path: str, vendors: Sequence[Vendor]) -> Driver:
    """The driver of this machine's GPU, not started: a started one does not survive a fork."""
    if path:
        return given(path, vendors)
    causes = []
    for vendor in vendors:
        try:
            if not any(map(os.path.exists, vendor.device_files)):
                raise Unavailable(f"there is no {vendor.device_files[0]}, so no GPU or no driver")
            if (chosen := os.environ.get(vendor.visible)) in ("", "-1", "NoDevFiles"):
                raise Unavailable(f"{vendor.visible}={chosen!r} hides every device")
            return find(vendor)
        except Unavailable as cause:
            causes.append(f"{vendor.name}: {cause}.")
    raise Unavailable(" ".join(causes))
