"""Compare two runs: the change in each path's time, calls, peak and more, largest first.

With --fail-above, the exit status is 1 for a regression, and 2 if the runs cannot be judged.
"""

import argparse
import contextlib
import re
from collections.abc import Iterable

from pyroctx.cli import unless_closed
from pyroctx.cli.report import add_row_choices, stdout, word
from pyroctx.support import numbers, terminal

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
    add("before", help="a run's folder, or an output folder for its newest run")
    add("after", help="the run to compare with it")
    add_row_choices(parser)
    add("--format", type=word, choices=["table", "json", "csv"], default="table")
    add(
        "--fail-above",
        metavar="PERCENT",
        type=_share,
        help="fail if a path's time or peak memory grew by more than this, as in 10%%",
    )
    add(
        "--ignore-below",
        metavar="TIME",
        type=_duration,
        default="1ms",
        help="a smaller growth in time does not fail (default: 1ms)",
    )


def run(arguments: argparse.Namespace) -> int:
    from pyroctx.reports import load, views
    from pyroctx.reports.merge import compare
    from pyroctx.reports.render import data, diff

    a = arguments
    views.check_top(a.top)
    pattern = views.pattern(a.filter) if a.filter else None
    view = views.View.of(a.flat, None, None, None, None, a.ranks)
    before, after = (
        load.merger_of(each, view, progress=True).finish() for each in (a.before, a.after)
    )
    found = compare.Comparison(before, after, pattern)
    shown = found.rows[: a.top]
    gated = a.fail_above is not None
    obstacles = found.obstacles() if gated else []
    worse = [*found.regressions(a.fail_above, a.ignore_below)] if gated and not obstacles else []

    with unless_closed():  # `| head` must not turn a failure into a success
        if a.format == "table":
            stdout().write(diff.render(found, shown))
        elif a.format == "csv":
            data.write_csv(shown, stdout("utf-8"))
        else:
            more = {"before": before.folder, "after": after.folder, "notes": found.notes()}
            data.write_rows(shown, more, stdout())
    for note in found.notes() if a.format != "table" else ():
        terminal.warn(note)
    for obstacle in obstacles:
        terminal.warn(f"cannot judge: {obstacle}")
    for row, measure in worse:
        terminal.warn(f"above {100 * a.fail_above:g}%: {diff.regression(row, measure)}")
    return 2 if obstacles else 1 if worse else 0
