"""The base class of readers, and the objects that they receive. See docs/readers.md."""

from __future__ import annotations

from pyroctx.reports.figure import Figure
from pyroctx.reports.model import Chart, Mark, Row
from pyroctx.reports.read.files import File
from pyroctx.reports.read.timeline import Batch, Process
from pyroctx.reports.read.tree import Tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
    from typing import Any

    Rule = Callable[[list[Row], int | None], Iterable[Mapping[str, Any]]]


class Part:
    """One file's rows, before they are merged with those of the other files.

    There is a row for each path and its ancestors, parents first. Under `--per thread`, each
    thread has its own.
    """

    def __init__(
        self, file: File, columns: dict[str, Sequence[Any]], tree: Tree, places: Mapping[int, int]
    ) -> None:
        self.file = file
        self.columns = columns  # a value for each row; add, replace or remove whole columns
        self._tree = tree
        self._places = places  # each node's row
        self._nodes = list(places)
        self.group: Mapping[str, Any] = {}  # the keys that its rows get under `--per`
        # The file's rows before their threads were merged: nodes, thread ids and columns.
        self._by_thread: tuple[Sequence[int], Sequence[int], Mapping[str, Any]] = (), (), {}

    @property
    def parents(self) -> list[int | None]:
        """For each row, the index of its parent, or None."""
        places, parents, groups = self._places, self._tree.parents, self._tree.groups
        return [None if parents[node] in groups else places[parents[node]] for node in self._nodes]

    @property
    def kinds(self) -> list[str]:
        return [self._tree.kinds[node] for node in self._nodes]

    def path(self, row: int) -> tuple[str, ...]:
        """The row's names, outermost first. The row for the time outside all regions has none."""
        return tuple(self._tree.path(self._nodes[row]))


class Summary:
    """A reader's own copy of the merged report. Changes apply only if `finish` returns."""

    def __init__(self, folder: str, rows: Sequence[Row], sampled: set[str]) -> None:
        self.folder = folder
        self.brief = False  # whether this is the table at exit, which has little room
        self.flat = False  # whether each row stands for a name and not a path, as under --flat
        self.start_unix_ns = 0  # when the run's first tool started, since 1970
        self.rows = rows
        self.sampled = sampled  # the tool's columns that cover only some calls
        self.notes: list[str] = []
        self.lines: list[str] = []  # printed below the table
        self.data: object = None  # goes into JSON under the tool's name
        self.empty_text = ""  # printed in place of the table, if no tool has columns
        self._charts: list[Chart] = []
        self._under: list[tuple[Row | None, str]] = []
        self._described: dict[str, Figure] = {}
        self._rules: list[tuple[str, Rule]] = []

    def annotate(self, row: Row | None, text: str) -> None:
        """Print a line beneath one of `rows`. None stands for the time outside all regions."""
        self._under.append((row, str(text)))

    def add_column(self, name: str, figure: Figure) -> None:
        """Declare a column whose name is known only from the files. Then set it in `rows`."""
        if not isinstance(name, str) or not isinstance(figure, Figure):
            raise TypeError("summary.add_column takes a column's name and a Figure")
        self._described[name] = figure

    def add_rule(self, kind: str, rule: Rule) -> None:
        """Add a kind of finding. `rule(rows, wall_ns)` is called later, with the whole tree.

        The rule yields dicts with `path`, `text`, `loss_ns` and perhaps `rank`.
        """
        if not isinstance(kind, str) or not kind or not callable(rule):
            raise TypeError("summary.add_rule takes the name of a kind of finding, and a function")
        self._rules.append((kind, rule))

    def add_chart(
        self,
        title: str,
        unit: str,
        lines: Mapping[str, Mapping[str, Sequence[tuple[float, float]]]],
        caption: str = "",
        markers: Iterable[Mark] = (),
        alerts: Iterable[Mark] = (),
    ) -> None:
        """Add a chart to the page. Each label in `lines` has named series of (seconds, value).

        A marker is (label, seconds, value, text). An alert is a marker for what went wrong.
        """
        Figure(unit)  # refuses an unknown one
        plain = {
            str(label): {
                str(name): [(float(seconds), float(value)) for seconds, value in points]
                for name, points in named.items()
            }
            for label, named in lines.items()
        }
        noted = (
            [(str(label), float(at), float(value), str(text)) for label, at, value, text in given]
            for given in (markers, alerts)
        )
        self._charts.append(Chart(str(title), unit, plain, str(caption), *noted))


class Reader:
    """Interprets one tool's files. Each report creates a reader of its own.

    Every attribute and method is optional.
    """

    version: int | None = None  # the newest version of the tool's format that it reads
    order = 0  # the tool with the lowest has its columns first, and the first claim on a role
    columns: Mapping[str, Figure] = {}  # the columns that it describes or creates, in order

    def add(self, part: Part) -> None:
        """Called for each file. May change `part.columns`, or raise BadFile to skip the file."""

    def finish(self, summary: Summary) -> None:
        """Called once with the merged rows. At exit it gets only the heaviest, so sum in `add`."""

    def timeline(self, process: Process) -> Iterator[Batch]:
        """The events in `process.file`, for `pyroctx export`."""
        return iter(())

    def stacks(self, process: Process) -> Iterator[tuple[str, Sequence[tuple[str, str, int]], int]]:
        """The sampled call stacks in `process.file`, for speedscope.

        Each is a profile's title, frames from the outermost in as (name, file, line), and a time.
        """
        return iter(())

    def totals(self, process: Process) -> Mapping[str, Mapping[int, float]]:
        """Columns summed from the timeline, by path id. Exports use them if no tool has times."""
        return {}
