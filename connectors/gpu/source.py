"""The source `gpu`: device work from CUPTI, or the device time of spans from pairs of events."""

import contextlib
from collections.abc import Mapping
from typing import Any

from pyroctx.connectors.gpu import cupti, event_pairs
from pyroctx.connectors.gpu.driver import drivers
from pyroctx.hooks import ConfigError, Native, Option, echo

_LONGEST_WINDOW_MS = 60_000


def _duty(text: str) -> float:
    with contextlib.suppress(ValueError):
        share = float(text.removesuffix("%").replace(",", ".")) / (100 if "%" in text else 1)
        if 0 < share <= 1:
            return share
    raise ValueError("use a share of the time, above 0 and up to 100%, such as 5% or 0.05")


def _window_ms(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < (ms := float(text.lower().removesuffix("ms"))) <= _LONGEST_WINDOW_MS:
            return ms
    raise ValueError(f"use a number of milliseconds, above 0 and up to {_LONGEST_WINDOW_MS}")


class GpuSource:
    """The kernels, copies and memsets of NVIDIA GPUs, or the device time of each region."""

    pyroctx_options = {
        "backend": Option(
            "auto",
            "what measures: CUPTI, or a pair of events around each region, as always on AMD",
            choices=["auto", "cupti", "events"],
        ),
        "allocations": Option(False, "send device allocations too; needs CUPTI"),
        "duty": Option(
            None,
            "measure this share of the time, such as 5%, and detach CUPTI otherwise",
            parse=_duty,
        ),
        "window_ms": Option(
            None, "the shortest window, and the shortest pause that detaches", parse=_window_ms
        ),
        "driver": Option("", "the path of the libcuda or libamdhip64 to call"),
        "cupti": Option("", "the path of the libcupti to call"),
    }

    def pyroctx_native(self, options: Mapping[str, Any]) -> Native:
        needs_cupti = options["backend"] == "cupti" or options["allocations"]
        if needs_cupti and options["backend"] == "events":
            raise ConfigError(
                "PYROCTX_GPU_ALLOCATIONS needs CUPTI, but PYROCTX_GPU_BACKEND is 'events'."
                " Unset one of them."
            )
        driver = drivers.choose(options["driver"], [drivers.CUDA] if needs_cupti else drivers.ALL)
        if driver.vendor is drivers.CUDA and options["backend"] != "events":
            return cupti.describe(driver, options)
        if options["duty"] not in (None, 1):
            echo(
                "pyroctx: gpu measures all the time, whatever PYROCTX_GPU_DUTY says: only CUPTI"
                " has windows. For fewer event pairs, set PYROCTX_GPU_EVERY."
            )
        return event_pairs.describe(driver)
