"""The timer's description. The work is in timer.c."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pyroctx.hooks import Native, Option


class Timer:
    """Calls, total, self, min, max and spread of the wall time of each path."""

    pyroctx_options = {"cpu": Option(False, "also measure the thread's CPU time")}

    def pyroctx_native(self, options: Mapping[str, Any]) -> Native:
        return Native(Path(__file__).with_name("libtimer.so"), options)
