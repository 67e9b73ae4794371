"""Declares the tool `timer`. timer.c records, and reader.py reports."""

import os

from pyroctx.hooks import Native, Option

TYPE_CHECKING = False  # importing `typing` would slow the start of every timed job
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any


class Timer:
    """Calls, total, self, spread and percentiles of the wall time of each path."""

    pyroctx_options = {"cpu": Option(False, "also measure the thread's CPU time")}
    pyroctx_companions = ("jax",)

    def pyroctx_native(self, options: "Mapping[str, Any]") -> Native:
        return Native(os.path.join(os.path.dirname(__file__), "libtimer.so"), options)
