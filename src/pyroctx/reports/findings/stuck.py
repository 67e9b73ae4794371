"""A call that has not ended, and should have."""

from __future__ import annotations

from pyroctx.reports import notes
from pyroctx.reports.findings.evidence import OpenCall
from pyroctx.reports.findings.run import Finding, Place, Run, seconds

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_LEAST_NS = 10**9
_TIMES_THE_LONGEST = 5


def _age(run: Run, place: Place, call: OpenCall) -> float:
    """How long the call has stood still, or 0 if it may just be a long one."""
    ended_inside = run.beneath(place, "total_ns") - place["total_ns"]
    if call.age_ns < _LEAST_NS or call.quiet_ns < call.age_ns / 2 or place.kind == "range":
        return 0
    if place["calls"]:
        overdue = call.age_ns - max(0, ended_inside) / place["open"]
        return call.age_ns if overdue > _TIMES_THE_LONGEST * place["max_ns"] else 0
    # With no call to compare it with, only a kill says that somebody gave up on it.
    was_given_up = call.state == "killed" and call.age_ns > run.span_ns / 2
    return call.age_ns if was_given_up and not ended_inside else 0


def _who(run: Run, calls: list[OpenCall]) -> str:
    if run.job_size > 1:
        return notes.rank_list(notes.spans(call.rank for call in calls))
    return "the process" if run.report._processes == 1 else notes.count(len(calls), "process")


def stuck(run: Run) -> Iterator[Finding]:
    """When one rank hangs, the others soon wait for it. It is the odd one out."""
    groups: dict[Place, list[OpenCall]] = {}
    for call in run.open_calls:
        if (place := run.at.get(call.node)) and _age(run, place, call):
            groups.setdefault(place, []).append(call)
    if not groups:
        return

    def age(place: Place) -> int:
        return min(call.age_ns for call in groups[place])

    place, *others = sorted(
        groups, key=lambda each: (each["_waiting"] > 0, len(groups[each]), -age(each), each.path)
    )
    calls, ranks = groups[place], {call.rank for call in groups[place]}
    killed = all(call.state == "killed" for call in calls)
    text = f"{_who(run, calls)} spent at least {seconds(age(place))} in one call of {place}"
    text += " before the kill" if killed else " so far"
    if place["calls"]:
        text += f" (none of the {place['calls']:,} that ended took over {seconds(place['max_ns'])})"
    else:
        text += " (no call of it ever ended)"
    waiting = [each for each in others if ranks.isdisjoint(call.rank for call in groups[each])]
    if waiting:
        verb = "waited" if waiting[-1]["_waiting"] else "stood"
        text += f", while {_who(run, groups[waiting[-1]])} {verb} in {waiting[-1]}"
    if place["_waiting"]:
        text += "; check that every rank makes the matching call, and that none has died."
    else:
        text += f"; look for a deadlock or an endless loop{run.lines.hint(place.path, age(place))}."
    # Of two ranks that stand in two places, either may be waiting for the other.
    is_odd = not waiting or waiting[-1]["_waiting"] or len(groups[waiting[-1]]) > len(calls)
    rank = calls[0].rank if len(ranks) == 1 and run.job_size > 1 and is_odd else None
    yield Finding(place.path, age(place), text, rank, [each.path for each in others])
