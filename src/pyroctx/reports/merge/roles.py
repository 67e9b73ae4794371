"""Chooses the columns that serve as a report's time, device time and sort order."""

from __future__ import annotations

from pyroctx.reports.figure import Figure, adds_up

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import TypeVar

    _Column = TypeVar("_Column")


def may_be_time(figure: Figure) -> bool:
    return figure.unit == "ns" and adds_up(figure) and figure.role in (None, "time", "device_time")


def leading(
    figures: Mapping[_Column, Figure],
) -> tuple[_Column | None, _Column | None, _Column | None]:
    """Of the columns that are shown: the time on the host, the time on the device, and what
    orders the rows that have neither. Where no reader names one, the first that fits is taken.
    """

    def claimed(role: str) -> _Column | None:
        return next((column for column, each in figures.items() if each.role == role), None)

    time, device_time, weight = claimed("time"), claimed("device_time"), claimed("peak")
    if time is None and device_time is None:
        times = [column for column, each in figures.items() if may_be_time(each)]
        time = max(times, key=lambda column: figures[column].inclusive, default=None)
        if time is None and weight is None:
            weight = max(figures, key=lambda column: adds_up(figures[column]), default=None)
    return time, device_time, weight
