"""What the pages of `diff` and `scaling` share."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from pyroctx.reports import notes
from pyroctx.reports.model import Row
from pyroctx.reports.render import labels
from pyroctx.reports.views import View
from pyroctx.support.terminal import printable

ROWS = 10_000  # unless --top says otherwise
SCRIPTS = ("axes.js", "compare.js")
STYLES = ("panels.css", "compare.css")
_WIDEST_PATH = 80


def named(rows: Sequence[Row], figures: Sequence[Row]) -> dict[str, Any]:
    """Each row's figures, with its label and its path. A path has numbers, which index `names`."""
    numbers: dict[str, int] = {}
    kinds = Counter(tuple(row["path"]) for row in rows)
    texts = [
        label + f" ({row['kind']})" * (kinds[tuple(row["path"])] > 1)
        for row, label in zip(rows, labels.paths(rows, _WIDEST_PATH), strict=True)
    ]
    found = [
        {"label": label, "path": [numbers.setdefault(name, len(numbers)) for name in row["path"]]}
        | each
        for row, label, each in zip(rows, texts, figures, strict=True)
    ]
    return {"names": [*map(printable, numbers)], "rows": found}


def choices(view: View, filter: re.Pattern[str] | None) -> list[str]:
    """Notes on what the user's options left out. A page is read far from its command."""
    said = [f"--ranks kept only {notes.rank_list(view.ranks)}."] * bool(view.ranks)
    said += [f"--filter kept only the paths that match {filter.pattern!r}."] if filter else []
    return said + ["--flat: a row is a name, whoever called it, so rows overlap."] * view.flat
