"""The base class of exporters, and loading one from the entry-point group `pyroctx.exporters`."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import BinaryIO

from pyroctx.hooks import ConfigError
from pyroctx.reports.export.recording import Recording
from pyroctx.support import entry_points, variables
from pyroctx.support.entry_points import EntryPoint
from pyroctx.support.errors import cause_of


class Exporter:
    """Writes a run in one format. Its entry point's name is the format's."""

    suffix = ""  # of its files, such as ".folded"; by default, a dot and the format's name
    hint = ""  # printed once the file is written, such as where to open it
    binary = False  # if True, the file is never printed on a terminal

    def write(self, recording: Recording, stream: BinaryIO) -> None:
        """Raise FileNotFoundError, with the reason, if the run lacks what the format needs."""
        raise NotImplementedError("it has no method `write`")


@contextlib.contextmanager
def blaming(name: str, writing: bool = True) -> Iterator[None]:
    """Turns a fault in an exporter's code into one line that names it."""
    try:
        yield
    except (Exception, SystemExit) as error:
        # The output's own errors name no file, and nor does "this run lacks what I need".
        if writing and isinstance(error, OSError) and not error.filename:
            raise
        raise ConfigError(f"the exporter {name} failed: {cause_of(error)}.") from error


def load(name: str, points: Mapping[str, EntryPoint] | None = None) -> Exporter:
    points = entry_points.installed("exporters") if points is None else points
    if name not in points:
        raise ConfigError(
            f"--format: no exporter named {name!r}.{variables.suggestion(name, points)}"
            f" Installed: {', '.join(points)}."
        )
    with blaming(name, writing=False):
        kind = points[name].load()
        if not (isinstance(kind, type) and issubclass(kind, Exporter)):
            raise TypeError(
                f"{points[name].value} is no subclass of pyroctx.reports.export.Exporter"
            )
        exporter = kind()
        exporter.suffix = str(exporter.suffix) or f".{name}"
    return exporter


def by_suffix(file: str) -> str | None:
    """The format with the longest suffix that the file's name ends in. Ours win a tie."""
    found, points = {}, entry_points.installed("exporters")
    for name, point in points.items():
        with contextlib.suppress(ConfigError):  # a broken one must not stop the others
            if file.endswith(suffix := load(name, points).suffix.lower()):
                found[name] = len(suffix), point.built_in
    return max(found, key=found.__getitem__, default=None)
