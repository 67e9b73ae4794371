"""Declares the tool `hotspots`. hotspots.c describes its parts, and reader.py reports."""

import os

from pyroctx.hooks import Native, Option

TYPE_CHECKING = False  # importing `typing` would slow the start of every sampled job
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

_RATES = 1, 10_000


def _rate(text: str) -> float:
    try:
        rate = float(text.strip().lower().removesuffix("hz").replace(",", ""))
    except ValueError:
        rate = 0
    if not _RATES[0] <= rate <= _RATES[1]:
        raise ValueError("give the samples a second, from {} to {:,}".format(*_RATES))
    return rate


class Hotspots:
    """The Python lines and native functions that took each path's time, by sampling."""

    pyroctx_options = {
        # Not a round number, so that samples do not fall in step with the program's own timers.
        "rate": Option(499, "samples a second, for each thread", parse=_rate),
        "native": Option(True, "also name native functions, through perf_event_open"),
    }

    def pyroctx_native(self, options: "Mapping[str, Any]") -> Native:
        settings = {"period_ns": round(1e9 / options["rate"]), "native": options["native"]}
        return Native(os.path.join(os.path.dirname(__file__), "libhotspots.so"), settings)
