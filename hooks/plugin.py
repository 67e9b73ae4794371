"""What a plugin declares and raises, and how it prints."""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from pathlib import Path
    from typing import Any


def echo(line: str) -> None:
    """Print one line on stderr. Escape codes in it do nothing, and nor does a closed stderr."""
    from pyroctx.support import terminal

    terminal.write(terminal.printable(line) + "\n")


class ConfigError(ValueError):
    """The choice of tools, or one of their options, is wrong. The job should not start."""


class Unavailable(Exception):
    """A tool cannot run on this machine. The job goes on without it, after one warning."""


class Option:
    """An entry of a tool's `pyroctx_options`, set by the variable PYROCTX_<TOOL>_<OPTION>.

    The text becomes a value of the default's type, one of `choices`, or what `parse` returns.
    `parse` raises ValueError to refuse it.
    """

    def __init__(
        self,
        default: "Any",
        help: str,
        *,
        choices: "Sequence[str]" = (),
        parse: "Callable[[str], Any] | None" = None,
    ) -> None:
        self.default = default
        self.help = help
        self.choices = choices
        self.parse = parse


class Column:
    """An entry of a tool's `pyroctx_columns`: a figure that its hooks add to each path's `row`.

    unit: "count", "ns" or "bytes".
    merge: how values combine, over calls, threads and ranks: "sum", "min", "max" or "histogram".
    inclusive: whether a path's value already covers its children's, as an elapsed time does.
    """

    def __init__(self, unit: str, merge: str = "sum", inclusive: bool = False) -> None:
        self.unit = unit
        self.merge = merge
        self.inclusive = inclusive


class Native:
    """What a tool's `pyroctx_native(options)` returns: a library with `pyroctx_tool_open` in it.

    The library reads `settings` through `pyroctx_setting`; True and False become "1" and "0".
    """

    def __init__(
        self, library: str | os.PathLike[str], settings: "Mapping[str, object] | None" = None
    ) -> None:
        self.library = os.path.abspath(library)
        self.settings = dict(settings or {})


class Run:
    """The run that this process belongs to."""

    def __init__(self, folder: str, rank: int) -> None:
        self._folder = folder
        self.rank = rank

    @property
    def folder(self) -> "Path":
        """The folder that all processes of the run share. Asking for it creates it."""
        from pathlib import Path

        os.makedirs(self._folder, exist_ok=True)
        return Path(self._folder)

    @property
    def pid(self) -> int:
        return os.getpid()
