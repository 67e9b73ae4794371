"""The classes that a plugin uses to declare options and columns, and to report errors."""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from pathlib import Path
    from typing import Any


def echo(line: str) -> None:
    """Print one line on stderr, with escape codes spelt out. A closed stderr raises no error."""
    from pyroctx.support import terminal

    terminal.write(terminal.printable(line) + "\n")


class ConfigError(ValueError):
    """A tool or an option is wrong. Raising it stops the job before it starts."""


class Unavailable(Exception):
    """A tool cannot run on this machine. The job goes on without it, after one warning."""


class Option:
    """An entry of a tool's `pyroctx_options`, set by the variable PYROCTX_<TOOL>_<OPTION>.

    The variable's text is converted to the type of `default`. With `choices`, it must be one of
    them. With `parse`, that function converts it, and raises ValueError if it is invalid.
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
    """An entry of a tool's `pyroctx_columns`: a report column that its hooks fill with `row.add`.

    unit: "count", "ns" or "bytes".
    merge: how values combine, over calls, threads and ranks: "sum", "min", "max" or "histogram".
    inclusive: whether a path's value already covers its children's, as an elapsed time does.
    """

    def __init__(self, unit: str, merge: str = "sum", inclusive: bool = False) -> None:
        self.unit = unit
        self.merge = merge
        self.inclusive = inclusive


class Native:
    """A library that defines `pyroctx_tool_open`. Return it from `pyroctx_native(options)`.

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
        """The folder that all processes of the run share. It is created on first use."""
        from pathlib import Path

        os.makedirs(self._folder, exist_ok=True)
        return Path(self._folder)

    @property
    def pid(self) -> int:
        return os.getpid()
