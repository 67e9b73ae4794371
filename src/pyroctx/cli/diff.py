"""Compare two runs: the change in each path's time, calls and peak memory, largest first.

With --fail-above, the exit status is 1 for a regression, and 2 if the runs cannot be judged.
"""

import argparse
import re

from pyroctx.cli import unless_closed
from pyroctx.cli.report import add_row_choices, stdout, word
from pyroctx.support import terminal

_NUMBER = r"\+?(\d+[.,]?\d*|[.,]\d+)\s*"
_UNITS = {"ns": 1, "us": 1e3, "μs": 1e3, "ms": 1e6, "s": 1e9}


def _share(text: str) -> float:
    found = re.fullmatch(_NUMBER + "(%?)", text.strip())
    if not found:
        raise argparse.ArgumentTypeError(f"{text!r} is no percentage. Write, say, 10%.")
    number = float(found[1].replace(",", "."))
    if 0 < number < 1 and not found[2]:
        raise argparse.ArgumentTypeError(
            f"{text!r} could mean {number:g}% or {100 * number:g}%. Write one of those."
        )
    return number / 100


def _duration(text: str) -> float:
    found = re.fullmatch(_NUMBER + r"(\w*)", text.strip().casefold())
    number = float(found[1].replace(",", ".")) if found else 0
    if not found or (number and found[2] not in _UNITS):
        raise argparse.ArgumentTypeError(f"{text!r} is no duration. Write, say, 500us, 5ms or 2s.")
    return number * _UNITS.get(found[2], 0)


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
    from pyroctx.reports import load as read
    from pyroctx.reports import views
    from pyroctx.reports.merge import compare
    from pyroctx.reports.render import data

    a = arguments
    views.check_top(a.top)
    pattern = views.pattern(a.filter) if a.filter else None
    view = views.View.of(a.flat, None, None, None, None, a.ranks)
    before, after = (read.load(each, view, progress=True).finish() for each in (a.before, a.after))
    found = compare.Comparison(before, after, pattern)
    shown = found.rows[: a.top]
    gated = a.fail_above is not None
    obstacles = found.obstacles() if gated else []
    worse = found.regressions(a.fail_above, a.ignore_below) if gated and not obstacles else []

    with unless_closed():  # `| head` must not turn a failure into a success
        if a.format == "table":
            stdout().write(found.render(shown))
        elif a.format == "csv":
            data.write_csv(shown, stdout("utf-8"))
        else:
            more = {"before": before.folder, "after": after.folder, "notes": found.notes()}
            data.write_rows(shown, more, stdout())
    for note in found.notes() if a.format != "table" else ():
        terminal.warn(note)
    for obstacle in obstacles:
        terminal.warn(f"cannot judge: {obstacle}")
    for regression in worse:
        terminal.warn(f"above {100 * a.fail_above:g}%: {regression}")
    return 2 if obstacles else 1 if worse else 0
