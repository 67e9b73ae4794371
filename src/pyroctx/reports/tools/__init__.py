"""What readers know of one tool's files beyond their declared columns: a module for each format."""

import importlib
import pkgutil
from dataclasses import dataclass

from pyroctx.reports.merge.sheet import Sheet
from pyroctx.reports.model import KEYS, Report
from pyroctx.reports.read.files import RecordFile
from pyroctx.reports.read.tree import Tree


@dataclass
class Part:
    """One file's share of a report."""

    file: RecordFile
    tree: Tree
    nodes: dict[int, int]  # the tree's node for each path id of the file
    sheet: Sheet

    @property
    def columns(self) -> dict[str, str]:
        """Name: how it is merged."""
        return self.sheet.rules


class Reader:
    """Lives for one report. A module here may subclass it under the same name."""

    version: int | None = None  # the newest version of the format that it reads

    def add(self, part: Part) -> None:
        """May change the sheet before it is merged, or raise BadFile."""

    def finish(self, report: Report) -> None:
        """May change the merged rows, and add notes and a section.

        The table at exit has only its heaviest rows here, so count in `add`.
        """


class _ThirdParty(Reader):
    def add(self, part: Part) -> None:
        """Its `calls` are not the timer's, and must not be added to them."""
        sheet = part.sheet
        for name in sheet.rules.keys() & {*KEYS, "_squares", "_open_since"}:
            own = f"{'_' * name.startswith('_')}{part.file.format}.{name}"
            sheet.put(own, sheet.rules.pop(name), sheet.columns.pop(name))


def reader_for(format: str) -> Reader:
    if format not in (module.name for module in pkgutil.iter_modules(__path__)):
        return _ThirdParty()
    reader: Reader = importlib.import_module(f"{__name__}.{format}").Reader()
    return reader
