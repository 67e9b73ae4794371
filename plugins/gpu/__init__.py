"""Declares the tool `gpu`. The source `gpu` measures, gpu.c records, and reader.py reports."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pyroctx.hooks import Native, Option


class Gpu:
    """The device time of each region, and the kernels, copies and memsets that it launched."""

    pyroctx_sources = ("gpu",)
    # The source reads the same variable. With nested sessions, both back ends may be sending.
    pyroctx_options = {
        "backend": Option(
            "auto", "whose figures to record: see the source", choices=["auto", "cupti", "events"]
        )
    }

    def pyroctx_native(self, options: Mapping[str, Any]) -> Native:
        return Native(Path(__file__).with_name("libgpu.so"), options)
