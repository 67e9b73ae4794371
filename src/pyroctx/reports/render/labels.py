"""Names and paths as text that fits a column, and in which no two different ones read alike."""

from __future__ import annotations

from pyroctx.reports.model import DEVICE_KIND
from pyroctx.support.terminal import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Hashable, Sequence

    from pyroctx.reports.model import Row

CUT = "..."
_SEPARATORS = (".", "::", "/")  # in the names of modules, functions and files
_LONGEST_WORD = 10  # of what stands before a difference, and is shown with it


def cell_len(text: str) -> int:
    """How wide a terminal draws the text. Importing rich takes longer than a whole small table."""
    if text.isascii():
        return len(text)
    from rich import cells

    return cells.cell_len(text)


def _start(text: str, width: int) -> str:
    if text.isascii():
        return text[:width]
    from rich import cells

    return cells.set_cell_size(text, width).rstrip()


def _end(text: str, width: int) -> str:
    return _start(text[::-1], width)[::-1]


def shorten(text: str, width: int) -> str:
    """Keeps the start."""
    text = printable(text[: 2 * width + 1])
    return text if cell_len(text) <= width else _start(text, width - len(CUT)) + CUT


def fit(name: str, width: int) -> str:
    """Keeps the end of a name such as `package.module.function`, and the start of any other."""
    end = printable(name[-2 * width - 1 :])
    if cell_len(end) <= width or " " in end or not any(each in end for each in _SEPARATORS):
        return shorten(name, width)
    return CUT + _end(end, width - len(CUT)).lstrip(".")


def legible(name: str, kind: str) -> str:
    if kind == DEVICE_KIND:
        from pyroctx.reports.render import kernel_names

        name = kernel_names.short(name)
    return name or '""'


def own_part(name: str, parent: str) -> str:
    """`layers.0.mlp` beneath `layers.0` is `.mlp`."""
    rest = name.removeprefix(parent)
    return rest if rest.startswith(_SEPARATORS) and rest not in _SEPARATORS else name


def _links(path: Sequence[str], kind: str) -> list[str]:
    return [*path[:-1], legible(path[-1], kind)]


def joined(path: Sequence[str], kind: str, width: int) -> str:
    """The end of a path says most, so it is the start that is cut."""
    links = _links(path, kind)
    text = ""
    for at in reversed(range(len(links))):
        name = fit(links[at], width)
        # In `layers.0/layers.0.mlp`, the parent says nothing more.
        if text and own_part(links[at + 1], links[at]) != links[at + 1]:
            continue
        if text and cell_len(f"{name}/{text}") > width:
            return f"{CUT}/{text}"
        text = f"{name}/{text}" if text else name
    return text


def _around(text: str, at: int, width: int) -> str:
    """Shows the word in which the character at `at` stands, and what else there is room for."""
    first = at
    while first > max(0, at - _LONGEST_WORD) and text[first - 1].isalnum():
        first -= 1
    head, rest = printable(text[:first][:width]), printable(text[first : first + 2 * width])
    room = width - len(CUT) * bool(first)
    if cell_len(rest) > room:
        kept = max(at - first + 1, (room - len(CUT)) // 2)
        tail = printable(text[-width:])
        rest = _start(rest, kept) + CUT + _end(tail, max(0, room - len(CUT) - kept))
    return _start(head, max(0, room - cell_len(rest))) + CUT * bool(first) + rest


def _clashes(keys: Sequence[Hashable], shown: Sequence[str]) -> list[list[int]]:
    """The groups of places in which different things read alike."""
    places: dict[str, list[int]] = {}
    for at, text in enumerate(shown):
        places.setdefault(text, []).append(at)
    return [group for group in places.values() if len({keys[at] for at in group}) > 1]


def told_apart(
    keys: Sequence[Hashable], whole: Sequence[str], shown: Sequence[str], widths: Sequence[int]
) -> list[str]:
    """`shown` has each text of `whole`, cut to its width. Things with different keys that read
    alike are cut again, around their first difference. What still reads alike is numbered.
    """
    shown = list(shown)
    for group in _clashes(keys, shown):
        low, high = min(whole[at] for at in group), max(whole[at] for at in group)
        differ_at = next((at for at, each in enumerate(low) if each != high[at]), len(low))
        for at in group if low != high else ():
            if shown[at] != printable(whole[at]):
                shown[at] = _around(whole[at], differ_at, widths[at])
    for group in _clashes(keys, shown):
        numbers: dict[Hashable, int] = {}
        for at in group:
            number = f" [{numbers.setdefault(keys[at], len(numbers) + 1)}]"
            shown[at] = fit(shown[at], widths[at] - len(number)) + number
    return shown


def paths(rows: Sequence[Row], width: int) -> list[str]:
    """Each row's path on one line."""
    return told_apart(
        [tuple(row["path"]) for row in rows],
        ["/".join(_links(row["path"], row["kind"])) for row in rows],
        [joined(row["path"], row["kind"], width) for row in rows],
        [width] * len(rows),
    )
