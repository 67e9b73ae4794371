"""How much of the change in a path's figure may be chance."""

import math
from typing import NamedTuple

from pyroctx.reports.compare import noise
from pyroctx.reports.compare.calls import BUCKET
from pyroctx.reports.compare.measures import Measure
from pyroctx.reports.compare.side import Side


class Chance(NamedTuple):
    """One way to look at a change. It is real if any way finds it beyond chance."""

    spread: float
    outliers: float = 0  # the part of the change that a few slow calls made, which does not count


def _is_in_the_tail(low: Side, high: Side, node: int) -> bool:
    """Whether the time grew with neither more calls nor a slower fastest call to explain it.

    That is also what a busy machine does, and more often than a normal distribution would have it.
    """

    def growth(attribute: str) -> float:
        before = low.typical(node, attribute)
        return high.typical(node, attribute) / before - 1 if before else math.inf

    return max(growth("count"), growth("fastest")) < growth("total") / 2


def _spread(low: Side, high: Side, node: int, attribute: str, within_runs: float) -> float:
    """A few runs can agree by luck, so it is never less than their calls' scatter implies."""
    lower, higher = (
        [value for calls in side.calls(node) if (value := getattr(calls, attribute)) is not None]
        for side in (low, high)
    )
    between = noise.between_runs(lower, higher, disturbance=1)
    runs = min(len(low.runs), len(high.runs))
    spread = max(between, within_runs / math.sqrt(runs))
    return 2 * spread if runs > 1 and _is_in_the_tail(low, high, node) else spread


def _freedom(low: Side, high: Side, node: int) -> float:
    sides = low, high
    return sum(side.typical(node, "count") - side.typical(node, "outliers") - 1 for side in sides)


def _of_total(low: Side, high: Side, node: int) -> list[Chance]:
    """With all calls, and without the outliers, whose own spread would hide any trend."""

    def both(attribute: str) -> float:
        return low.typical(node, attribute) + high.typical(node, attribute)

    def growth(attribute: str) -> float:
        return max(0, high.typical(node, attribute) - low.typical(node, attribute))

    stall = growth("stall") if len(high.runs) == 1 else 0
    found = [Chance(_spread(low, high, node, "total", noise.of_variance(both("variance"))), stall)]
    if both("excess"):
        usual = _spread(low, high, node, "usual_total", noise.of_variance(both("usual_variance")))
        found.append(Chance(usual, max(stall, growth("excess"))))
    return found


def _of_call(low: Side, high: Side, node: int) -> float:
    variance = sum(
        side.typical(node, "usual_variance") / max(1, side.typical(node, "count")) ** 2
        for side in (low, high)
    )
    within_runs = noise.of_variance(variance, _freedom(low, high, node))
    return _spread(low, high, node, "usual_call", within_runs)


def _of_percentile(low: Side, high: Side, node: int, measure: Measure, percent: int) -> float:
    reaches = []
    for side, way in ((low, 1), (high, -1)):
        parts, value = side.histograms(node, measure), side.value(node, measure) or 0
        processes = sum(run.processes for run in side.runs)
        reaches.append(noise.percentile_reach(parts, percent, value, processes, way))
    # The slightest change can move a percentile into the next bucket.
    return max(math.hypot(*reaches), BUCKET * (low.value(node, measure) or 0))


def _of_rate(low: Side, high: Side, node: int, rate: float, between: float) -> list[Chance]:
    """A rate is as uncertain as its time. The side with the lower rate is the slower one."""
    time = low.typical(node, "total")
    if not time or min(len(low.runs), len(high.runs)) > 1:
        return [Chance(between)]
    found = []
    for spread, outliers in _of_total(high, low, node):
        if (rest := time - outliers) > 0:
            without = rate * time / rest
            found.append(Chance(max(between, without * spread / rest), without - rate))
    return found or [Chance(between)]


def of(low: Side, high: Side, node: int, measure: Measure) -> list[Chance]:
    """`low` is the side with the lower figure."""
    if measure.role == "time":
        return _of_total(low, high, node)
    if measure.role == "call":
        return [Chance(_of_call(low, high, node))]
    values = low.values(node, measure), high.values(node, measure)
    spread = noise.between_runs(*values, measure.disturbance)
    if measure.is_rate:
        return _of_rate(low, high, node, low.value(node, measure) or 0, spread)
    if source := measure.histogram(low.runs[0]):
        spread = max(spread, _of_percentile(low, high, node, measure, source[1]))
    return [Chance(spread)]
