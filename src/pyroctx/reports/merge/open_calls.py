"""How long the calls that have not ended had been open, up to their process's last sign of life."""

from __future__ import annotations

import time

from pyroctx.reports.figure import ALWAYS_SHOWN, Figure, changed
from pyroctx.reports.model import OPEN_TIME
from pyroctx.reports.read.files import File
from pyroctx.reports.read.reader import Part

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

COLUMN = "open_ns"
_FIGURE = changed(
    Figure("ns", inclusive=True, priority=ALWAYS_SHOWN, hide_zeros=True, diff=False, flame=False),
    role=OPEN_TIME,
)
_FILE_MADE_WITHIN_NS = 60 * 10**9  # of the first begin in it
_NEXT_BEAT_WITHIN_NS = 2 * 10**9


def open_time(file: File, now: int, count: int, since: int) -> int:
    """Of `count` calls together, whose begins add up to `since`.

    The writer takes no lock. If it was caught between two stores, that makes no sense and is 0.
    """
    total = (count * now - since) % 2**64
    return total if total <= count * (now - file.start_ns + _FILE_MADE_WITHIN_NS) else 0


def last_sign(file: File, opened: Iterable[tuple[int, int]]) -> int:
    """The last heartbeat, or a later begin among `opened`, which has each row's count and sum."""
    # Anything later could be the sum of two begins, of which one is not counted yet.
    limit = max(2 * (file.start_ns - _FILE_MADE_WITHIN_NS), file._alive_ns + _NEXT_BEAT_WITHIN_NS)
    begins = (since for count, since in opened if count == 1 and since < limit)
    return max(file.start_ns, file._alive_ns, *begins)


def add_column(part: Part, figures: dict[str, Figure], state: str) -> int:
    """For a tool that says what is open. Returns the time up to which the file tells."""
    file, columns = part.file, part.columns
    names = {figure.role: name for name, figure in figures.items()}
    tells = "open" in names and "open_since" in names and COLUMN not in columns
    opened = {}
    if tells and any(counts := columns[names["open"]]):
        pairs = enumerate(zip(counts, columns[names["open_since"]], strict=True))
        opened = {row: (int(n), int(since or 0)) for row, (n, since) in pairs if (n or 0) > 0}
    is_here = state == "running"
    now = file._end_ns or (time.monotonic_ns() if is_here else last_sign(file, opened.values()))
    if tells:
        times = [0] * len(part._nodes)
        for row, (count, since) in opened.items():
            times[row] = open_time(file, now, count, since)
        columns[COLUMN], figures[COLUMN] = times, _FIGURE
    return now
