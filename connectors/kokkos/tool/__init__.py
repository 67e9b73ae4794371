"""A shared library as a tool: one written for Kokkos, or against pyroctx.h.

It is opened only where it will run, in loading.c: it may need symbols of the program's.
"""

import mmap
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pyroctx.connectors.kokkos import source as kokkos_source
from pyroctx.hooks import ConfigError, Native

# Upstream's tools that only pass calls on to the next library in KOKKOS_TOOLS_LIBS, and so could
# reach none of the listed ones. Each is known by a variable that it reads.
_SAMPLER = "sampler", "PYROCTX_EVERY=100 or PYROCTX_SHARE=0.01"
_GO_BETWEENS = {
    b"KOKKOS_TOOLS_SAMPLER_": _SAMPLER,
    b"KOKKOS_SAMPLER_": _SAMPLER,
    b"KOKKOSP_KERNEL_FILTER": ("kernel filter", "PYROCTX_INCLUDE or PYROCTX_EXCLUDE to a pattern"),
}


class Library:
    """It declares no options, so each variable with its name becomes a setting."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def pyroctx_native(self, options: Mapping[str, Any]) -> Native:
        adapter = Path(__file__).with_name("libkokkos_tool.so")
        return Native(adapter, {**options, "pyroctx.library": self._path})


def _refuse_go_between(path: Path) -> None:
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            found = [about for text, about in _GO_BETWEENS.items() if data.find(text) >= 0]
    except (OSError, ValueError):  # loading it will say what is wrong
        return
    if found:
        what, options = found[0]
        raise ConfigError(
            f"{path} is Kokkos's {what}, which acts only on the next library in KOKKOS_TOOLS_LIBS."
            f" Remove it, and set {options} instead."
        )


def load(path: Path) -> Library:
    if path.name == os.path.basename(kokkos_source.LIBRARY):
        raise ConfigError(f"{path} is what Kokkos loads. Put it in KOKKOS_TOOLS_LIBS instead.")
    if str(path) in map(os.path.realpath, kokkos_source.chosen_tools()):
        raise ConfigError(
            f"{path} is in KOKKOS_TOOLS_LIBS too, and would get kernels twice. Remove it there."
        )
    _refuse_go_between(path)
    return Library(path)
