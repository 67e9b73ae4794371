"""Declares the tool `memory`. memory.c records, and reader.py reports."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pyroctx.hooks import Native, Option


class Memory:
    """Bytes allocated and held by each path: NumPy arrays, PyTorch tensors and other memory."""

    pyroctx_sources = ("numpy", "torch")
    pyroctx_options: dict[str, Option] = {}

    def pyroctx_native(self, options: Mapping[str, Any]) -> Native:
        return Native(Path(__file__).with_name("libmemory.so"))
