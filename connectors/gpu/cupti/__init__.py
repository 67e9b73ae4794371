"""Finding CUPTI, and checking that no other profiler holds it. parts.h describes the C.

PyTorch and JAX link against the CUPTI of their wheels by its soname, so they get whichever copy is
loaded first, and an older one would break their import. So theirs goes before a toolkit's.
"""

import ctypes
import math
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pyroctx.connectors import libraries
from pyroctx.connectors.gpu.driver.drivers import Driver
from pyroctx.connectors.torch import allocators
from pyroctx.hooks import Native, Unavailable

_SYMBOLS = ["cuptiSubscribe", "cuptiActivityRegisterTimestampCallback"]
_RELEASES = (13, 12)  # whose records abi.h describes
_MULTIPLE_SUBSCRIBERS = 39
_TAKEN = (
    "another profiler holds CUPTI, which takes one at a time: {}."
    " PYROCTX_GPU_BACKEND=events can run beside it."
)
_LIBRARY = Path(__file__).with_name("libgpu_cupti.so")


def _candidates(names: Sequence[str]) -> Iterator[str | Path]:
    for pattern in ("nvidia/*/lib/{}", "torch/lib/{}"):
        for name in names:
            yield from libraries.in_packages(pattern.format(name))
    yield from (Path(sys.prefix, "lib", name) for name in names)
    yield from names
    for folder in libraries.cuda_toolkits("extras/CUPTI/lib64", "lib64", "lib"):
        yield from (folder / name for name in names)


def _find(driver: Driver) -> str:
    release = driver.integer("version") // 1000
    names = [f"libcupti.so.{each}" for each in _RELEASES if each <= release]
    if not names:
        raise Unavailable(
            f"the driver is for CUDA {release}, and CUPTI needs {min(_RELEASES)} or later here."
            " PYROCTX_GPU_BACKEND=events times regions without it."
        )
    found = libraries.loaded(_SYMBOLS, names) or libraries.first_with(_SYMBOLS, _candidates(names))
    if not found:
        wheel = "nvidia-cuda-cupti" + ("-cu12" if release == 12 else "")
        raise Unavailable(
            f"found no {' or '.join(names)}. Looked among the loaded libraries, in NVIDIA's and"
            " PyTorch's Python wheels, this environment's lib folder, the linker's search path,"
            f" CUDA_HOME, CUDA_PATH and /usr/local/cuda. Run `pip install {wheel}`, or set"
            " PYROCTX_GPU_CUPTI to its path. PYROCTX_GPU_BACKEND=events times regions without it."
        )
    return found


def _check_free(driver: Driver, path: str) -> None:
    injected = os.environ.get("CUDA_INJECTION64_PATH", _LIBRARY.name)
    if Path(injected).name != _LIBRARY.name:
        raise Unavailable(_TAKEN.format(f"CUDA_INJECTION64_PATH is {injected!r}"))
    ours = ctypes.CDLL(str(_LIBRARY)).pyroctx_gpu_subscribed
    ours.restype = ctypes.c_bool
    # Subscribing is the only way to ask, and is not safe before a fork; nor is a started driver.
    if ours() or driver.function("current_context")(ctypes.byref(ctypes.c_void_p())):
        return
    library = ctypes.CDLL(path)
    subscriber, text = ctypes.c_void_p(), ctypes.c_char_p()
    # No callback is enabled, so any function will do.
    error = library.cuptiSubscribe(ctypes.byref(subscriber), ours, None)
    if error == _MULTIPLE_SUBSCRIBERS:
        raise Unavailable(_TAKEN.format("perhaps Nsight, torch.profiler, Proton or cuda-gdb"))
    if error:
        library.cuptiGetResultString(error, ctypes.byref(text))
        raise Unavailable(
            f"cuptiSubscribe of {path} gave {(text.value or b'error').decode()} ({error})."
            " `pyroctx devices` says whether the driver works."
        )
    library.cuptiUnsubscribe(subscriber)


def describe(driver: Driver, options: Mapping[str, Any]) -> Native:
    """`options` are the source's."""
    path = options["cupti"]
    path = libraries.given("PYROCTX_GPU_CUPTI", path, _SYMBOLS) if path else _find(driver)
    _check_free(driver, path)
    settings = {"own_path": _LIBRARY, "cupti": path, "allocations": options["allocations"]}
    # Whole numbers, since C reads a decimal point by the locale.
    settings["duty_billionths"] = math.ceil((options["duty"] or 0) * 1e9)
    settings["window_ns"] = math.ceil((options["window_ms"] or 0) * 1e6)
    settings["torch_source"] = allocators.LIBRARY
    return Native(_LIBRARY, settings | driver.settings())
