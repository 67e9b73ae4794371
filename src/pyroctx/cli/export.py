"""Write a run for Perfetto, Chrome's trace viewer, speedscope or Hatchet.

perfetto and chrome need a run with the trace tool; speedscope and hatchet need trace or timer.
"""

import argparse
import contextlib
import importlib
import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, cast

from pyroctx.cli.report import add_folder, word
from pyroctx.hooks import ConfigError
from pyroctx.support import terminal

# The suffix of each format, and where its file goes next. A longer suffix stands before its tail.
_FORMATS = {
    "perfetto": (".pftrace", "Open it at https://ui.perfetto.dev"),
    "speedscope": (".speedscope.json", "Open it at https://www.speedscope.app"),
    "hatchet": (".hatchet.json", "Load it with hatchet.GraphFrame.from_literal(json.load(...))"),
    "chrome": (".json", "Open it at https://ui.perfetto.dev or chrome://tracing"),
}


def configure(parser: argparse.ArgumentParser) -> None:
    add_folder(parser)
    parser.add_argument(
        "-f",
        "--format",
        type=word,
        choices=list(_FORMATS),
        help="by default, what the output's suffix says, or else perfetto",
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        type=os.path.expanduser,
        help="- for stdout; *.gz is compressed; by default, named after the run and the format",
    )


def _format_of(output: str) -> str:
    name = output.lower().removesuffix(".gz")
    return next((key for key, (end, _) in _FORMATS.items() if name.endswith(end)), "perfetto")


@contextlib.contextmanager
def _whole_or_nothing(output: str) -> Iterator[BinaryIO]:
    """A failure leaves what was there before. A pipe or a device can only be written in place."""
    if output == "-":
        yield sys.stdout.buffer
        return
    if os.path.exists(output) and not os.path.isfile(output):
        with open(output, "wb") as stream:
            yield stream
        return
    target = Path(os.path.realpath(output))
    unfinished = target.with_name(f".pyroctx-export-{os.urandom(8).hex()}")
    handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with open(unfinished, "xb", buffering=1 << 18) as stream:
            yield stream
        unfinished.replace(target)
    finally:
        with contextlib.suppress(OSError):
            unfinished.unlink()
        signal.signal(signal.SIGTERM, handler)


@contextlib.contextmanager
def _writing(output: str) -> Iterator[BinaryIO]:
    import gzip

    try:
        with _whole_or_nothing(output) as stream:
            if output.lower().endswith(".gz"):
                with gzip.GzipFile("", "wb", 1, stream) as packed:
                    yield cast(BinaryIO, packed)
            else:
                yield stream
    except OSError as error:
        if isinstance(error, BrokenPipeError) or not error.errno:
            raise
        raise OSError(f"cannot write {output}: {error.strerror}. Choose another -o.") from None


def run(arguments: argparse.Namespace) -> int:
    from rich.console import Console
    from rich.progress import Progress

    from pyroctx.reports import load as read
    from pyroctx.reports import units
    from pyroctx.reports.export.timeline import Timeline
    from pyroctx.reports.read import files

    folder = read.find(arguments.folder)
    chosen = arguments.format or _format_of(arguments.output or "")
    suffix, advice = _FORMATS[chosen]
    output = arguments.output or folder.resolve().name + suffix
    if output.endswith(files.SUFFIX):
        raise ConfigError(f"-o {output}: only a run's own files end in {files.SUFFIX}.")
    on_screen = output == "-" and sys.stdout.isatty()
    if on_screen and chosen == "perfetto":
        raise ConfigError("-o -: a Perfetto trace is not text. Give a file, or redirect stdout.")

    progress = Progress(
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=on_screen or not sys.stderr.isatty(),
    )
    task = progress.add_task("Exporting", total=1)
    notes: list[str] = []
    try:
        with progress, _writing(output) as stream:
            timeline = Timeline(folder, lambda share: progress.advance(task, share))
            notes = timeline.notes
            importlib.import_module(f"pyroctx.reports.export.{chosen}").write(timeline, stream)
    finally:
        for note in dict.fromkeys(notes):
            terminal.warn(note)
    if output != "-" and os.path.isfile(output):
        terminal.warn(f"wrote {output} ({units.size(os.path.getsize(output))}). {advice}")
    return 0
