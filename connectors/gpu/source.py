"""The source `gpu`: device work from CUPTI, or the device time of spans from pairs of events."""

from collections.abc import Mapping
from typing import Any

from pyroctx.connectors.gpu import cupti, event_pairs
from pyroctx.connectors.gpu.driver import drivers
from pyroctx.hooks import ConfigError, Native, Option


class GpuSource:
    """The kernels, copies and memsets of NVIDIA GPUs, or the device time of each region."""

    pyroctx_options = {
        "backend": Option(
            "auto",
            "what measures: CUPTI, or a pair of events around each region, as always on AMD",
            choices=["auto", "cupti", "events"],
        ),
        "allocations": Option(False, "send device allocations too; needs CUPTI"),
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
            return cupti.describe(driver, options["cupti"], options["allocations"])
        return event_pairs.describe(driver)
