"""What readers know of one tool's files beyond their declared columns: a module for each format."""

import importlib
import pkgutil
from dataclasses import dataclass

from pyroctx.reports.files import RecordFile
from pyroctx.reports.model import Report, Row
from pyroctx.reports.tree import Tree


@dataclass
class Part:
    """One file's share of a report."""

    file: RecordFile
    tree: Tree
    nodes: dict[int, int]  # the tree's node for each path id of the file
    rows: dict[int, Row]  # by node, with the threads merged
    columns: dict[str, str]  # name: how it is merged


class Reader:
    """Lives for one report. A module here may subclass it under the same name."""

    version: int | None = None  # the newest version of the format that it reads

    def add(self, part: Part) -> None:
        """May change the rows and columns before they are merged, or raise BadFile."""

    def finish(self, report: Report) -> None:
        """May change the merged rows, and add notes and a section."""


def reader_for(format: str) -> Reader:
    if format not in (module.name for module in pkgutil.iter_modules(__path__)):
        return Reader()
    reader: Reader = importlib.import_module(f"{__name__}.{format}").Reader()
    return reader
