"""Declares the tool `resources`. meter.c measures, resources.c records, and reader.py reports."""

from __future__ import annotations

import os

import pyroctx
from pyroctx.hooks import Native, Option, Run, echo

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

_LIBRARY = os.path.join(os.path.dirname(__file__), "libresources.so")
_WARNED = "_PYROCTX_RESOURCES_WARNED"  # keeps child processes from warning again


def _parse_events(text: str) -> tuple[str, ...]:
    from pyroctx.plugins.resources import events

    return events.split(text)


class Resources:
    """Why each path was slow: CPU time, waits, page faults, bytes read and resident memory."""

    pyroctx_options = {
        "events": Option(
            None, "perf events to count too, such as cycles,cache-misses", parse=_parse_events
        )
    }

    def __init__(self) -> None:
        self._warnings: Mapping[str, str] = {}  # by event

    def pyroctx_native(self, options: Mapping[str, Any]) -> Native:
        if not options["events"]:
            return Native(_LIBRARY)
        from pyroctx.plugins.resources import events

        chosen = events.Choice(options["events"], _LIBRARY)
        self._warnings = chosen.warnings
        return Native(_LIBRARY, chosen.settings())

    @pyroctx.hookimpl
    def initialize(self, run: Run) -> None:
        warned = os.environ.get(_WARNED, "").split()
        if run.rank == 0 and (new := [name for name in self._warnings if name not in warned]):
            os.environ[_WARNED] = " ".join([*warned, *new])
            for name in new:
                echo(f"pyroctx: PYROCTX_RESOURCES_EVENTS: {self._warnings[name]}")
