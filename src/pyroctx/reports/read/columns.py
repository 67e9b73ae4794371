"""A file's columns: how it declares them, and how their values are stored. See docs/formats.md."""

from __future__ import annotations

import functools
import math
import struct
from array import array

from pyroctx.reports.figure import Figure
from pyroctx.reports.units import DECLARED, unit_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

MAX_COLUMNS = 256
_ALL_BITS, _ALL_WIDE_BITS, _SIGN = 2**64 - 1, 2**128 - 1, 2**63
_MERGES = {"real": "sum"} | {rule: rule for rule in ("sum", "tree", "min", "max", "histogram")}
_MIXABLE = ("sum", "tree", "min", "max")


class Declared:
    """One entry of `columns`. It has no `figure` if this version does not know a word of it."""

    def __init__(self, entry: str) -> None:
        self.name, self.rule, *options = entry.split(":")
        words = self.rule, *options
        # Bytes that are no UTF-8 come as escapes.
        if not self.name or not all(w and w.isprintable() and "\\" not in w for w in words):
            raise ValueError(entry)
        self.mixed = "mixed" in options
        self.wide = "wide" in options and not self.mixed
        self.words = 1 + self.mixed + self.wide
        unit = next((option for option in options if option in DECLARED), unit_of(self.name))
        known = unit, "inclusive", *["mixed"] * (self.rule in _MIXABLE)
        known += ("wide",) * (self.wide and self.rule in ("min", "max"))
        self.unknown = [self.rule] * (self.rule not in _MERGES)
        self.unknown += (option for option in options if option not in known)
        self.figure = None
        if not self.unknown:
            self.figure = Figure(unit, _MERGES[self.rule], "inclusive" in options)


@functools.lru_cache(64)  # the files of a run say the same
def declarations(text: str) -> tuple[Declared, ...]:
    """Raises ValueError."""
    entries = text.split()
    found = tuple(map(Declared, entries[:MAX_COLUMNS]))
    if len({each.name for each in found}) != len(entries):
        raise ValueError(text)
    return found


def _reals(stored: memoryview) -> Sequence[float]:
    values = array("d", stored.tobytes())
    # With room to spare, so that no sum over files overflows.
    if not math.isfinite(sum(map(abs, values)) * 2.0**64):
        raise ValueError
    return values


def _extreme(rule: str, whole: int, real: int) -> float | None:
    """Each word is a key that sorts as its number does, so the writer needs only one comparison."""
    flip = _ALL_BITS if rule == "min" else 0
    found: list[float] = [(whole ^ flip) - _SIGN] if whole else []
    if real:
        key = real ^ flip
        found += struct.unpack("d", struct.pack("Q", key ^ (_SIGN if key & _SIGN else _ALL_BITS)))
        if not math.isfinite(found[-1]):
            raise ValueError
    return (min if rule == "min" else max)(found, default=None)


def decode(column: Declared, words: memoryview, first: int, stride: int) -> Sequence[Any]:
    """The column's value in each row, from the words of all rows. None means no value.

    Raises ValueError for what is no number.
    """
    stored, rule = words[first::stride], column.rule
    if rule == "histogram":
        return [None] * len(stored)
    if rule == "real":
        return _reals(stored)
    if rule in ("sum", "tree"):
        wholes = array("q", stored.tobytes())
        if not column.mixed:
            return wholes
        pairs = zip(wholes, _reals(words[first + 1 :: stride]), strict=True)
        return [whole + real if real else whole for whole, real in pairs]
    if column.mixed:
        return [
            _extreme(rule, *keys) for keys in zip(stored, words[first + 1 :: stride], strict=True)
        ]
    if column.wide:
        halves = zip(stored.tolist(), words[first + 1 :: stride].tolist(), strict=True)
        if rule == "min":
            return [
                _ALL_WIDE_BITS - (high << 64 | low) if high or low else None for high, low in halves
            ]
        return [high << 64 | low or None for high, low in halves]
    if rule == "min":
        return [word ^ _ALL_BITS if word else None for word in stored.tolist()]
    return array("Q", stored.tobytes())
