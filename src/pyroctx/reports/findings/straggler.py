"""The rank that the others wait for."""

from __future__ import annotations

import re
from functools import cache

from pyroctx.reports import notes
from pyroctx.reports.findings.run import MOST, Finding, Place, Run, is_input, named, seconds

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

_SHARE, _NOISE_NS = 0.15, 10**9
# Where no tool tells waiting from work, only a name can.
_MEETS_OTHERS = (
    r"(?i)(?<![a-z])(wait|barrier|sync|all.?(reduce|gather)|exchange|halo|comm(?!it|on|and)|mpi)"
)


def _beyond_others(values: Sequence[float], at: int) -> float:
    """One rank's value, less the median of the others'. Of two middle ones, the higher counts."""
    others = sorted([*values[:at], *values[at + 1 :]])
    return values[at] - others[len(others) // 2]


def _below_others(values: Sequence[float], at: int) -> float:
    return _beyond_others([-each for each in values], at)


def _may_be_noise(work: Sequence[float], slow: int) -> bool:
    """Another job on its core can halve a rank's speed for a while."""
    excess = _beyond_others(work, slow)
    return excess < min(_NOISE_NS, 1.5 * (work[slow] - excess))


def _opening(run: Run, place: Place, work: Sequence[float], slow: int, excess: float) -> str:
    numbers = run.ranks.numbers
    alike = [n for n, ns in zip(numbers, work, strict=True) if ns > work[slow] - excess / 4]
    alike.remove(numbers[slow])
    also = f" (as {'do' if alike[1:] else 'does'} {notes.rank_list(notes.spans(alike))})"
    return (
        f"rank {numbers[slow]} spends {seconds(excess)} more than the others in"
        f" {place if place.path else 'all its regions together'}{also * bool(alike)}"
    )


def _advice(run: Run, place: Place, rank: int) -> str:
    if is_input(place):
        return f"check the storage, the shard and the loader's workers of rank {rank}"
    look = f"see its lines with `pyroctx report --ranks {rank}`"
    if not run.data("hotspots"):
        look = "add the tools hotspots and resources to see what slows that rank"
    return f"share that work out more evenly, or {look}"


def _by_waiting(run: Run) -> Finding | None:
    """The rank that waits least came last."""
    ranks, calls = run.ranks, run.ranks.calls()
    chains = {call: set(run.tree.chain(call)) for call in calls}

    @cache
    def wait(place: Place) -> list[float]:
        return ranks.wait({call for call in calls if place.node in chains[call]})

    @cache
    def work(place: Place) -> list[float]:
        return [a - b for a, b in zip(ranks.time(place.node), wait(place), strict=True)]

    slow = wait(run.root).index(min(wait(run.root)))
    if not run.matters(loss := _below_others(wait(run.root), slow), _SHARE):
        return None
    rank = ranks.numbers[slow]

    def waited(place: Place) -> float:
        return _below_others(wait(place), slow)

    # A first barrier may add much to the loss, as ranks import at different speeds.
    outermost = max(run.root.children, key=waited, default=run.root)
    call = run.narrowest(outermost if waited(outermost) >= loss / 2 else run.root, waited)
    place = run.narrowest(run.root, lambda place: _beyond_others(work(place), slow))
    # The region around the call says more, unless it is around the slow work too.
    around = call.parent if call.node in calls and call.parent else call
    waits = call if place.path[: len(around.path)] == around.path else around
    where = f" in {waits}" * bool(waits.path)
    if (excess := _beyond_others(work(place), slow)) >= loss / 2:
        if _may_be_noise(work(place), slow):
            return None
        text = f"{_opening(run, place, work(place), slow, excess)}, and they wait for it{where}"
        return Finding(
            place.path, loss, f"{text}; {_advice(run, place, rank)}.", rank, [waits.path]
        )
    if _below_others(ranks.time(run.root.node), slow) < loss / 2:
        return None  # its time is neither in a region nor outside
    if not call.path or call["max_ns"] > MOST * loss:  # one long wait: it may just start late
        return None
    if _may_be_noise([run.span_ns - each for each in wait(run.root)], slow):
        return None
    text = (
        f"the others wait {seconds(loss)} for rank {rank} in {call}, while it runs {named(())};"
        " mark that code, or add the tool hotspots to see it."
    )
    return Finding((), loss, text, rank, [call.path])


def _by_totals(run: Run) -> Finding | None:
    """Ranks that meet show the same total, so one's excess in a path is the others' in another."""
    time: Callable[[Place], list[float]] = cache(lambda place: run.ranks.time(place.node))

    def meets(place: Place) -> bool:
        says_so = any(re.search(_MEETS_OTHERS, name) for name in place.path[-2:])
        return says_so or "backward" in place.path  # where DDP adds up the gradients

    def lead(place: Place) -> float:
        times = time(place)
        if not run.matters(max(times) - min(times), _SHARE) or meets(place):
            return 0
        return _beyond_others(times, times.index(max(times)))

    leads = [each for each in run.losses(lead, _SHARE) if each[0].kind != "range"]
    if not leads:
        return None
    place, excess = max(leads, key=lambda each: (is_input(each[0]), each[1]))
    slow = time(place).index(max(time(place)))
    rank = run.ranks.numbers[slow]

    def lag(place: Place) -> float:
        return _below_others(time(place), slow)

    other = run.narrowest(max(run.places, key=lag), lag)
    while other.parent and meets(other.parent) and lag(other.parent) >= MOST * lag(other):
        other = other.parent
    if _may_be_noise(time(place), slow):
        return None
    text, advice = _opening(run, place, time(place), slow, excess), _advice(run, place, rank)
    is_made_up = lag(other) >= excess / 2
    lasted = [run.evidence.lasted_ns[each] for each in run.ranks.numbers]
    if is_made_up and (is_input(place) or meets(other)):
        text += f", and they wait for it in {other}; {advice}."
    elif excess >= max(time(place)):  # the others never come here, so it has a role of its own
        return None
    elif (
        _beyond_others(lasted, slow) >= excess / 2
        and _beyond_others(time(run.root), slow) >= excess / 2
    ):
        text += f", and they finish earlier; {advice}."
    elif is_made_up and run.rank_count > 2 and not run.tool("wait_ns"):  # of two, neither is odd
        text += f", and they spend {seconds(lag(other))} more in {other};"
        text += " add the tool mpi to tell who waits for whom."
    else:
        return None
    return Finding(place.path, excess, text, rank, [other.path] * is_made_up)


def straggler(run: Run) -> Iterator[Finding]:
    # The rank that all wait for may be among those that are left out.
    if len(run.ranks.numbers) < max(2, run.job_size):
        return
    if not (found := _by_waiting(run) or _by_totals(run)) or found.loss_ns > run.wall_ns:
        return
    # A rank that lacks a core has no more work than the others.
    place = run.find(found.path)
    if not place or place["runnable_ns"] < found.loss_ns * run.rank_count / 2:
        yield found
