"""A path's hotspots as the lines beneath its row in the table."""

from __future__ import annotations

import os
from collections import Counter

from pyroctx.plugins.hotspots import reader_names as names
from pyroctx.plugins.hotspots.reader_spots import Spot, waiting_in
from pyroctx.reports import Figure

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping
    from typing import TypeVar

    _Key = TypeVar("_Key")
    Times = Mapping[Spot, int]  # in nanoseconds

_MOST_LINES = 3  # of one function
duration = Figure("ns").text


def _top(times: Counter[_Key], most: int, least_ns: float) -> list[tuple[_Key, int]]:
    return [(key, ns) for key, ns in times.most_common(most) if ns >= least_ns]


def _native(spot: Spot) -> str:
    if not spot.native:
        return names.UNKNOWN
    name, file = spot.native
    if not file:
        return name
    if (offset := name.removeprefix(os.path.basename(file))) != name and offset[:1] in "+":
        library = names.short_library(file)
        return (
            f"(OpenMP, usually spinning) [{library}]" if library == "libgomp" else library + offset
        )
    return f"{names.short_native(name)} [{names.short_library(file)}]"


def _title(spot: Spot) -> tuple[str, str]:
    """What the spots that share a line of the table have in common: a text, and a file."""
    if not spot.python:
        return waiting_in(spot.native) if spot.waiting else _native(spot), ""
    function, file, _ = spot.python
    return f"{waiting_in(spot.native)}: {function}" if spot.waiting else function, file


def _where(file: str, times: Times, whole_ns: int) -> str:
    """The busiest lines of a function, and the user's line that called it, if one mostly did."""
    lines: Counter[int] = Counter()
    callers: Counter[str] = Counter()
    for spot, ns in times.items():
        lines[spot.python[2] if spot.python else 0] += ns
        if spot.caller:
            callers[f"{names.short_file(spot.caller[1])}:{spot.caller[2]}"] += ns
    top = _top(lines, _MOST_LINES, whole_ns / 20)
    if len(top) > 1:
        text = ", ".join(f"{line} ({ns / whole_ns:.0%})" for line, ns in top)
    else:
        text = str(lines.most_common(1)[0][0])
    called = "".join(f", from {each}" for each, _ in _top(callers, 1, lines.total() * 0.6))
    return f"  {names.short_file(file)}:{text}{called}" if file else ""


def _functions(times: Times, most: int, least: float) -> Iterator[str]:
    """These add up to 100%."""
    whole_ns = sum(times.values())
    groups: dict[tuple[str, str], dict[Spot, int]] = {}
    for spot, ns in times.items():
        groups.setdefault(_title(spot), {})[spot] = ns
    sums = Counter({title: sum(group.values()) for title, group in groups.items()})
    for (text, file), ns in _top(sums, most, least * whole_ns):
        yield f"{ns / whole_ns:4.0%}  {text}{_where(file, groups[text, file], whole_ns)}"


def _natives(times: Times, most: int, least: float) -> Iterator[str]:
    """The part of the Python lines' time that was spent in native functions."""
    whole_ns = sum(times.values())
    sums: Counter[str] = Counter()
    for spot, ns in times.items():
        if spot.python and spot.native and not spot.waiting:
            sums[_native(spot)] += ns
    for text, ns in _top(sums, most, least * whole_ns):
        yield f"{ns / whole_ns:4.0%}  native: {text}"


def _with_imports_whole(times: Times) -> Times:
    """An import runs thousands of lines, and it is the user's own that can be changed."""
    merged: Counter[Spot] = Counter()
    for spot, ns in times.items():
        if spot.importing:
            _, file, line = spot.caller or ("", "", 0)
            spot = Spot((("(import)", file, line), None, None, False, spot.other_thread, False))
        merged[spot] += ns
    return merged


def busy_ns(times: Times) -> tuple[int, int]:
    """The time of the path's own threads, and that for which other threads ran meanwhile."""
    own = sum(ns for spot, ns in times.items() if not spot.other_thread)
    return own, sum(ns for spot, ns in times.items() if spot.other_thread and not spot.waiting)


def lines(times: Times, brief: bool) -> Iterator[str]:
    most, least = (3, 0.05) if brief else (10, 0.01)
    times = _with_imports_whole(times)
    own = {spot: ns for spot, ns in times.items() if not spot.other_thread}
    # A pool's idle threads wait all the time, which would hide all else.
    other = {spot: ns for spot, ns in times.items() if spot.other_thread and not spot.waiting}
    own_ns, other_ns = busy_ns(times)
    for text in (*_functions(own, most, least), *_natives(own, most - brief, least)):
        yield f"| {text}"
    if other and other_ns >= least * own_ns:
        yield f"| other threads ran for {duration(other_ns)}:"
        for text in (*_functions(other, most - brief, least), *_natives(other, most // 2, least)):
            yield f"|   {text}"
