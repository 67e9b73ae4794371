"""One tool of a run: its reader, and its merged figures, which are kept apart from all others'."""

from __future__ import annotations

from pyroctx.reports import units
from pyroctx.reports.figure import Figure, changed
from pyroctx.reports.merge import checks
from pyroctx.reports.merge.sheet import Sheet
from pyroctx.reports.model import ToolId
from pyroctx.reports.read import readers
from pyroctx.reports.read.files import PYTHON_FORMAT, BadFile, File
from pyroctx.reports.read.reader import Part, Reader
from pyroctx.support.entry_points import EntryPoint
from pyroctx.support.errors import cause_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    _Result = TypeVar("_Result")


def _meaning(figure: Figure) -> str:
    return f"{figure.unit}, {figure.merge}" + ", inclusive" * figure.inclusive


class Tool:
    def __init__(self, format: str, name: str, point: EntryPoint | None) -> None:
        self.format, self.name = format, name
        self.id: ToolId = format, name
        self.sheet = Sheet()
        self.figures: dict[str, Figure] = {}  # of the sheet's columns
        self.filter: dict[str, Any] = {}
        self.sampled = self.has_file = False
        self.failure = ""  # the note, once its reader has raised
        self.conflicts: dict[str, str] = {}  # the note for each column that its files differ on
        self._combined: dict[tuple[str, Figure | None], Figure] = {}
        self.reader, self.order = Reader(), 0
        self.described: dict[str, Figure] = {}  # the reader's `columns`
        self.rules: list[tuple[str, Callable[..., Any]]] = []  # its reader's, with their kinds
        self._newest: int | None = None
        self.built_in = bool(point and point.built_in)
        if point:
            self.guarded(self._load, point)

    def _load(self, point: EntryPoint) -> None:
        reader = readers.load(point)
        self.order, self.described = int(reader.order), dict(reader.columns)
        self._newest = None if reader.version is None else int(reader.version)
        self.reader = reader

    @property
    def short_format(self) -> str:
        return self.format.removeprefix(PYTHON_FORMAT)

    def guarded(
        self, call: Callable[..., _Result], *arguments: object, may_refuse: bool = False
    ) -> _Result | None:
        """Runs the reader's code. If that raises, the tool loses its columns and is not run again.

        With `may_refuse`, BadFile passes, and costs only that file.
        """
        if self.failure:
            return None
        try:
            return call(*arguments)
        except (Exception, SystemExit) as error:
            if may_refuse and isinstance(error, BadFile):
                raise
            cause = cause_of(error)
            self.failure = (
                f"the reader of {self.name} failed, so its figures are left out: {cause}."
            )
            missed = error.args[0] if isinstance(error, KeyError) and error.args else None
            if isinstance(missed, str) and missed in self.conflicts:  # the files are at fault
                needed = f"The other figures of {self.name} need it, and are left out too."
                self.failure = f"{self.conflicts[missed]} {needed}"
            self.sheet, self.figures, self.described, self.conflicts = Sheet(), {}, {}, {}
            return None

    def notes(self) -> list[str]:
        return [self.failure] if self.failure else sorted(self.conflicts.values())

    def check_version(self, file: File) -> None:
        if self._newest is not None and file.version > self._newest:
            raise BadFile(
                f"{file.format} format version {file.version} is newer than {self._newest};"
                f" upgrade {'pyroctx' if self.built_in else 'its reader'}"
            )

    def figure(self, name: str, declared: Figure | None = None) -> Figure:
        """What the file declares of a column, with what the reader adds to that."""
        if (name, declared) not in self._combined:
            found = self.described.get(name) or declared or Figure()
            merge = (declared or found).merge
            self._combined[name, declared] = changed(
                found,
                unit=found.unit or (declared and declared.unit) or units.unit_of(name),
                merge=merge,
                role=None if merge == "histogram" else found.role,
                inclusive=found.inclusive or (declared or found).inclusive,
            )
        return self._combined[name, declared]

    def read(self, part: Part) -> dict[str, Figure]:
        """Shows the part to the reader, and returns what its columns then mean. Raises BadFile."""
        figures = self.guarded(self._read, part, may_refuse=True)
        self.has_file = True
        if figures is None:
            part.columns = {}
        return figures or {}

    def _read(self, part: Part) -> dict[str, Figure]:
        declared = {each.name: each.figure for each in part.file._declared}
        self.reader.add(part)
        figures = {name: self.figure(name, declared.get(name)) for name in part.columns}
        if not self.built_in and readers.implements(self.reader, "add"):
            part.columns = {
                name: checks.column(name, figure, part.columns[name], len(part._nodes))
                for name, figure in figures.items()
            }
        return figures

    def declare(self, figures: dict[str, Figure]) -> dict[str, str]:
        """Takes in what one file's columns mean. Returns the rules of those that can merge."""
        for name, figure in figures.items():
            if name in self.conflicts:
                continue
            known = self.figures.setdefault(name, figure)
            if known is not figure and _meaning(known) != _meaning(figure):
                one, other = sorted(map(_meaning, (known, figure)))
                self.conflicts[name] = (
                    f"the column {name} of {self.name} is left out, because its files declare it"
                    f" differently: ({one}) and ({other})."
                )
                del self.figures[name]
                self.sheet.remove(name)
        return {name: each.merge for name, each in figures.items() if name in self.figures}


class Tools:
    """The tools of a run, as its files name them."""

    def __init__(self) -> None:
        self._points = readers.installed()
        self._found: dict[ToolId, Tool] = {}

    def of(self, file: File) -> Tool:
        """Raises BadFile if the file is too new for its reader."""
        key = file.format, file.tool
        if not (tool := self._found.get(key)):
            tool = self._found[key] = Tool(*key, readers.find(self._points, file.format))
        tool.check_version(file)
        return tool

    def in_order(self) -> list[Tool]:
        """Those that had a sound file: ours first, and whatever the order of the files."""
        return sorted((tool for tool in self._found.values() if tool.has_file), key=precedence)


def precedence(tool: Tool) -> tuple[bool, int, bool, str, str]:
    return not tool.built_in, tool.order, tool.name != tool.short_format, tool.name, tool.format
