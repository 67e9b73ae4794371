"""The wall time in words, and each row's share of it."""

from pyroctx.reports.model import Report, Row, key_of, open_time_of
from pyroctx.reports.units import duration

SHARE = "_share"  # as the key of a column that only tables have
_LONGEST_LINE = 100
_WORTH_SAYING = 0.05  # of the wall time


def shared_key(report: Report) -> str | None:
    """The key of the time whose share a table shows."""
    key = key_of(report, "self_time" if report._bottom_up else "time")
    return key if report.wall_ns and key not in report._sampled else None


def share(report: Report, row: Row, time: float | None) -> float | None:
    """A row adds up its ranks, so it is their mean that counts."""
    if time is None or not report.wall_ns:
        return None
    if not report._bottom_up:
        time += open_time_of(report, row)
    return time / report.wall_ns / (1 if "rank" in row else report._ranks)


def percent(part: float | None) -> str:
    if part is None:
        return "-"
    return "<0.1%" if 0 < part < 0.001 else f"{part:,.1%}"


def lines(report: Report) -> list[str]:
    wall = report._wall
    if not wall.wall_ns:
        return ["wall time unknown: the run has no end on record."] * bool(report._processes)
    text = f"wall time {'at least ' * wall.at_least}{duration(wall.wall_ns)}"
    if wall.unmarked_ns is not None:
        text += f"; outside all regions {'at most ' * wall.at_most}{duration(wall.unmarked_ns)}"
        text += f" ({percent(wall.unmarked_ns / wall.wall_ns)})"
        text += " on the mean rank" * (report._ranks > 1)
    elif report._timers or report._under.get(None):
        text += "; outside all regions unknown"
    if wall.before_tools_ns > _WORTH_SAYING * wall.wall_ns:
        before = f"{duration(wall.before_tools_ns)} passed before the tools started"
        return [text, before] if len(f"{text}; {before}") > _LONGEST_LINE else [f"{text}; {before}"]
    return [text]
