"""A shared library as a tool: one written for Kokkos, or against pyroctx.h.

It is opened only where it will run, in loading.c: it may need symbols of the program's.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pyroctx.connectors.kokkos import source as kokkos_source
from pyroctx.hooks import ConfigError, Native


class Library:
    """It declares no options, so each variable with its name becomes a setting."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def pyroctx_native(self, options: Mapping[str, Any]) -> Native:
        adapter = Path(__file__).with_name("libkokkos_tool.so")
        return Native(adapter, {**options, "pyroctx.library": self._path})


def load(path: Path) -> Library:
    if path.name == os.path.basename(kokkos_source.LIBRARY):
        raise ConfigError(f"{path} is what Kokkos loads. Put it in KOKKOS_TOOLS_LIBS instead.")
    if str(path) in map(os.path.realpath, kokkos_source.chosen_tools()):
        raise ConfigError(
            f"{path} is in KOKKOS_TOOLS_LIBS too, and would hear kernels twice. Remove it there."
        )
    return Library(path)
