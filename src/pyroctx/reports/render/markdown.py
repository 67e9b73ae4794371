"""A comparison of runs as GitHub's Markdown, for a pull request's comment.

All that comes from a run stands in code spans. Backslashes would not do: GitHub finds @mentions,
issue numbers, links and formulas in escaped text too.
"""

import re
from collections.abc import Iterable, Sequence

from pyroctx.reports import notes
from pyroctx.reports.compare.comparison import Comparison
from pyroctx.reports.compare.gate import Gate
from pyroctx.reports.render import diff, labels
from pyroctx.support.terminal import printable

# These keep a comment short. GitHub refuses one of more than 65,536 characters.
_ROWS = 30
_ITEMS = 10
_WIDEST_PATH = 100
_WIDEST_ITEM = 400


def _code(text: str) -> str:
    text = printable(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    # A renderer takes one space off each end, unless there are only spaces.
    pad = " " if text.strip() and {text[0], text[-1]} & {"`", " "} else ""
    return f"{fence}{pad}{text}{pad}{fence}"


def _list(heading: str, items: Sequence[str]) -> list[str]:
    lines = [f"- {_code(labels.shorten(each, _WIDEST_ITEM))}" for each in items[:_ITEMS]]
    if len(items) > _ITEMS:
        lines.append(f"- and {len(items) - _ITEMS:,} more")
    return [heading, "\n".join(lines)] if items else []


def _line(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _verdict(gate: Gate | None) -> list[str]:
    if not gate:
        return ["### pyroctx diff"]
    if gate.obstacles:
        return _list("### pyroctx diff: cannot judge", gate.obstacles)
    failures, doubts = (
        [f"{diff.path(row, _WIDEST_PATH)}: {diff.sentence(row, each, gate)}" for row, each in pairs]
        for pairs in (gate.failures, gate.doubts)
    )
    paths = notes.count(len({id(row) for row, _ in gate.failures}), "path")
    limit = diff.limit(gate)
    return [
        *(
            _list(f"### pyroctx diff: {paths} worse by more than {limit}", failures)
            or [f"### pyroctx diff: passed, at a limit of {limit}"]
        ),
        *_list(
            f"Above {limit}, but noise or outliers may explain it. {diff.DOUBTS_ADVICE}", doubts
        ),
    ]


def render(found: Comparison, gate: Gate | None, top: int | None) -> str:
    shown = found.rows[: top or _ROWS]
    heads, *rows = diff.cells(found, gate, shown)
    lines = [
        _line(["path", *(h if re.fullmatch("[a-z0-9 %]*", h) else _code(h) for h in heads)]),
        _line([":--", *["--:"] * (len(heads) - 1), ":--"]),
        *(
            _line([_code(path), *cells])
            for path, cells in zip(labels.paths(shown, _WIDEST_PATH), rows, strict=True)
        ),
    ]
    blocks = [
        *_verdict(gate),
        "\n".join(lines) if shown else "No path to compare.",
        *diff.left_out(found, shown),
        *diff.whole(found),
        f"Before: {_code(diff.title(found.before))}. After: {_code(diff.title(found.after))}.",
        *_list("Notes:", found.notes()),
    ]
    return "\n\n".join(blocks) + "\n"
