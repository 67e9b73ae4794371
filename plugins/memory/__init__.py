"""The memory tool's description. The work is in memory.c."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyroctx
from pyroctx.connectors import numpy as numpy_allocator
from pyroctx.hooks import Native, Option, Run


class Memory:
    """Bytes allocated and held by each path, in NumPy arrays and any other memory space."""

    pyroctx_options: dict[str, Option] = {}

    def pyroctx_native(self, options: Mapping[str, Any]) -> Native:
        return Native(Path(__file__).with_name("libmemory.so"))

    @pyroctx.hookimpl
    def initialize(self, run: Run) -> None:
        numpy_allocator.start(run)

    @pyroctx.hookimpl
    def finalize(self, run: Run) -> None:
        numpy_allocator.stop(run)
