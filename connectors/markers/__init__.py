"""What the rocTX and NVTX connectors share. The work is in markers.c."""

from collections.abc import Mapping
from pathlib import Path

from pyroctx.hooks import Native


def connect(library: str, symbols: Mapping[str, str], starts_stopped: bool = False) -> Native:
    """`symbols` names the library's push, pop, start, stop and mark; perhaps pause and resume.

    `starts_stopped` says that the profiler behind it records nothing before a resume.
    """
    settings = {"library": library, "starts_stopped": starts_stopped, **symbols}
    return Native(Path(__file__).with_name("libmarkers.so"), settings)
