"""The gpu tool's description. gpu.c records, and a back end in connectors/ measures."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pyroctx.connectors.gpu import cupti
from pyroctx.connectors.gpu.driver import drivers
from pyroctx.hooks import ConfigError, Native, Option


class Gpu:
    """The device time of each region, and the kernels, copies and memsets that it launched."""

    pyroctx_options = {
        "backend": Option(
            "auto",
            "what measures: CUPTI, or a pair of events around each region, as always on AMD",
            choices=["auto", "cupti", "events"],
        ),
        "allocations": Option(False, "send device allocations to the other tools; needs CUPTI"),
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
            settings = cupti.backend(driver, options["cupti"], options["allocations"])
        else:
            settings = drivers.event_pairs(driver)
        return Native(Path(__file__).with_name("libgpu.so"), settings)
