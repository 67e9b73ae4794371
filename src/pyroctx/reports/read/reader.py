"""What a tool's reader implements, and what it is given. docs/readers.md describes them."""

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
        """For each row, the row above it, or None."""
        places, parents, groups = self._places, self._tree.parents, self._tree.groups
        return [None if parents[node] in groups else places[parents[node]] for node in self._nodes]

    @property
    def kinds(self) -> list[str]:
        return [self._tree.kinds[node] for node in self._nodes]

    def path(self, row: int) -> tuple[str, ...]:
        """The names from the outermost in. What is outside all regions has none."""
        return tuple(self._tree.path(self._nodes[row]))


class Summary:
    """A reader's own copy of the merged report. It counts only if `finish` returns."""

    def __init__(self, folder: str, rows: Sequence[Row], sampled: set[str]) -> None:
        self.folder = folder
        self.brief = False  # whether this is the table at exit, which has little room
        self.flat = False  # whether a row stands for a name, whoever called it
        self.start_unix_ns = 0  # when the run's first tool started, since 1970
        self.rows = rows
        self.sampled = sampled  # those of the tool's columns that cover only some calls
        self.notes: list[str] = []
        self.lines: list[str] = []  # printed below the table
        self.data: object = None  # stands under the tool's name in JSON
        self.empty_text = ""  # printed in place of the table, if no tool has columns
        self._charts: list[Chart] = []
        self._under: list[tuple[Row | None, str]] = []
        self._described: dict[str, Figure] = {}
        self._rules: list[tuple[str, Rule]] = []

    def annotate(self, row: Row | None, text: str) -> None:
        """Print a line beneath one of `rows`. None stands for the time outside all regions."""
        self._under.append((row, str(text)))

    def add_column(self, name: str, figure: Figure) -> None:
        """Add a column to set in `rows`, if its name was not known in time for `columns`."""
        if not isinstance(name, str) or not isinstance(figure, Figure):
            raise TypeError("summary.add_column takes a column's name and a Figure")
        self._described[name] = figure

    def add_rule(self, kind: str, rule: Rule) -> None:
        """Add a kind of finding. `rule(rows, wall_ns)` is called later, with the whole tree.

        It yields dicts with `path`, `text`, `loss_ns` and perhaps `rank`.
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
        """Draw on the web page. Each label in `lines` has named series of (seconds, value).

        A mark is (label, seconds, value, text). An alert is a mark for what went wrong.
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
    """Says what a tool's files mean, beyond their declared columns. One is made for each report.

    Every attribute and method is optional.
    """

    version: int | None = None  # the newest version of the tool's format that it reads
    order = 0  # among the tools: the lowest has its columns first, and the first claim on a role
    columns: Mapping[str, Figure] = {}  # those that it describes or makes, in their order

    def add(self, part: Part) -> None:
        """Called for each file. May change `part.columns`, or raise BadFile to skip the file."""

    def finish(self, summary: Summary) -> None:
        """Called once. The table at exit has only its heaviest rows here, so count in `add`."""

    def timeline(self, process: Process) -> Iterator[Batch]:
        """The events in `process.file`, for `pyroctx export`."""
        return iter(())

    def stacks(self, process: Process) -> Iterator[tuple[str, Sequence[tuple[str, str, int]], int]]:
        """The sampled call stacks in `process.file`, for speedscope.

        Each is a profile's title, frames from the outermost in as (name, file, line), and a time.
        """
        return iter(())

    def totals(self, process: Process) -> Mapping[str, Mapping[int, float]]:
        """Columns summed from those events, by path id. Exports use them if no tool has times."""
        return {}
