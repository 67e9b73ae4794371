"""Runs the rules, and keeps one finding for each cause."""

from __future__ import annotations

from functools import partial

from pyroctx.reports.findings import added, rules
from pyroctx.reports.findings.run import Finding, Run
from pyroctx.reports.merge.tool import Tool
from pyroctx.support.errors import cause_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from typing import Any

    from pyroctx.reports.read.reader import Rule

_MOST = 5
# Pairs that never see the same time. The rules for input and tails leave the first call out.
_APART = {("hot_line", "blocked"), ("warm_up", "input_bound"), ("warm_up", "tail")}


def _within(path: Sequence[str], outer: Sequence[str]) -> bool:
    """What is outside all regions has nothing within it."""
    return path[: len(outer) or 1] == outer


def _restates(kind: str, later: Finding, first_kind: str, earlier: Finding) -> bool:
    """Whether it sees the same loss, on the same branch of the tree."""
    if earlier.loss_ns < later.loss_ns / 2 or kind == "leak" or (first_kind, kind) in _APART:
        return False
    # Only spinning for another rank makes a lack of cores the effect of something else.
    paths = earlier.effects if kind == "oversubscribed" else [earlier.path, *earlier.effects]
    if any(_within(later.path, path) for path in paths):
        return True
    # A line is its region's own time, and so is no part of a loss further in.
    return kind != "hot_line" and any(_within(path, later.path) for path in paths)


def _guarded(run: Run, name: str, rule: Callable[[], Iterable[Finding]]) -> list[Finding]:
    """A rule that raises costs only itself."""
    try:
        return list(rule())
    except (Exception, SystemExit) as error:
        run.report.notes.append(
            f"the rule {name} failed, so it gave no finding: {cause_of(error)}."
        )
        return []


def _of_reader(run: Run, tool: Tool, rule: Rule) -> Iterable[Finding]:
    return map(added.checked, rule(added.rows(run, tool), run.report.wall_ns) or ())


def findings(run: Run) -> list[dict[str, Any]]:
    """As JSON has them."""
    kept: list[tuple[str, Finding]] = []
    for rule in rules.RULES:
        kind, earlier = rule.__name__, [each for each in kept if not each[1].only_alone]
        for found in _guarded(run, kind, partial(rule, run)):
            if not any(_restates(kind, found, *each) for each in earlier):
                kept.append((kind, found))
    for tool in run.sheets:
        for kind, theirs in tool.rules if not tool.failure else ():
            work = partial(_of_reader, run, tool, theirs)
            kept += ((kind, found) for found in _guarded(run, f"{kind} of {tool.name}", work))
    kept = [each for each in kept if not each[1].only_alone] or kept
    kept.sort(key=lambda each: -each[1].loss_ns)
    return [
        {"kind": kind, "path": list(found.path)}
        | ({} if found.rank is None else {"rank": found.rank})
        | {"text": found.text}
        for kind, found in kept[:_MOST]
    ]
