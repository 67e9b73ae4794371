"""The resources tool's files: user and system time, what is unknown, and the largest amounts."""

from __future__ import annotations

from functools import partial

from pyroctx.reports import BadFile, Figure, Part, Reader, Summary

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import Any

    Row = dict[str, Any]

# For each column of time that was measured, the figures that cover just that time.
_SOURCES = {
    "_seen_clocks_ns": ("user_ns", "sys_ns", "other_threads_ns", "page_faults"),
    "_seen_schedstat_ns": ("runnable_ns", "blocked_ns"),
    "_seen_io_ns": ("read_bytes", "written_bytes"),
    "_seen_statm_ns": ("resident_change_bytes",),
}
_STORED = {
    *("calls", "total_ns", "_cpu_ns", "_ticks_ns", "_user_ticks_ns", "_seen_events_ns", *_SOURCES),
    *(name for names in _SOURCES.values() for name in names),
} - {"user_ns", "sys_ns"}
_LACKS = "_lacks."
_LEAST_SEEN = 0.9  # of a row's time. A figure that covers less would mislead, and is unknown
# The amounts that are worth a word below the table: the least of each, its unit and its title.
_AMOUNTS = {
    "read_bytes": (10**6, "bytes", "most read"),
    "written_bytes": (10**6, "bytes", "most written"),
    "resident_change_bytes": (10**6, "bytes", "most resident memory added"),
    "page_faults": (10**4, "count", "most page faults"),
    "other_threads_ns": (10**7, "ns", "most work by other threads"),
}
_LINE_WIDTH = 116
_Total = partial(Figure, inclusive=True)


def _with_parents(rows: Sequence[Row]) -> Iterator[tuple[Row, Row | None]]:
    """Parents come first, and each rank's or thread's rows stand together."""
    latest: dict[tuple[str, ...], Row] = {}
    for row in rows:
        yield row, latest.get(row["path"][:-1])
        latest[row["path"]] = row


def _split_cpu_time(rows: Sequence[Row]) -> None:
    """By the ticks that fell into each row. One that was too short for any goes by its parent."""
    shares: dict[int, float] = {}
    for row, parent in _with_parents(rows):
        share = shares.get(id(parent), 1)
        if row["_ticks_ns"] > 0:
            share = min(1, max(0, row["_user_ticks_ns"] / row["_ticks_ns"]))
        shares[id(row)] = share
        row["user_ns"] = round(share * row["_cpu_ns"])
        row["sys_ns"] = row["_cpu_ns"] - row["user_ns"]


def _largest(rows: Sequence[Row], name: str) -> tuple[int, Row]:
    """The row that has most of an amount beyond its children's, and that part of it."""
    own = {id(row): row[name] or 0 for row in rows}
    for row, parent in _with_parents(rows):
        if parent and parent[name] is not None:
            own[id(parent)] -= row[name] or 0
    # Of what came and went, the parent may have grown no more than as a whole.
    return max(((min(own[id(row)], row[name] or 0), row) for row in rows), key=lambda x: x[0])


class ResourcesReader(Reader):
    version = 1
    order = 40
    columns = {
        "calls": Figure("count", role="calls", priority=100, diff=False, flame=False),
        "total_ns": _Total("ns", role="time", priority=100),
        **dict.fromkeys(["user_ns", "sys_ns", "runnable_ns", "blocked_ns"], _Total(priority=86)),
        "other_threads_ns": _Total(priority=67, hide_zeros=True),
        "page_faults": _Total(priority=66, hide_zeros=True),
        **dict.fromkeys(["read_bytes", "written_bytes"], _Total(priority=69, hide_zeros=True)),
        "resident_change_bytes": _Total(priority=68, flame=False),
    }

    def __init__(self) -> None:
        self._events: dict[str, None] = {}
        self._lacking: dict[str, None] = {}
        self._overlapped = False

    def add(self, part: Part) -> None:
        columns, rules = part.columns, part.file.columns
        if any(rules.get(name) != "sum" or name not in columns for name in _STORED):
            raise BadFile("damaged: its columns are not the resources tool's")
        for name in ("calls", "total_ns", "_cpu_ns", "runnable_ns", "blocked_ns", *_SOURCES):
            if min(columns[name], default=0) < 0:
                raise BadFile(f"damaged: its column {name} is negative")
        for name in [name for name in columns if name not in _STORED]:
            if name.startswith(_LACKS):
                self._lacking[name.removeprefix(_LACKS)] = None
            elif not name.startswith("_"):
                self._events[name] = None
                columns[f"_seen.{name}"] = columns["_seen_events_ns"]
        # These are set in `finish`. As merged columns, they get a flame graph too.
        columns["user_ns"] = columns["sys_ns"] = columns["_cpu_ns"]
        self._overlapped |= sum(columns["_seen_clocks_ns"]) < sum(columns["total_ns"])

    def finish(self, summary: Summary) -> None:
        _split_cpu_time(summary.rows)
        sources = _SOURCES | {f"_seen.{name}": (name,) for name in self._events}
        for name in self._events:
            summary.add_column(name, _Total(priority=88))
        in_part = [row for row in summary.rows if self._hide_unknown(summary, row, sources)]
        if summary.rows:
            self._explain(summary)
        if self._overlapped:
            summary.notes.append(
                "resources has no figures for calls that await, yield or end on another thread:"
                " the kernel counts by thread."
            )
        if in_part:
            summary.data = {"partial": [list(row["path"]) for row in in_part]}
        if self._lacking and not summary.brief:  # the job had a warning at its start
            summary.notes.append(f"resources could not count {', '.join(self._lacking)}.")

    @staticmethod
    def _hide_unknown(summary: Summary, row: Row, sources: dict[str, tuple[str, ...]]) -> bool:
        """Returns whether a figure that stays lacks some of the row's time."""
        least = 1.0
        for seen, names in sources.items():
            share = row[seen] / row["total_ns"] if row["total_ns"] > 0 else 0
            if share < _LEAST_SEEN:
                row |= dict.fromkeys(names)
            else:
                least = min(least, share)
        if in_part := least < 0.999:
            summary.annotate(row, f"resources measured {least:.1%} of this time")
        return in_part

    def _explain(self, summary: Summary) -> None:
        """A narrow table has no room for every column, so the largest amounts stand here too."""
        summary.lines += (
            "resources: total = user + sys (split by sampling) + runnable (waiting for a core)"
            " + blocked.",
            "  Those, page faults and bytes are the thread's. Resident change and other threads'"
            " CPU time are the process's.",
        )
        if summary.flat:  # where no row has its children
            return
        for name, (least, unit, title) in _AMOUNTS.items():
            amount, row = _largest(summary.rows, name)
            if amount >= least:
                said = f"  {title}: {Figure(unit).text(amount)}, in "
                path, room = "/".join(row["path"]), _LINE_WIDTH - len(said)
                summary.lines.append(said + (path if len(path) <= room else f"...{path[-room:]}"))
