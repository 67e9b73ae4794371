"""Sentences on what a report's figures leave out."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Mapping, Sequence
    from typing import Any

# In the order of `fault` in the bus.
_FAULTS = (
    "dropped {:,} extra pop(s) or stop(s), which had nothing open to end.",
    "closed {:,} unclosed region(s) or range(s), which the program left open.",
    "{:,} call(s) past the limit of 50,000 paths, of names or of depth are counted in one overflow"
    " row.",
    "ignored {:,} double or unknown free(s).",
    "lost {:,} event(s), because a queue or a table was full.",
    "dropped {:,} count(s) whose amount was NaN, infinite or beyond 1e100.",
)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith("s") else "s")


def spans(numbers: Iterable[int]) -> list[range]:
    """Each run of consecutive numbers."""
    found: list[range] = []
    for number in sorted(set(numbers)):
        start = found.pop().start if found and found[-1].stop == number else number
        found.append(range(start, number + 1))
    return found


def listing(items: Sequence[str], most: int = 8) -> str:
    return ", ".join([*items[:most], *["..."] * (len(items) > most)])


def rank_list(ranks: Sequence[range]) -> str:
    """As in "ranks 0-2, 7"."""
    items = [f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in ranks]
    return ("rank " if sum(map(len, ranks)) == 1 else "ranks ") + listing(items)


def fault_notes(counts: Sequence[int]) -> list[str]:
    return [text.format(count) for text, count in zip(_FAULTS, counts, strict=False) if count]


def skipped(path: str, cause: Exception) -> str:
    return f"skipped {os.path.basename(path)}: {cause}."


def unknown_notes(things: Collection[str]) -> list[str]:
    """One note for all that the files hold and this version does not know."""
    listed = "; ".join([*sorted(things)[:8], *["..."] * (len(things) > 8)])
    return [f"left out as unknown to this version of pyroctx: {listed}."] if things else []


def is_sampled(chosen: Mapping[str, Any]) -> bool:
    return "every" in chosen or "share" in chosen


def skip_note(tools: str, skip: str) -> str:
    calls = "call" if skip == "1" else f"{skip} calls"
    return (
        f"{tools} skipped the first {calls} of each path in each process, as a warm-up."
        " A path with no more calls than that has no figures."
    )


def filter_notes(tool: str, chosen: Mapping[str, Any]) -> list[str]:
    notes = [skip_note(tool, str(chosen["skip"]))] if chosen.get("skip") else []
    if is_sampled(chosen):
        part = (
            f"one call in {chosen['every']}"
            if "every" in chosen
            else f"a share of {chosen['share']}"
        )
        notes.append(f"{tool} was sampled ({part}): its figures cover only the sampled calls.")
    if "include" in chosen:
        notes.append(f"{tool} kept only the names that match {chosen['include']!r}.")
    if "exclude" in chosen:
        notes.append(f"{tool} left out the names that match {chosen['exclude']!r}.")
    return notes
