"""What the report of one file says, as values of metrics."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from pyroctx.reports import units
from pyroctx.reports.figure import Figure, adds_up
from pyroctx.reports.model import OPEN_TIME, RANK_KEYS, Report, Row, key_of
from pyroctx.reports.read.histograms import Histogram, percentile_name

_COUNT = "count."  # starts the key of each count

# A level holds only while its process lives. A floor is a counter that may read too low for a time.
Rule = Literal["counter", "floor", "level", "min", "max", "histogram"]
_RULES_OF_ROLES: dict[str | None, Rule] = {
    "open": "level",
    OPEN_TIME: "level",
    "self_time": "floor",
}
# A path stays a tuple of names until it is shown.
Labels = tuple[tuple[str, str | tuple[str, ...]], ...]


class Metric(NamedTuple):
    tool: str
    stem: str
    unit: str | None
    rule: Rule
    help: str


class Reading(NamedTuple):
    metric: Metric
    labels: Labels
    value: float | None  # of a histogram, the sum of its values if that is known
    histogram: Histogram | None = None


def _rule(figure: Figure) -> Rule | None:
    """None for what a reader works out at the end, such as a mean: processes' cannot be merged."""
    if adds_up(figure) or figure.role == "calls":
        return _RULES_OF_ROLES.get(figure.role, "counter")
    return "min" if figure.merge == "min" else "max" if figure.merge == "max" else None


def _columns(tool: str, report: Report) -> Iterator[tuple[str, Metric, Labels]]:
    for key, figure in report.columns.items():
        if key in RANK_KEYS:  # no tool's, and a file has only one rank
            continue
        name = report._origins[key][1]
        labels: Labels = (("sampled", "true"),) * (key in report._sampled)
        if key.startswith(_COUNT) and name == key:
            metric = Metric(tool, "counts", None, "counter", "Amounts from pyroctx.count.")
            yield key, metric, (*labels, ("name", key.removeprefix(_COUNT)))
        elif rule := _rule(figure):
            help = f"The column {name!a} of {tool!a}" + ", children included" * figure.inclusive
            # The word "total" is kept for the ending of a counter.
            stem = "time" if name == "total_ns" else units.split(name, figure.unit)[0]
            yield key, Metric(tool, stem, figure.unit, rule, f"{help}."), labels


def _histograms(tool: str, report: Report, row: Row, labels: Labels) -> Iterator[Reading]:
    labels += (("sampled", "true"),) * bool(report._sampled)
    for key, histogram in row["_histograms"].items():
        name = key.removeprefix(f"{tool}.")
        medians = (report.columns.get(percentile_name(each, 50)) for each in (key, name))
        if median := next(filter(None, medians), None):
            unit = median.unit
            help = f"The column {name!a} of {tool!a}. Its sum is estimated, to within 2.2%."
            metric = Metric(tool, units.split(name, unit)[0], unit, "histogram", help)
            yield Reading(metric, labels, None, histogram)
        elif key == "time" and report._time:
            metric = Metric(tool, "duration", "ns", "histogram", "The time of each call.")
            yield Reading(metric, labels, row[report._time], histogram)


def _memory(tool: str, report: Report) -> Iterator[Reading]:
    """From the section `memory` of a report in JSON."""
    section = report._sections.get("memory")
    match section and section.data:
        case {"spaces": dict(spaces), "processes": [{"resident_bytes": int(resident)}]}:
            help = "Resident memory of the live processes, as last read."
            yield Reading(Metric(tool, "resident", "bytes", "level", help), (), resident)
            held = Metric(tool, "held", "bytes", "level", "Tracked memory of the live processes.")
            for space, totals in spaces.items():
                yield Reading(held, (("space", space),), totals["held_bytes"])


def of_report(tool: str, report: Report) -> Iterator[Reading]:
    """The heaviest paths come first."""
    yield from _memory(tool, report)
    columns, calls = list(_columns(tool, report)), key_of(report, "calls")
    for row in report:
        place: Labels = (("path", tuple(row["path"])), ("kind", row["kind"]))
        for key, metric, labels in columns:
            value = row[key]
            # A path with no finished call shows 0 as its shortest, which no call took.
            is_filler = metric.rule in ("min", "max") and calls and not row[calls]
            is_dull = metric.rule == "counter" and report.columns[key].hide_zeros
            if value or (value is not None and not is_filler and not is_dull):
                yield Reading(metric, place + labels, value)
        yield from _histograms(tool, report, row, place)
