"""What marks cost where they are left in: a decorator, and a push and pop with no tool."""

import sys
import time
from collections.abc import Iterator

import nvtx
from harness import Ratio, best, loop, show, under

import pyroctx

ITEMS = 100
PAIR = "push('x'); pop()"


def add(a: int, b: int) -> int:
    return a + b


def items() -> Iterator[int]:
    for item in range(ITEMS):  # noqa: UP028  with `yield from`, less of its own code would run
        yield item


def measure() -> list[Ratio]:
    call, consume = "f(1, 2)", "for _ in f(): pass"
    ns = best(
        {
            "plain": loop(call, {"f": add}),
            "marked": loop(call, {"f": pyroctx.region(add)}),
            "plain items": loop(consume, {"f": items}, 200),
            "marked items": loop(consume, {"f": pyroctx.region(items)}, 200),
            "timer": under("timer", loop(call, {"f": pyroctx.region(add)})),
            "clock": loop("now(); now()", {"now": time.perf_counter_ns}),
            "off": loop(PAIR, {"push": pyroctx.range_push, "pop": pyroctx.range_pop}),
            "nvtx": loop(PAIR, {"push": nvtx.push_range, "pop": nvtx.pop_range}),
        },
        rounds=60,
    )
    marked_item, plain_item = (ns[f"{each} items"] / ITEMS for each in ("marked", "plain"))
    added = ns["timer"] - ns["plain"]
    why = "Nearly all of the time is what Python takes to call any function in C."
    rows = [
        Ratio("a decorated call, no tool / plain", ns["marked"], ns["plain"], "ns", "<=", 1.05),
        Ratio("a decorated generator's item, the same", marked_item, plain_item, "ns", "<=", 1.05),
        Ratio("added to that call, `timer` / two clock calls", added, ns["clock"], "ns", "<=", 1),
        Ratio("push/pop, no tool / `nvtx`", ns["off"], ns["nvtx"], "ns", ">=", 8, why),
    ]
    for each in rows:
        each.what = f"{sys.version_info.major}.{sys.version_info.minor}: {each.what}"
    return rows


if __name__ == "__main__":
    show(measure())
