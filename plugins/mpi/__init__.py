"""Declares the tool `mpi`. The source `mpi` sends calls, mpi.c records, and reader.py reports."""

import os
from collections.abc import Mapping
from typing import Any

from pyroctx.hooks import Native


class Mpi:
    """The time that each path waits in MPI or torch.distributed, and the bytes that it sends."""

    pyroctx_sources = ("mpi",)
    pyroctx_options: dict[str, Any] = {}

    def pyroctx_native(self, options: Mapping[str, Any]) -> Native:
        return Native(os.path.join(os.path.dirname(__file__), "libmpi.so"))
