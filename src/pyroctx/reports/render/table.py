"""A report as text, for a terminal or a job's log."""

from __future__ import annotations

import itertools

from pyroctx.reports import notes, units, views
from pyroctx.reports.figure import ALWAYS_SHOWN
from pyroctx.reports.model import (
    DEVICE_KIND,
    OPEN_TIME,
    OUTSIDE,
    RANK_KEYS,
    Report,
    Row,
    group_of,
    identity,
    open_time_of,
)
from pyroctx.reports.render import labels, wall
from pyroctx.reports.render.labels import cell_len, legible, shorten
from pyroctx.support.terminal import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Sequence

WIDTH = 120
_NAMES = range(24, 61)  # how long a name may be, as the room allows
_ROOM_FOR_NAMES = 32  # what is kept for them before a column is dropped
_DEEPEST_INDENT = 20
_PRIORITIES = {"kind": 60, wall.SHARE: 85}
_MOST_NOTES = 20  # at exit


def grid(lines: Sequence[Sequence[str]], left: Collection[int]) -> list[str]:
    """Cells in columns: those in `left` flush left, the others flush right. None is cut."""
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    def pad(index: int, cell: str) -> str:
        space = " " * (widths[index] - cell_len(cell))
        return cell + space if index in left else space + cell

    return ["  ".join(itertools.starmap(pad, enumerate(line))).rstrip() for line in lines]


def columns_of(report: Report, rows: Sequence[Row]) -> list[str]:
    """The keys that are worth a column, and wall.SHARE after the time that it is the share of."""
    keys = [
        key
        for key, figure in report.columns.items()
        if not figure.hide_zeros or any(row[key] for row in rows)
    ]
    if (timed := wall.shared_key(report)) in keys:
        keys.insert(keys.index(timed) + 1, wall.SHARE)
    return keys


def _priority(report: Report, key: str) -> int:
    if key in (report._time, report._sorted_by, wall.shared_key(report)):
        return ALWAYS_SHOWN
    return report.columns[key].priority if key in report.columns else _PRIORITIES[key]


def column_names(report: Report) -> dict[str, str]:
    """What each column is called. One that reads like an earlier one shows its unit."""
    found = {"path": "path", "kind": "kind", wall.SHARE: "wall"}
    for key, figure in report.columns.items():
        text = "open for" if figure.role == OPEN_TIME else units.heading(key, figure.unit)
        found[key] = shorten(f"{text} ({figure.unit})" if text in found.values() else text, 40)
    return found


def headings(report: Report) -> dict[str, str]:
    found = column_names(report)
    for key in report._sampled:
        counts_calls = report.columns[key].role == "calls"
        found[key] = f"sampled {found[key]}" if counts_calls else found[key] + "*"
    return found


def value(report: Report, key: str, row: Row) -> float | None:
    """The timer records nothing outside all regions, and its zeros there would be untrue."""
    if key == wall.SHARE:
        return wall.share(report, row, value(report, wall.shared_key(report) or "", row))
    if row["path"] == [OUTSIDE] and not row[key] and key in report._timers:
        role = report.columns[key].role
        counts = role in ("time", "self_time") and report.unmarked_ns and not group_of(row)
        return (report.unmarked_ns or 0) * report._ranks if counts else None
    found: float | None = row[key]
    return found


def cell(report: Report, key: str, row: Row) -> str:
    if key == "kind" or (key == "slowest_rank" and row[key] is not None):
        return str(row[key])
    text = wall.percent if key == wall.SHARE else report.columns[key].text
    is_bound = key in RANK_KEYS or (key in report.columns and report.columns[key].role == OPEN_TIME)
    return ">=" * bool(is_bound and open_time_of(report, row)) + text(value(report, key, row))


def title(report: Report) -> str:
    ranks = f"{report._ranks:,} ranks, " if report._ranks > 1 else ""
    return ranks + notes.count(report._processes, "process")


def group_title(keys: Row) -> str:
    if "thread" in keys:
        keys = keys | {"thread": {None: "(any)", 0: "(others)"}.get(keys["thread"], keys["thread"])}
    return printable(", ".join(f"{key} {value}" for key, value in keys.items()))


def footer(report: Report, left_out: int) -> list[str]:
    """What stands below the rows, but for the notes."""
    lines = ["* is based on the sampled calls only."] if report._sampled else []
    if left_out := left_out + report._left_out:
        names = {row["path"][-1] for row in report if row["kind"] != DEVICE_KIND}
        fold = " --fold" * (len(names) > 2 * len(set(map(views.folded, names))))
        lines.append(
            f"{notes.count(left_out, 'lighter row')} left out: see `pyroctx report{fold}`."
        )
    lines += wall.lines(report)
    lines += (f"  {text}" for text in report._under.get(None, ()))
    return lines + [line for section in report._sections.values() for line in section.lines]


def _indent(report: Report, row: Row) -> str:
    depth = len(row["path"]) - 1
    indent = "  " * min(depth, _DEEPEST_INDENT) + (f"[{depth}] " * (depth > _DEEPEST_INDENT))
    return indent + "in " * (report._bottom_up and depth > 0)


def _own_name(report: Report, row: Row) -> str:
    *above, name = row["path"]
    return labels.own_part(name, above[-1]) if above and not report._bottom_up else name


def _names(report: Report, rows: Sequence[Row], rooms: Sequence[int]) -> list[str]:
    """Indented, and each cut to its room."""
    indents = [_indent(report, row) for row in rows]
    widths = [max(room - len(each), _NAMES[0]) for room, each in zip(rooms, indents, strict=True)]
    own = [_own_name(report, row) for row in rows]
    whole = [legible(name, row["kind"]) for name, row in zip(own, rows, strict=True)]
    shown = labels.told_apart(own, whole, [*map(labels.fit, whole, widths)], widths)
    return [indent + name for indent, name in zip(indents, shown, strict=True)]


def _lines(report: Report, rows: list[Row], width: int) -> Iterable[str]:
    heads = headings(report)
    priorities = {key: _priority(report, key) for key in ["kind", *columns_of(report, rows)]}
    priorities = {key: priority for key, priority in priorities.items() if priority > 0}
    columns = {key: [heads[key], *(cell(report, key, row) for row in rows)] for key in priorities}
    widths = {key: 2 + max(map(cell_len, cells)) for key, cells in columns.items()}
    indents = [len(_indent(report, row)) for row in rows]
    lengths = [cell_len(shorten(legible(_own_name(report, r), r["kind"]), width)) for r in rows]
    wanted = max(
        indent + min(length, max(_ROOM_FOR_NAMES - indent, _NAMES[0]))  # deep ones need more
        for indent, length in zip(indents, lengths, strict=True)
    )
    dropped = []
    # Of equal ones, the last goes first.
    for key in sorted(priorities, key=priorities.__getitem__, reverse=True)[::-1]:
        too_wide = wanted + sum(widths.values()) > width
        if too_wide and priorities[key] < ALWAYS_SHOWN and len(columns) > 2:
            del columns[key], widths[key]
            dropped.append(column_names(report)[key])

    rooms = [min(width - sum(widths.values()), indent + _NAMES[-1]) for indent in indents]
    # Kernels differ late in their names, so one that would be cut gets a line to itself.
    long = {
        index
        for index, row in enumerate(rows)
        if row["kind"] == DEVICE_KIND
        and lengths[index] > max(rooms[index] - indents[index], _NAMES[0])
    }
    names = _names(report, rows, [width if at in long else room for at, room in enumerate(rooms)])
    alone = {index: names[index] for index in long}
    names = ["path", *("" if index in alone else name for index, name in enumerate(names))]
    lines = grid([*zip(names, *columns.values(), strict=True)], range(1 + ("kind" in columns)))
    yield lines[0]
    group: Row = {}
    kernels = (at for at, row in enumerate(rows) if report._brief and row["kind"] == DEVICE_KIND)
    first_kernel = next(kernels, None)
    for index, row in enumerate(rows):
        if group != (group := group_of(row)):
            yield f"-- {group_title(group)}"
        if index == first_kernel:
            yield "-- the top kernels, summed over all regions"
        if index in alone:
            yield alone[index]
        yield lines[index + 1]
        indent = "  " * min(len(row["path"]), _DEEPEST_INDENT)
        yield from (shorten(indent + text, width) for text in report._under.get(identity(row), ()))
    if dropped:
        yield f"No room for: {notes.listing(dropped)}. See `pyroctx report --format csv`."


def render(report: Report, most: int | None = None, width: int = WIDTH) -> str:
    rows, left_out = views.arrange(report, views.View(top=None if report._brief else most))
    said = report.notes[: _MOST_NOTES if most else None]
    if more := len(report.notes) - len(said):
        said.append(f"and {notes.count(more, 'more note')}: see `pyroctx report`.")
    lines = [
        f"pyroctx: {title(report)}, {report.folder}".removesuffix(", "),
        *(_lines(report, rows, width) if rows else [report._if_empty]),
        *footer(report, left_out),
        *(
            f"finding {number} ({each['kind']}): {each['text']}"
            for number, each in enumerate(report.findings, 1)
        ),
        *(f"pyroctx: {note}" for note in said),
    ]
    return "".join(printable(line) + "\n" for line in lines)
