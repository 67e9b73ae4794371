"""A run's call tree with Hatchet's names for the figures: merged, and rank by rank."""

from collections.abc import Iterator

from pyroctx.reports.compare.run import nodes_of
from pyroctx.reports.export import totals
from pyroctx.reports.export.recording import Recording, _FromEvents
from pyroctx.reports.figure import adds_up
from pyroctx.reports.merge.merger import Merger
from pyroctx.reports.model import RANK_KEYS, Report, Row, key_of
from pyroctx.reports.read import series
from pyroctx.reports.read.facts import Facts
from pyroctx.reports.read.tree import Tree

TIMES = "time (inc)", "time"  # in seconds: with the children, and without
_TAKEN = (*TIMES, "name", "node", "profile")  # by Hatchet and Thicket


def _column(key: str) -> str:
    return f"{key} (column)" if key in _TAKEN else key


def _metrics(report: Report, time: str | None) -> list[Row]:
    zeros = [0.0] * len(report)
    times = (
        totals.inclusive_and_own(report, time)
        if time in report.columns and time
        else (zeros, zeros)
    )
    return [
        {TIMES[0]: whole / 1e9, TIMES[1]: own / 1e9} | {_column(k): row[k] for k in report.columns}
        for row, whole, own in zip(report, *times, strict=True)
    ]


class CallTree:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self.report = recording.report()
        if not self.report:
            raise FileNotFoundError(
                f"{recording.folder} holds no region, and Hatchet cannot read an empty tree."
            )
        self._time = key_of(self.report, "time")
        self.merged = _metrics(self.report, self._time)  # for each row
        self.facts = Facts(recording.folder, recording._skipped)
        self.ranks = sorted(self.facts.files)

    def metadata(self) -> Row:
        """Numbers are numbers, so that Thicket can sort and fit by them."""
        pairs = self.facts.by_key().items()
        texts = "run", "program", "job", *self.facts.versions.keys() - self.facts.metadata.keys()
        found = {key: value if key in texts else series.comparable(value) for key, value in pairs}
        return found | {"wall_ns": self.report.wall_ns}

    def _report_of(self, rank: int) -> Report:
        files = [(path, None) for path in self.facts.files[rank]]
        merger = Merger(Report(self.report.folder))
        merger.read(files)
        if not key_of(merger.finish(), "time") and self._recording.has_timeline:
            merger = _FromEvents(self._recording)
            merger.read(files)
            merger.finish()
        return merger.report

    def by_rank(self) -> Iterator[tuple[int, list[Row]]]:
        """Each rank's metrics for each row. One rank at a time is in memory."""
        columns = self.report.columns
        absent = dict.fromkeys(TIMES, 0.0) | {
            _column(key): 0 if adds_up(figure) else None
            for key, figure in columns.items()
            if key not in RANK_KEYS
        }
        tree = Tree()
        nodes = nodes_of(self.report, tree)
        for rank in self.ranks:
            report = self._report_of(rank) if len(self.ranks) > 1 else self.report
            found = dict(zip(nodes_of(report, tree), _metrics(report, self._time), strict=True))
            rows = (found.get(node, absent) for node in nodes)
            yield rank, [{key: row.get(key, zero) for key, zero in absent.items()} for row in rows]
