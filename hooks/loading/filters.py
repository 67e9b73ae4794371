"""The options that every tool has: which names it hears, and how many of their calls."""

import contextlib
import re
import warnings
from collections.abc import Callable
from typing import Any

from pyroctx.hooks.loading import options
from pyroctx.hooks.plugin import ConfigError, Option
from pyroctx.support import numbers, variables

_PIECE = re.compile(
    r"\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^]])*\]|\(\?:?|(?:[*+?]|\{(?:\d+,?\d*|,\d*)\})[?+]?|.",
    re.DOTALL,
)
_TO_POSIX = {r"\d": "[0-9]", r"\D": "[^0-9]", r"\A": "^", r"\Z": "$", "(?:": "(", r"\t": "\t"}
# Escaped, these are anchors in C. Names of C++ templates are full of the first two.
_TO_POSIX |= {f"\\{sign}": sign for sign in "<>`'"}
_IN_SET = re.compile(r"\\.|\[:\w+:\]|.-[^\\]|.", re.DOTALL)
_CLASSES = {r"\d": "0-9", r"\w": "[:alnum:]_", r"\s": "[:space:]", r"\t": "\t"}
_ANY_CASE = "(?i)"  # filter.c knows it too


def _refuse(piece: str) -> ValueError:
    return ValueError(f"POSIX regular expressions, which pyroctx uses, have no {piece!r}")


def _set_to_posix(piece: str) -> str:
    """POSIX has no escapes between brackets: there, a sign is itself by its place."""
    opening = "[^" if piece.startswith("[^") else "["
    members = []
    for member in _IN_SET.findall(piece[len(opening) : -1]):
        if member[0] == "\\" and member not in _CLASSES:
            if member[1].isalnum():
                raise _refuse(f"{member} in [ ]")
            member = member[1]
        members.append(_CLASSES.get(member, member))
    if "-" in members[1:-1] and r"\-" not in piece:
        raise _refuse(f"range with an escape, as in {piece}")
    members.sort(key=lambda member: {"]": -1, "[": 1, "^": 2, "-": 3}.get(member, 0))
    return opening + "".join(f"[.{each}.]" if each in "^-" else each for each in members) + "]"


def _to_posix(pattern: str) -> str:
    """The bus matches in C, where Python cannot run. What would differ there is refused."""
    pieces = [_ANY_CASE] if pattern.startswith(_ANY_CASE) else []
    for piece in _PIECE.findall(pattern.removeprefix(_ANY_CASE)):
        if piece[0] == "[":
            piece = _set_to_posix(piece)
        elif piece in _TO_POSIX:
            piece = _TO_POSIX[piece]
        elif piece == "{":  # no repeat, as in the name of a lambda
            piece = r"\{"
        elif piece[0] in "*+?{":
            if piece[1:].endswith("+"):
                raise _refuse(piece)
            # Only whether it matches counts, so a lazy repeat is as good as a greedy one.
            piece = piece[0] + piece[1:].removesuffix("?")
        elif piece == "(?" or (piece[1:].isalnum() and piece[1] not in "wWsSbB"):
            raise _refuse(piece)
        pieces.append(piece)
    return "".join(pieces)


def _pattern(text: str) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):  # of what [[ may mean in a later Python
            re.compile(re.sub(r"(?<=.)\[:\w+:\]", "a", text))
    except re.error as error:
        hint = "; for any text, write .* and not *" if text.startswith("*") else ""
        raise ValueError(f"it is no regular expression ({error}){hint}") from None
    _to_posix(text)
    return text


def _every(text: str) -> int:
    digits = re.sub(r"(?<=\d)[,_ ](?=\d{3}\b)", "", text)
    if not digits.isdecimal() or not 0 < int(digits) < 2**63:
        raise ValueError("use a whole number from 1 up")
    return int(digits)


def _share(text: str) -> float:
    with contextlib.suppress(ValueError):
        share = numbers.parse(text.removesuffix("%")) / (100 if "%" in text else 1)
        if 0 < share <= 1:
            return share
    raise ValueError("use a share above 0 and up to 1, such as 0.1 or 10%")


OPTIONS = {
    "include": Option(None, "hear only names in which this expression is found", parse=_pattern),
    "exclude": Option(None, "hear no name in which this expression is found", parse=_pattern),
    "every": Option(1, "hear one in this many calls on each path", parse=_every),
    "share": Option(1.0, "hear this share of the calls, drawn at random", parse=_share),
    "seed": Option(0, "the seed of that draw"),
}


def filter_of(tool: str) -> dict[str, Any]:
    """The options that are set, by the tool's own variable or else by the one for all tools."""
    chosen = {}
    own = {name for name in OPTIONS if variables.get(options.variable(tool, name))}
    if own & {"every", "share"}:  # its own way to sample replaces the general one
        own |= {"every", "share"}
    for name, option in OPTIONS.items():
        general = variables.PREFIX + name.upper()
        value = options.read(options.variable(tool, name) if name in own else general, option)
        if value != option.default:
            chosen[name] = value
    if "every" in chosen and "share" in chosen:
        raise ConfigError(f"{tool}: both EVERY and SHARE are set. Sample by one of them.")
    return chosen


_FOR_THE_BUS: dict[str, Callable[[Any], object]] = {
    "include": _to_posix,
    "exclude": _to_posix,
    "every": int,
    "share": lambda share: max(1, round(share * 2**32)),
    "seed": lambda seed: seed % 2**64,
}


def bus_settings(chosen: dict[str, Any]) -> dict[str, object]:
    return {f"pyroctx.{name}": _FOR_THE_BUS[name](value) for name, value in chosen.items()}
