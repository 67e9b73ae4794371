"""A report: what every output format is made from."""

from dataclasses import dataclass
from typing import Any

Row = dict[str, Any]


@dataclass
class Section:
    """What a tool says beside its columns."""

    data: Any  # under the tool's name in JSON
    lines: list[str]  # below the table


class Report(list[Row]):
    """The rows, each parent before its children, as `pyroctx report --format json` prints them.

    `pandas.DataFrame(report)` takes it as it is, and `print(report)` shows the table.
    """

    def __init__(self, folder: str) -> None:
        super().__init__()
        self.folder = folder
        self.notes: list[str] = []
        self.metadata: dict[str, str] = {}
        self._processes = 0
        self._sections: dict[str, Section] = {}

    def __repr__(self) -> str:
        from pyroctx.reports import table

        return table.render(self).rstrip("\n")
