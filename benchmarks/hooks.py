"""The cost of a begin/end pair, of a count, and of the import."""

import contextlib
import ctypes
import os
import sys
import time
from collections.abc import Callable

import pluggy
import prometheus_client
from harness import ROOT, Ratio, best, loop, output, show, under

import pyroctx
from pyroctx.hooks import Column, Row

PAIR = "push('x'); pop()"
COUNT = "count('tokens', 4096)"
OURS = {"push": pyroctx.range_push, "pop": pyroctx.range_pop, "region": pyroctx.region}
OURS["count"] = pyroctx.count


class NoOp:
    @pyroctx.hookimpl
    def begin_region(self, name: str) -> None:
        pass

    @pyroctx.hookimpl
    def end_region(self, name: str) -> None:
        pass


class NoOpEnd:
    @pyroctx.hookimpl
    def end_region(self, elapsed_ns: int) -> None:
        pass


class Adds:
    pyroctx_columns = {"worst_ns": Column("ns", merge="max")}

    @pyroctx.hookimpl
    def end_region(self, elapsed_ns: int, row: Row) -> None:
        row.add("worst_ns", elapsed_ns)


class Specs:
    """The least that pluggy would have to pass."""

    @pluggy.HookspecMarker("pyroctx")
    def begin_region(self, name: str, time_ns: int, thread_id: int) -> None: ...

    @pluggy.HookspecMarker("pyroctx")
    def end_region(self, name: str, time_ns: int, thread_id: int, elapsed_ns: int) -> None: ...


def through_pluggy(*plugins: object) -> Callable[[], float]:
    manager = pluggy.PluginManager("pyroctx")
    manager.add_hookspecs(Specs)
    for plugin in plugins:
        manager.register(plugin)
    pair = "begin({0}); end({0}, elapsed_ns=0)".format("name='x', time_ns=0, thread_id=0")
    return loop(pair, {"begin": manager.hook.begin_region, "end": manager.hook.end_region}, 2000)


def import_ms(module: str) -> Callable[[], float]:
    """With no .pth file run, since an editable install's imports much of what pluggy needs."""
    folders = [os.path.dirname(each.__path__[0]) for each in (pyroctx, pluggy)]
    code = (
        f"import os, sys, time; sys.path += {folders}; began = time.perf_counter();"
        f" import {module}; print(time.perf_counter() - began)"
    )
    return lambda: 1e3 * float(output([sys.executable, "-S", "-c", code]))


def measure() -> list[Ratio]:
    found = output([ROOT / "tests/get-roctx.sh", ROOT / "build/roctx"])
    roctx = ctypes.CDLL(found.strip())  # the connector takes the copy that is loaded
    pair = loop(PAIR, OURS)
    histogram = prometheus_client.Histogram("x_seconds", "A peer", registry=None)
    ns = best(
        {
            "with": loop("with region('x'): pass", OURS),
            "null": loop("with null: pass", {"null": contextlib.nullcontext()}),
            "off": loop(PAIR, OURS),
            "pluggy": through_pluggy(),
            "timer": under("timer", pair),
            "clock": loop("now(); now()", {"now": time.perf_counter_ns}),
            "prometheus": loop("with histogram.time(): pass", {"histogram": histogram}, 2000),
            "count off": loop(COUNT, OURS),
            "count": under("timer", pyroctx.region(loop(COUNT, OURS))),
            "roctx": under("roctx", pair),
            "ctypes": loop(
                "push(b'x'); pop()", {"push": roctx.roctxRangePushA, "pop": roctx.roctxRangePop}
            ),
            "plugin": under(NoOp, pair),
            "no-op end": under(NoOpEnd, pair),
            "row.add": under(Adds, pair),
            "pluggy plugin": through_pluggy(NoOp()),
        },
        rounds=40,
    )
    ms = best({name: import_ms(name) for name in ("pyroctx", "pluggy")})
    return [
        Ratio("`with region`, no tool / `nullcontext`", ns["with"], ns["null"], "ns", "<=", 1),
        Ratio("push/pop, no tool / pluggy, no plugin", ns["off"], ns["pluggy"], "ns", ">=", 50),
        Ratio(
            "push/pop, `timer` / two `perf_counter_ns`", ns["timer"], ns["clock"], "ns", "<=", 0.75
        ),
        Ratio(
            "the same / Prometheus's `Histogram.time()`",
            ns["timer"],
            ns["prometheus"],
            "ns",
            ">=",
            20,
        ),
        Ratio("`count`, no tool / push/pop", ns["count off"], ns["off"], "ns", "<=", 1),
        Ratio("`count`, `timer` / push/pop", ns["count"], ns["timer"], "ns", "<=", 1),
        Ratio("push/pop, `roctx` / ctypes", ns["roctx"], ns["ctypes"], "ns", ">=", 4),
        Ratio("push/pop, no-op plugin / pluggy", ns["plugin"], ns["pluggy plugin"], "ns", ">=", 10),
        Ratio(
            "a hook with `row.add` / a no-op hook", ns["row.add"], ns["no-op end"], "ns", "<=", 2
        ),
        Ratio("`import pyroctx` / `import pluggy`", ms["pyroctx"], ms["pluggy"], "ms", "<=", 0.1),
    ]


if __name__ == "__main__":
    show(measure())
