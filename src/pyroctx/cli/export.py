"""Write a run for Perfetto, Chrome's trace viewer, speedscope, Hatchet, Thicket or another program.

perfetto and chrome need a run with a timeline. The other formats also take a run with only totals.
"""

import argparse
import contextlib
import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, cast

from pyroctx.cli._shared import add_folder, check_output, stdout, word
from pyroctx.hooks import ConfigError
from pyroctx.support import terminal

_DEFAULT = "perfetto"


class _Terminated(BaseException):
    """SIGTERM came. A SystemExit would pass for a fault of the reader or exporter that it hit."""


def _terminate(number: int, frame: object) -> None:
    raise _Terminated


def configure(parser: argparse.ArgumentParser) -> None:
    add_folder(parser)
    parser.add_argument(
        "-f",
        "--format",
        type=word,
        metavar="NAME",
        help="perfetto, chrome, speedscope, hatchet, thicket, or an installed exporter's name;"
        f" by default, what the output's suffix says, or else {_DEFAULT}",
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        type=os.path.expanduser,
        help="the file to write, or - for stdout. A name that ends in .gz is compressed"
        " (default: the run's name with the format's suffix)",
    )


@contextlib.contextmanager
def _whole_or_nothing(output: str) -> Iterator[BinaryIO]:
    """A failure leaves what was there before. A pipe or a device can only be written in place."""
    if output == "-":
        yield stdout().buffer
        return
    if os.path.exists(output) and not os.path.isfile(output):
        with open(output, "wb") as stream:
            yield stream
        return
    target = Path(os.path.realpath(output))
    unfinished = target.with_name(f".pyroctx-export-{os.urandom(8).hex()}")
    handler = signal.signal(signal.SIGTERM, _terminate)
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

    from pyroctx.reports import load, units
    from pyroctx.reports.export import Recording, exporter

    chosen = arguments.format
    if not chosen and arguments.output not in (None, "-"):
        chosen = exporter.by_suffix(arguments.output.lower().removesuffix(".gz"))
    chosen = chosen or _DEFAULT
    writer = exporter.load(chosen)
    folder = load.find(arguments.folder)
    output = arguments.output or folder.resolve().name + writer.suffix
    check_output(output)
    on_screen = output == "-" and sys.stdout.isatty()
    if on_screen and writer.binary:
        raise ConfigError(
            f"-o -: the format {chosen} is not text. Give a file, or redirect stdout."
        )

    progress = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    # Rich's own `disable` still prints an empty line in older versions.
    shown = progress if sys.stderr.isatty() and not on_screen else contextlib.nullcontext()
    task = progress.add_task("Exporting", total=1)
    notes: list[str] = []
    try:
        with shown, _writing(output) as stream:
            recording = Recording(folder, lambda share: progress.advance(task, share))
            notes = recording.notes
            with exporter.blaming(chosen):
                writer.write(recording, stream)
    except _Terminated:
        return 128 + signal.SIGTERM
    finally:
        for note in dict.fromkeys(notes):
            terminal.warn(str(note))
    if output != "-" and os.path.isfile(output):
        size = units.size(os.path.getsize(output))
        terminal.warn(f"wrote {output} ({size}). {writer.hint}".rstrip())
    return 0
