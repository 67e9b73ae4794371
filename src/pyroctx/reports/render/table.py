"""A report as text, for a terminal or a job's log."""

import itertools
from collections.abc import Collection, Iterable, Sequence

from rich.cells import cell_len, set_cell_size

from pyroctx.reports import notes, units, views
from pyroctx.reports.model import GROUP_KEYS, KEYS, RANK_KEYS, Report, Row, group_of, ordered
from pyroctx.reports.render import kernel_names
from pyroctx.support.terminal import printable

WIDTH = 120
_NAMES = range(24, 61)  # how long a name may be, as the room allows
_ROOM_FOR_NAMES = 32  # what is kept for them before a column is dropped
_DEEPEST_INDENT = 20
_ONLY_IF_ANY = ("open", "unclosed")
_DROPPED_FIRST = ("allocations", "stddev_ns", "min_ns", "max_ns")
_DROPPED_LAST = ("kind", "allocated_bytes", "cpu_ns", "self_ns")
_MOST_NOTES = 20  # at exit


def shorten(text: str, width: int) -> str:
    text = printable(text[: 2 * width + 1])
    return text if cell_len(text) <= width else set_cell_size(text, width - 3) + "..."


def grid(lines: Sequence[Sequence[str]], left: Collection[int]) -> list[str]:
    """Cells in columns: those in `left` flush left, the others flush right. None is cut."""
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    def pad(index: int, cell: str) -> str:
        space = " " * (widths[index] - cell_len(cell))
        return cell + space if index in left else space + cell

    return ["  ".join(itertools.starmap(pad, enumerate(line))).rstrip() for line in lines]


def legible(name: str, kind: str) -> str:
    return (kernel_names.short(name) if kind == "gpu" else name) or '""'


def joined(path: Sequence[str], kind: str, width: int) -> str:
    """The end of a path says most, so it is the start that is cut."""
    text = shorten(legible(path[-1], kind), width)
    for name in reversed(path[:-1]):
        longer = f"{shorten(name, width)}/{text}"
        if cell_len(longer) > width:
            return f".../{text}"
        text = longer
    return text


def columns_of(rows: Sequence[Row]) -> list[str]:
    """The keys that hold figures worth a column."""
    return [
        key
        for key, value in ordered(rows[0]).items()
        if type(value) in (int, float)
        and key not in GROUP_KEYS
        and (key not in _ONLY_IF_ANY or any(row[key] for row in rows))
    ]


def is_sampled(report: Report, key: str) -> bool:
    if key in ("stddev_ns", *RANK_KEYS):
        return not report._sampled.isdisjoint(["total_ns", "device_ns"])
    return key in report._sampled


def heading(report: Report, key: str) -> str:
    text = shorten(units.heading(key), 40)
    if not is_sampled(report, key):
        return text
    return "sampled calls" if key == "calls" else text + "*"


def cell(key: str, row: Row) -> str:
    return str(row[key]) if key in ("kind", "slowest_rank") else units.figure(key, row[key])


def title(report: Report) -> str:
    ranks = f"{report._ranks:,} ranks, " if report._ranks > 1 else ""
    return ranks + notes.count(report._processes, "process")


def group_title(keys: Row) -> str:
    if "thread" in keys:
        keys = keys | {"thread": {None: "(any)", 0: "(others)"}.get(keys["thread"], keys["thread"])}
    return printable(", ".join(f"{key} {value}" for key, value in keys.items()))


def footer(report: Report, left_out: int) -> list[str]:
    """What stands below the rows, but for the notes."""
    lines = ["* covers only the sampled calls."] if report._sampled else []
    if left_out := left_out + report._left_out:
        lines.append(f"{notes.count(left_out, 'lighter row')} left out: see `pyroctx report`.")
    return lines + [line for section in report._sections.values() for line in section.lines]


def _name(row: Row, room: int, longest: int = _NAMES[-1]) -> str:
    depth = len(row["path"]) - 1
    indent = "  " * min(depth, _DEEPEST_INDENT) + (f"[{depth}] " * (depth > _DEEPEST_INDENT))
    width = min(max(room - len(indent), _NAMES[0]), longest)
    return indent + shorten(legible(row["path"][-1], row["kind"]), width)


def _lines(report: Report, rows: list[Row], width: int) -> Iterable[str]:
    columns = {
        key: [heading(report, key), *(cell(key, row) for row in rows)]
        for key in ["kind", *columns_of(rows)]
    }
    widths = {key: 2 + max(map(cell_len, cells)) for key, cells in columns.items()}
    wanted = min(_ROOM_FOR_NAMES, max(len(_name(row, width)) for row in rows))
    dropped = []
    for key in (
        *_DROPPED_FIRST,
        *(key for key in [*columns][::-1] if key not in KEYS),
        *_DROPPED_LAST,
    ):
        if key in columns and wanted + sum(widths.values()) > width and len(columns) > 2:
            del columns[key], widths[key]
            dropped.append(units.heading(key))

    names = [_name(row, width - sum(widths.values())) for row in rows]
    # Kernels differ late in their names, so one that is cut gets a line to itself.
    alone = {
        index: _name(row, width, longest=width)
        for index, row in enumerate(rows)
        if row["kind"] == "gpu" and names[index].endswith("...")
    }
    names = ["path", *("" if index in alone else name for index, name in enumerate(names))]
    lines = grid([*zip(names, *columns.values(), strict=True)], range(1 + ("kind" in columns)))
    yield lines[0]
    group: Row = {}
    for index, row in enumerate(rows):
        if group != (group := group_of(row)):
            yield f"-- {group_title(group)}"
        if index in alone:
            yield alone[index]
        yield lines[index + 1]
    if dropped:
        yield f"No room for: {notes.listing(dropped)}. See `pyroctx report --format csv`."


def render(report: Report, most: int | None = None, width: int = WIDTH) -> str:
    rows, left_out = views.arrange(report, views.View(top=most))
    said = report.notes[: _MOST_NOTES if most else None]
    if more := len(report.notes) - len(said):
        said.append(f"and {notes.count(more, 'more note')}: see `pyroctx report`.")
    lines = [
        f"pyroctx: {title(report)}, {report.folder}",
        *(_lines(report, rows, width) if rows else [report._if_empty]),
        *footer(report, left_out),
        *(f"pyroctx: {note}" for note in said),
    ]
    return "".join(printable(line) + "\n" for line in lines)
