"""A report: what every output format is made from."""

from __future__ import annotations

from pyroctx.reports.figure import Figure

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

Row = dict[str, "Any"]
ToolId = tuple[str, str]  # the format of its files, and its name
Mark = tuple[str, float, float, str]  # on a chart: a line's label, the seconds, the value, a text

GROUP_KEYS = ("rank", "host", "pid", "thread")
RANK_KEYS = ("rank_min_ns", "rank_mean_ns", "rank_max_ns", "slowest_rank")
PRIVATE_KEYS = ("_node", "_variance", "_histograms")  # these never reach a user
# The keys of a row that are no tool's.
OWN_KEYS = (*GROUP_KEYS, "path", "kind", "sampled", *RANK_KEYS, *PRIVATE_KEYS)
OUTSIDE = "(outside regions)"  # the name of the row for what tools record while none is open
OPEN_TIME = "open_time"  # the role of open_ns, which no reader can claim
DEVICE_KIND = "gpu"  # rows of this kind ran beside the host, and not in their parent's time


def group_of(row: Row) -> Row:
    return {key: row[key] for key in GROUP_KEYS if key in row}


def identity(row: Row) -> tuple[object, ...]:
    """What no other row of a report has."""
    return *group_of(row).values(), tuple(row["path"]), row["kind"]


class Chart:
    """Figures over time. Each label has one or more named lines of (seconds, value)."""

    def __init__(
        self,
        title: str,
        unit: str,
        lines: Mapping[str, Mapping[str, Sequence[tuple[float, float]]]],
        caption: str,
        marks: Sequence[Mark],
        alerts: Sequence[Mark],
    ) -> None:
        self.title, self.unit, self.lines, self.caption = title, unit, lines, caption
        self.marks, self.alerts = marks, alerts


class Section:
    """What a tool says beside its columns."""

    def __init__(self, data: object, lines: list[str], charts: list[Chart]) -> None:
        self.data = data  # under the tool's name in JSON, unless it is None
        self.lines = lines  # below the table
        self.charts = charts  # on the page


class Wall:
    """How long a run took. None is unknown."""

    def __init__(self, wall_ns: int | None = None, before_tools_ns: int = 0) -> None:
        self.wall_ns = wall_ns
        self.before_tools_ns = before_tools_ns  # the part of it before any tool had started
        self.unmarked_ns: int | None = None  # outside all regions; the mean of the ranks
        self.at_most = False  # whether that is only an upper bound
        self.at_least = False  # whether the wall time ends at a last sign of life


class Report(list[Row]):
    """The rows, each parent before its children, as `pyroctx report --format json` prints them.

    `pandas.DataFrame(report)` takes it as it is, and `print(report)` shows the table.
    """

    def __init__(self, folder: str) -> None:
        super().__init__()
        self.folder = folder
        self.notes: list[str] = []
        # What to fix, the largest loss first. Each has kind, path, text and perhaps rank.
        self.findings: list[dict[str, Any]] = []
        self.metadata: dict[str, str] = {}
        self.columns: dict[str, Figure] = {}  # the keys of a row that hold figures, in order
        self._origins: dict[str, tuple[ToolId, str]] = {}  # each key's tool, and its name there
        self._time: str | None = None  # the key of the time on the host, or of the only time
        self._device_time: str | None = None
        self._weight: str | None = None  # the key that orders the rows which have no time
        self._sorted_by: str | None = None  # the key that the user chose, which the table shows
        self._start_unix_ns = 0  # when the first tool started, which is time 0 on the page
        self._processes = 0
        self._ranks = 0
        self._sections: dict[str, Section] = {}
        # The lines beneath each row, by its identity. None is the time outside all regions.
        self._under: dict[tuple[object, ...] | None, list[str]] = {}
        self._brief = self._flat = False  # as in a reader's summary
        self._bottom_up = False
        self._wall = Wall()
        self._totals: Any = None  # a `window.Totals`, for a later report to start from
        self._timers: set[str] = set()  # the keys of the tool that times regions
        self._sampled: set[str] = set()  # the keys that cover only some calls
        self._filters: dict[ToolId, dict[str, Any]] = {}  # of each tool that has columns
        self._left_out = 0  # rows
        self._if_empty = "No region was recorded."
        self._open = 0  # calls
        self._gaps: list[str] = []  # the notes which say that a part of the run is not here

    @property
    def wall_ns(self) -> int | None:
        """From the start of the first process to the end of the last, or to now."""
        return self._wall.wall_ns

    @property
    def unmarked_ns(self) -> int | None:
        """The part of the wall time that was outside all regions."""
        return self._wall.unmarked_ns


def key_of(report: Report, role: str) -> str | None:
    return next((key for key, figure in report.columns.items() if figure.role == role), None)


def time_key(report: Report, kind: str) -> str | None:
    """A kernel's time is the device's. All else is timed on the host, if any tool did that."""
    if kind == DEVICE_KIND:
        return report._device_time or report._time
    return report._time or report._device_time


def open_time_of(report: Report, row: Row) -> float:
    """A lower bound on the time of the row's calls that have not ended."""
    return row.get(key_of(report, OPEN_TIME) or "") or 0


def time_of(report: Report, row: Row) -> float:
    return row.get(time_key(report, row["kind"]) or "") or 0
