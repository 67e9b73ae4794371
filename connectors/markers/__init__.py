"""What the rocTX and NVTX connectors share. The work is in markers.c."""

from collections.abc import Mapping
from pathlib import Path

from pyroctx.hooks import Native


def connect(library: str, symbols: Mapping[str, str]) -> Native:
    """`symbols` names the library's push, pop, start, stop and mark; perhaps pause and resume."""
    return Native(Path(__file__).with_name("libmarkers.so"), {"library": library, **symbols})
