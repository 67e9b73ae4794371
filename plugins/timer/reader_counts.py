"""The counts in the timer's files, and their rates."""

from pyroctx.reports import BadFile, Figure, Part, Summary

_MOST_NAMES = 100  # as in each process
_COUNT, _TIMES = "count.", "_times."
# An open call has added its amounts, but not yet its time. With more calls than this for each open
# one, that changes a rate by about 5% at most.
_CALLS_FOR_EACH_OPEN = 20


class Counts:
    def __init__(self) -> None:
        self._names: set[str] = set()
        self._too_many = False

    def add(self, part: Part) -> None:
        for key in [key for key in part.columns if key.startswith(_COUNT)]:
            name = key.removeprefix(_COUNT)
            if _TIMES + name not in part.columns:
                raise BadFile("damaged: its columns are not the timer's")
            if name in self._names or len(self._names) < _MOST_NAMES:
                self._names.add(name)
            else:
                self._too_many = True
                del part.columns[key], part.columns[_TIMES + name]

    def finish(self, summary: Summary) -> None:
        for name in sorted(self._names):
            key, rate = _COUNT + name, f"rate.{name}"
            summary.add_column(key, Figure())  # so that each sum stands beside its rate
            summary.add_column(rate, Figure(priority=70, flame=False))
            for row in summary.rows:
                row[rate] = None
                if not row[_TIMES + name]:
                    row[key] = None
                elif row["total_ns"] and row["calls"] >= _CALLS_FOR_EACH_OPEN * row["open"]:
                    row[rate] = row[key] * 1e9 / row["total_ns"]
        if self._too_many:
            summary.notes.append(f"counts with a name past the first {_MOST_NAMES} are left out.")
