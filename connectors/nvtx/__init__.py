"""Finding NVIDIA's NVTX.

NVTX 3 is a header, which its wheel and toolkit also build into a library that can be opened. Any
copy will do: each loads the profiler that NVTX_INJECTION64_PATH names.
"""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pyroctx.connectors import libraries, markers
from pyroctx.hooks import Native, Option, Unavailable

_SYMBOLS = {
    "push": "nvtxRangePushA",
    "pop": "nvtxRangePop",
    "start": "nvtxRangeStartA",
    "stop": "nvtxRangeEnd",
    "mark": "nvtxMarkA",
}
_NAMES = ["libnvtx3interop.so.1", "libnvToolsExt.so.1"]


def _candidates() -> Iterator[str | Path]:
    for name in _NAMES:
        yield from libraries.in_packages(f"nvidia/*/lib/{name}")
    yield from _NAMES
    for folder in (Path(sys.prefix, "lib"), *libraries.cuda_toolkits("lib64", "lib")):
        yield from (folder / name for name in _NAMES)
    yield from libraries.in_packages("torch/lib/libnvToolsExt*.so*")


def _find(options: Mapping[str, Any]) -> str:
    symbols = list(_SYMBOLS.values())
    if options["library"]:
        return libraries.given("PYROCTX_NVTX_LIBRARY", options["library"], symbols)
    found = (
        libraries.preloaded(symbols)
        or libraries.loaded(symbols, _NAMES)
        or libraries.first_with(symbols, _candidates())
    )
    if not found:
        raise Unavailable(
            f"found no NVTX library ({', '.join(_NAMES)}). Looked among the loaded libraries, in"
            " NVIDIA's Python wheels, the linker's search path, this environment's lib folder,"
            " CUDA_HOME, CUDA_PATH, /usr/local/cuda and PyTorch's lib folder. Run"
            " `pip install nvidia-nvtx`, or set PYROCTX_NVTX_LIBRARY to its path."
        )
    return found


class Nvtx:
    """Regions, ranges and marks for NVIDIA's profilers, through NVTX."""

    pyroctx_options = {"library": Option("", "the path of the NVTX library to call")}

    def pyroctx_native(self, options: Mapping[str, Any]) -> Native:
        return markers.connect(_find(options), _SYMBOLS)
