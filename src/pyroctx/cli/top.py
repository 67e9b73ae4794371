"""Watch a running job: what each process has open, for how long, and which rank hangs.

The job must run under a tool that records open calls, such as timer. On a terminal, the view is
live until the job ends or Ctrl-C is pressed. Elsewhere it is printed once.
"""

from __future__ import annotations

import argparse
import contextlib
import sys
import time
from typing import TYPE_CHECKING

from pyroctx.cli._shared import add_folder, stdout
from pyroctx.support import numbers
from pyroctx.support.terminal import printable

if TYPE_CHECKING:
    from rich.text import Text

    from pyroctx.reports.merge.live import Watcher
    from pyroctx.reports.render.top import Line

_BETWEEN_FIRST_LOOKS = 0.5


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        seconds = numbers.parse(text.strip().lower().removesuffix("s"))
        if 0.1 <= seconds <= 3600:
            return seconds
    raise argparse.ArgumentTypeError(f"{text!r} is no number of seconds from 0.1 to 3600.")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_folder(parser)
    add(
        "--interval",
        metavar="SECONDS",
        type=_seconds,
        default=1,
        help="the time between updates (default: 1)",
    )
    add(
        "--once", action="store_true", help="print the whole view once and exit, even on a terminal"
    )


def _screen(lines: list[Line], height: int) -> Text:
    from rich.text import Text

    texts = [Text(printable(line.text), line.style) for line in lines[:height]]
    if len(lines) > height:
        texts[-1] = Text(f"and {len(lines) - height + 1:,} more lines: see --once", "dim")
    return Text("\n", no_wrap=True, overflow="ellipsis").join(texts)


def _watch(watcher: Watcher, interval: float) -> None:
    from rich.console import Console
    from rich.live import Live

    from pyroctx.reports.render import top

    console = Console(file=stdout())
    with contextlib.suppress(KeyboardInterrupt):
        with Live(console=console, screen=True, auto_refresh=False) as live:
            while not watcher.last.over:
                live.update(_screen(top.lines(watcher), console.height), refresh=True)
                time.sleep(interval)
                watcher.look()
    console.print(_screen(top.lines(watcher), max(2, console.height - 1)), no_wrap=True)


def run(arguments: argparse.Namespace) -> int:
    from pyroctx.reports import load
    from pyroctx.reports.merge import live
    from pyroctx.reports.render import top

    watcher = live.Watcher(load.find(arguments.folder))
    over = watcher.look().over
    if sys.stdout.isatty() and not arguments.once and not over:
        _watch(watcher, arguments.interval)
        return 0
    if not over:
        time.sleep(_BETWEEN_FIRST_LOOKS)
        watcher.look()
    stdout().writelines(printable(line.text) + "\n" for line in top.lines(watcher))
    return 0
