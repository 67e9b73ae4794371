"""Checks of what a third party's reader hands back, so that it cannot break the report later."""

from __future__ import annotations

import json
import math
import operator

from pyroctx.reports.figure import Figure, adds_up
from pyroctx.reports.read.reader import Summary
from pyroctx.reports.read.timeline import Batch, Process

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

_LARGEST = 1e300  # leaves room for sums
_BUCKETS = range(-1, 1024)


def _number(name: str, value: Any) -> float:
    """NumPy's numbers become Python's."""
    if hasattr(value, "__index__"):
        value = operator.index(value)
    elif hasattr(value, "__float__"):
        value = float(value)
    if not isinstance(value, int | float) or not abs(value) < _LARGEST or math.isnan(value):
        raise ValueError(f"its column {name} holds {value!r}, which is no finite number")
    return value


def numbers(name: str, values: Iterable[Any]) -> list[Any]:
    """Each is a number, or None for unknown."""
    return [None if value is None else _number(name, value) for value in values]


def column(name: str, figure: Figure, values: Iterable[Any], rows: int) -> list[Any]:
    """One that is still to be merged."""
    found: list[Any]
    if figure.merge == "histogram":
        found = [
            each and {_BUCKETS[_BUCKETS.index(i)]: operator.index(n) for i, n in each.items()}
            for each in values
        ]
    elif adds_up(figure):
        found = [_number(name, value) for value in values]
    else:
        found = numbers(name, values)
    if len(found) != rows:
        raise ValueError(f"its column {name} has {len(found):,} value(s) for {rows:,} row(s)")
    return found


def summary(filled: Summary) -> None:
    filled.data = json.loads(json.dumps(filled.data, allow_nan=False))
    json.dumps([vars(chart) for chart in filled._charts], allow_nan=False)
    for name in ("notes", "lines"):
        texts = getattr(filled, name)
        if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
            raise TypeError(f"summary.{name} is no list of texts")
    filled.sampled, filled.empty_text = set(filled.sampled), str(filled.empty_text)


def batch(events: Batch, process: Process) -> None:
    import numpy as np

    ranges = {
        "type": range(Batch.TOTAL + 1),
        "time": range(2**61),
        "value": range(2**61),
        "name": range(len(process._catalogue.names)),
        "argument": range(len(events.arguments)),
        "track": range(2**63),
    }
    for name, allowed in ranges.items():
        values = np.asarray(getattr(events, name), np.int64)
        inside = (values >= 0) & (values <= allowed.stop - 1)
        if values.shape != (len(events.type),) or not inside.all():
            raise ValueError(f"a batch's {name} has a wrong length, or a value out of range")
        setattr(events, name, values)
    events.total = np.asarray(events.total, float)
    if events.total.shape != (len(events.type),) or not np.isfinite(events.total).all():
        raise ValueError("a batch's total has a wrong length, or a value that is not finite")
    if not np.isin(events.track, [*process._tracks.values()]).all():
        raise ValueError("a batch's track did not come from `process.track`")
    types = {type(value) for each in events.arguments for value in each.values()}
    if events.arguments[0] or not types <= {str, int, bool}:
        raise TypeError("a batch's arguments start with {}, and hold texts, integers and booleans")
