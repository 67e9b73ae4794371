"""`pip install examples/slow-regions`, then run any marked program with PYROCTX_TOOLS_LIBS=slow."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import pyroctx
from pyroctx.hooks import Option, echo


class SlowRegions:
    """Count the calls of each region that take longer than a limit."""

    pyroctx_options = {"limit_ms": Option(10.0, "a call that takes longer is slow")}

    @pyroctx.hookimpl
    def initialize(self, options: Mapping[str, Any]) -> None:
        self.limit_ms = options["limit_ms"]
        self.slow: Counter[str] = Counter()

    @pyroctx.hookimpl
    def end_region(self, name: str, elapsed_ns: int) -> None:
        if elapsed_ns > self.limit_ms * 1e6:
            self.slow[name] += 1

    @pyroctx.hookimpl
    def finalize(self) -> None:
        for name, calls in self.slow.most_common():
            echo(f"slow: {name!r} took over {self.limit_ms:g} ms {calls} time(s)")
