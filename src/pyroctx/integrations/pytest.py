"""`pytest --pyroctx` makes a region of each test. Without it, no test meets a hook of ours."""

from __future__ import annotations

import os

from pyroctx.hooks import _bus
from pyroctx.support import variables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator
    from typing import Any


def pytest_addoption(parser: Any) -> None:
    parser.getgroup("pyroctx").addoption(
        "--pyroctx",
        action="store_true",
        help="make a region of each test, for the tools in PYROCTX_TOOLS_LIBS (default: timer)",
    )


def pytest_configure(config: Any) -> None:
    if not config.getoption("pyroctx"):
        return
    import pluggy

    from pyroctx.runtime import startup

    if not variables.get(variables.TOOLS):
        os.environ[variables.TOOLS] = "timer"  # so that pytest-xdist's workers join the run
        startup.start_tools()

    class Regions:
        @pluggy.HookimplMarker("pytest")(wrapper=True)
        def pytest_runtest_protocol(self, item: Any) -> Generator[None, object, object]:
            with _bus.implicit_scope(item.nodeid):
                return (yield)

    config.pluginmanager.register(Regions(), "pyroctx-regions")
