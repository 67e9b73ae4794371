"""A report: what every output format is made from."""

from dataclasses import dataclass
from typing import Any

Row = dict[str, Any]

GROUP_KEYS = ("rank", "host", "pid", "thread")
RANK_KEYS = ("rank_min_ns", "rank_mean_ns", "rank_max_ns", "slowest_rank")
# Our own keys of a row, in their order. Those of other tools follow.
KEYS = (
    *(*GROUP_KEYS, "path", "kind", "sampled"),
    *("calls", "total_ns", "self_ns", "min_ns", "max_ns", "stddev_ns", "cpu_ns"),
    *("open", "unclosed", "device_ns", "allocated_bytes", "peak_bytes", "allocations", *RANK_KEYS),
)


def time_of(row: Row) -> int:
    """A kernel's time is the device's; all else is timed on the host."""
    on_device = row["kind"] == "gpu" or "total_ns" not in row
    return int(row.get("device_ns" if on_device else "total_ns", 0))


def ordered(row: Row) -> Row:
    """With its keys in order, and none that starts with `_`."""
    return {key: row[key] for key in (*KEYS, *row) if key in row and key[:1] != "_"}


def group_of(row: Row) -> Row:
    return {key: row[key] for key in GROUP_KEYS if key in row}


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
        self._ranks = 0
        self._sections: dict[str, Section] = {}
        self._columns: set[str] = set()  # there may be no row to tell by
        self._sampled: set[str] = set()  # the columns that cover only some calls
        self._filters: dict[str, dict[str, Any]] = {}  # of each format that has columns
        self._left_out = 0  # rows
        self._if_empty = "No region was recorded."
        self._open = 0  # calls
        self._gaps: list[str] = []  # the notes which say that a part of the run is not here
