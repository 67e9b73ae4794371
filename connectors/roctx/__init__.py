"""Finding AMD's rocTX.

There are two: the SDK's, for rocprofv3, and libroctx64, for the older rocprof. Calling the
wrong one is the usual cause of missing ranges, so one that is in the process already goes first.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pyroctx.connectors import libraries, markers
from pyroctx.hooks import Native, Option, Unavailable

_SYMBOLS = {
    "push": "roctxRangePushA",
    "pop": "roctxRangePop",
    "start": "roctxRangeStartA",
    "stop": "roctxRangeStop",
    "mark": "roctxMarkA",
}
_CONTROLS = {"pause": "roctxProfilerPause", "resume": "roctxProfilerResume"}
_SDK = [f"librocprofiler-sdk-roctx.so{version}" for version in (".1", ".0", "")]
_LEGACY = ["libroctx64.so.4", "libroctx64.so"]


def _candidates(names: Sequence[str]) -> Iterator[str | Path]:
    for name in names:
        yield from libraries.in_packages(f"_rocm_sdk_*/lib/{name}")
    if root := os.environ.get("ROCM_PATH"):
        yield from (Path(root, folder, name) for name in names for folder in ("lib", "lib64"))
    yield from names
    yield from (Path("/opt/rocm/lib", name) for name in names)
    for name in names:
        yield from libraries.in_packages(f"torch/lib/{name}")


def _find(options: Mapping[str, Any]) -> str:
    symbols = list(_SYMBOLS.values())
    if options["library"]:
        return libraries.given("PYROCTX_ROCTX_LIBRARY", options["library"], symbols)
    names = _LEGACY if options["legacy"] else _SDK + _LEGACY
    preloaded = libraries.preloaded(symbols)
    if preloaded and not (options["legacy"] and "rocprofiler-sdk" in Path(preloaded).name):
        return preloaded
    found = libraries.loaded(symbols, names) or libraries.first_with(symbols, _candidates(names))
    if not found:
        raise Unavailable(
            f"found no rocTX library ({', '.join(names)}). Looked among the loaded libraries, in"
            f" ROCm's Python wheels, ROCM_PATH ({os.environ.get('ROCM_PATH') or 'unset'}), the"
            " linker's search path, /opt/rocm/lib and PyTorch's lib folder. Set"
            " PYROCTX_ROCTX_LIBRARY to its path."
        )
    return found


def _selects_regions() -> bool:
    """Whether this is `rocprofv3 --selected-regions`. The variable is read as that reads it."""
    text = os.environ.get("ROCPROF_SELECTED_REGIONS", "").lower()
    return text.lstrip("0") != "" and text not in ("off", "false", "no", "n", "f")


class Roctx:
    """Regions, ranges and marks for AMD's profilers, through rocTX."""

    pyroctx_options = {
        "library": Option("", "the path of the rocTX library to call"),
        "legacy": Option(
            False, "take libroctx64, for the older rocprof, and not the SDK's library"
        ),
    }

    def pyroctx_native(self, options: Mapping[str, Any]) -> Native:
        selects = _selects_regions()
        # Under --collection-period the profiler stops by its own clock, and a pause could be fatal.
        keeps_time = os.environ.get("ROCPROF_COLLECTION_PERIOD") and not selects
        symbols = _SYMBOLS if keeps_time else _SYMBOLS | _CONTROLS
        return markers.connect(_find(options), symbols, starts_stopped=selects)
