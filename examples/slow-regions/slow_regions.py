"""`pip install examples/slow-regions`, then run any marked program with PYROCTX_TOOLS_LIBS=slow."""

from collections.abc import Mapping
from typing import Any

import pyroctx
from pyroctx.hooks import Column, Option, Row


class SlowRegions:
    """Count the calls of each region that take longer than a limit."""

    pyroctx_options = {"limit_ms": Option(10.0, "a call that takes longer is slow")}
    pyroctx_columns = {"slow_calls": Column("count"), "worst_ns": Column("ns", merge="max")}

    @pyroctx.hookimpl
    def initialize(self, options: Mapping[str, Any]) -> None:
        self.limit_ns = options["limit_ms"] * 1e6

    @pyroctx.hookimpl
    def end_region(self, elapsed_ns: int, row: Row) -> None:
        row.add("slow_calls", elapsed_ns > self.limit_ns)
        row.add("worst_ns", elapsed_ns)
