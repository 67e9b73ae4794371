"""Memory that grows steadily up to the end of the run."""

from __future__ import annotations

import bisect
import itertools

from pyroctx.reports import units
from pyroctx.reports.findings.run import MOST, Finding, Run, named, seconds
from pyroctx.reports.model import OUTSIDE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import Any

_LEAST_BYTES, _LEAST_SHARE = 20 * 10**6, 0.2  # the share is of the peak
_LEAST_CALLS, _LEAST_NS = 10, 50_000_000
_PARTS = 5
_TRACKED, _RESIDENT = 1, 2  # their places in a point of the timeline


def _steady_for(points: Sequence[Sequence[float]], line: int, nbytes: float) -> float:
    """For how many nanoseconds the last `nbytes` were being added. It is 0 if they came in a few
    jumps, or if the level then held, as after loading data or filling a cache.
    """
    levels = list(itertools.accumulate((point[line] for point in points), max))
    if not levels or nbytes < max(_LEAST_BYTES, _LEAST_SHARE * levels[-1]):
        return 0
    # The ends are left out, where a temporary or the program's last deed blurs the level.
    marks = (levels[-1] - nbytes * (1 - (part + 0.5) / _PARTS) for part in range(_PARTS))
    reached = [bisect.bisect_left(levels, mark) for mark in marks]
    slots = reached[-1] - reached[0]
    shortest = min(later - earlier for earlier, later in itertools.pairwise(reached))
    if shortest < max(1, slots / _PARTS / 4) or len(levels) - 1 - reached[-1] > slots / 2:
        return 0
    ns = (points[reached[-1]][0] - points[reached[0]][0]) * 1e9 * _PARTS / (_PARTS - 1)
    return ns if ns >= _LEAST_NS else 0


def _holders(run: Run, process: dict[str, Any]) -> Iterator[tuple[tuple[str, ...], int]]:
    """The narrowest paths that hold much at the peak, from many allocations. Loops come first."""
    held: dict[tuple[str, ...], int] = {}
    for holder in process["held_at_peak"]:
        for depth in range(len(holder["path"])):
            path = tuple(holder["path"][: depth + 1])
            held[path] = held.get(path, 0) + holder["bytes"]
    wider = {path[:-1] for path in held if held[path] >= MOST * held.get(path[:-1], 0)}
    paths = [path for path in held if held[path] >= _LEAST_BYTES and path not in wider]
    paths = [path for path in paths if run.figure(path, "allocations") >= _LEAST_CALLS]
    paths.sort(key=lambda path: (run.figure(path, "calls") < _LEAST_CALLS, -held[path]))
    return ((() if path == (OUTSIDE,) else path, held[path]) for path in paths)


def _tracked(run: Run, process: dict[str, Any]) -> Finding | None:
    for path, nbytes in _holders(run, process):
        if ns := _steady_for(process["timeline"], _TRACKED, nbytes):
            share = nbytes / max(nbytes, process["peak_bytes"])
            text = (
                f"{named(path)} holds {units.size(nbytes)} ({share:.0%}) of the peak, which grew"
                f" steadily for {seconds(ns)} and never levelled off; look for a list, a cache or"
                " an autograd graph that holds on to what it allocates."
            )
            return Finding(path, share * run.span_ns, text)
    return None


def _resident(run: Run, process: dict[str, Any]) -> Finding | None:
    """Python's objects, and other allocators' blocks. Imports grow too, so this needs a loop."""
    loops = [each for each in run.places if each["calls"] >= _LEAST_CALLS * run.rank_count]
    loops = [each for each in loops if run.lost(each, each["total_ns"]) >= run.span_ns / 2]
    began = run.evidence.began_ns.get(process["rank"], 0) / 1e9
    points = [point for point in process["timeline"] if point[0] > began]
    if not loops or not points:
        return None
    peak = max(point[_RESIDENT] for point in points)
    nbytes = peak - points[0][_RESIDENT]
    tracked = max(point[_TRACKED] for point in points) - points[0][_TRACKED]
    if tracked > nbytes / 2 or not (ns := _steady_for(points, _RESIDENT, nbytes)):
        return None
    # Not the region in which it grew: that may be any which found the allocator's room used up.
    text = (
        f"resident memory grew steadily by {units.size(nbytes)} in {seconds(ns)} while {loops[0]}"
        " ran, and never levelled off; it is in no array or tensor, so look for Python objects or"
        " a library's memory that pile up."
    )
    return Finding(loops[0].path, nbytes / peak * run.span_ns, text)


def leak(run: Run) -> Iterator[Finding]:
    """It costs no time, so it ranks by its share of the peak. One process stands for all."""
    processes = (run.data("memory") or {}).get("processes", ())
    found = {
        index: finding
        for index, process in enumerate(processes)
        if (finding := _tracked(run, process) or _resident(run, process))
    }
    if found:
        worst = max(found, key=lambda index: found[index].loss_ns)
        if run.job_size > 1:
            found[worst].rank = processes[worst]["rank"]
            found[worst].text = f"on rank {found[worst].rank}, {found[worst].text}"
        yield found[worst]
