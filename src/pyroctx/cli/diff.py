"""Compare runs: the change in each path's time, calls, peak and more, largest first.

Give two folders, or several runs on each side with --before and --after.
With --fail-above, the exit status is 1 for a regression, and 2 if the runs cannot be judged.
"""

import argparse
import contextlib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from pyroctx.cli import unless_closed
from pyroctx.cli._shared import add_output, add_row_choices, chosen_format, writing
from pyroctx.hooks import ConfigError
from pyroctx.support import numbers, terminal

_FORMATS = ["table", "json", "csv", "markdown", "html"]
_UNITS = {"ns": 1, "us": 1e3, "μs": 1e3, "ms": 1e6, "s": 1e9}


def _amount(text: str, units: Iterable[str], advice: str) -> tuple[float, str]:
    """A number that is not negative, and the unit after it. Only 0 needs none."""
    digits, unit = re.split(r"(?=[^\d\s.,+]|$)", text.strip().casefold(), maxsplit=1)
    with contextlib.suppress(ValueError):
        number = numbers.parse(digits)
        if unit in units or not (number or unit):
            return number, unit
    raise argparse.ArgumentTypeError(f"{text!r} is no {advice}.")


def _share(text: str) -> float:
    number, unit = _amount(text, ("", "%"), "percentage. Write, say, 10%")
    if 0 < number < 1 and not unit:
        raise argparse.ArgumentTypeError(
            f"{text!r} could mean {number:g}% or {100 * number:g}%. Write one of those."
        )
    return number / 100


def _duration(text: str) -> float:
    number, unit = _amount(text, _UNITS, "duration. Write, say, 500us, 5ms or 2s")
    return number * _UNITS.get(unit, 0)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("before", nargs="?", help="a run's folder, or an output folder to use its newest run")
    add("after", nargs="?", help="the run to compare with it")
    for side in ("before", "after"):
        add(
            f"--{side}",
            dest=f"runs_{side}",
            metavar="RUN",
            nargs="+",
            action="extend",
            help=f"the runs {side} the change; an output folder stands for all the runs in it",
        )
    add_row_choices(parser)
    add_output(parser, _FORMATS)
    add(
        "--fail-above",
        metavar="PERCENT",
        type=_share,
        help="fail if a path's total time, time per call or peak memory grew by more than this,"
        " such as 10%%",
    )
    add(
        "--gate",
        metavar="COLUMNS",
        action="append",
        default=[],
        help="check these columns instead, such as time,p99. A rate fails if it falls",
    )
    add(
        "--gate-fall",
        metavar="COLUMNS",
        action="append",
        default=[],
        help="like --gate, but these columns fail if they fall",
    )
    add(
        "--ignore-below",
        metavar="TIME",
        type=_duration,
        default="1ms",
        help="never fail for a growth in time that is smaller than this (default: 1ms)",
    )


def _sides(a: argparse.Namespace) -> tuple[Sequence[str | Path], Sequence[str | Path]]:
    from pyroctx.reports.read import series

    if None not in (a.before, a.after) and not (a.runs_before or a.runs_after):
        return [a.before], [a.after]
    if a.runs_before and a.runs_after and a.before is None:
        return series.find(a.runs_before), series.find(a.runs_after)
    raise ConfigError(
        "diff needs two sides. Write `pyroctx diff BEFORE AFTER`,"
        " or `pyroctx diff --before RUN... --after RUN...`."
    )


def run(arguments: argparse.Namespace) -> int:
    from pyroctx.reports import views
    from pyroctx.reports.compare.comparison import Comparison
    from pyroctx.reports.compare.gate import FALL, RISE, Gate
    from pyroctx.reports.render import diff, markdown, table

    a = arguments
    format = chosen_format(a, _FORMATS)
    views.check_top(a.top)
    if (a.gate or a.gate_fall) and a.fail_above is None:
        raise ConfigError("--gate and --gate-fall need a limit. Add, say, --fail-above 10%.")
    pattern = views.pattern(a.filter) if a.filter else None
    found = Comparison(*_sides(a), views.View.of(a.flat, ranks=a.ranks, fold=a.fold), pattern)
    chosen = {each: FALL if each.is_rate else RISE for each in found.columns.named(a.gate)}
    chosen |= dict.fromkeys(found.columns.named(a.gate_fall), FALL)
    found.fill([*chosen])
    gate = None if a.fail_above is None else Gate(found, chosen, a.fail_above, a.ignore_below)

    page = Path(found.after.folders[-1], "diff.html")
    # `| head` must not turn a failure into a success.
    with unless_closed(), writing(a.output, format, page) as stream:
        if format == "table":
            stream.write(diff.render(found, gate, a.top, terminal.width(1, table.WIDTH)))
        elif format == "markdown":
            stream.write(markdown.render(found, gate, a.top))
        elif format == "html":
            from pyroctx.reports.render import diff_page

            diff_page.write(found, gate, a.top, stream)
        else:
            diff.write_data(found, gate, a.top, format, stream)
    for note in found.notes() if format != "table" else ():
        terminal.warn(note)
    if not gate:
        return 0
    for obstacle in gate.obstacles:
        terminal.warn(f"cannot judge: {obstacle}")
    for row, measure in gate.failures:
        what = diff.sentence(row, measure, gate)
        terminal.warn(f"above {diff.limit(gate)}: {diff.path(row)}: {what}")
    return gate.status
