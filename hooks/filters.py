"""The options that every tool has: which names it hears, and how many of their calls."""

import re
from collections.abc import Callable
from typing import Any

from pyroctx.hooks import options, variables
from pyroctx.hooks.plugin import ConfigError, Option

_PIECE = re.compile(r"\\.|\[\^?\]?(?:\[:\w+:\]|[^]])*\]|\(\?:?|[*+?}][?+]?|.", re.DOTALL)
_TO_POSIX = {r"\d": "[0-9]", r"\D": "[^0-9]", r"\A": "^", r"\Z": "$", "(?:": "("}


def _to_posix(pattern: str) -> str:
    """The bus matches in C, where Python cannot run. What would differ there is refused."""
    pieces = []
    for piece in _PIECE.findall(pattern):
        if piece[0] == "[":
            piece = piece.replace(r"\d", "0-9").replace(r"\w", "[:alnum:]_")
            piece = piece.replace(r"\s", "[:space:]").replace(r"\.", ".")
            unknown = "\\" in piece
        else:
            piece = _TO_POSIX.get(piece, piece)
            escapes_letter = piece[0] == "\\" and piece[1:].isalpha() and piece[1] not in "wWsSbB"
            unknown = piece == "(?" or escapes_letter
        if unknown:
            raise ValueError(f"POSIX regular expressions, which pyroctx uses, have no {piece!r}")
        # Only whether it matches counts, so a lazy repeat is as good as a greedy one.
        pieces.append(piece[0] if piece[0] in "*+?}" else piece)
    return "".join(pieces)


def _pattern(text: str) -> str:
    try:
        re.compile(re.sub(r"\[:\w+:\]", "a", text))
    except re.error as error:
        raise ValueError(f"it is no regular expression ({error})") from None
    _to_posix(text)
    return text


def _every(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 2**63:
        raise ValueError("use a whole number from 1 up")
    return int(text)


def _share(text: str) -> float:
    share = float(text.removesuffix("%").replace(",", ".")) / (100 if text.endswith("%") else 1)
    if not 0 < share <= 1:
        raise ValueError("use a share above 0 and up to 1, such as 0.1 or 10%")
    return share


OPTIONS = {
    "include": Option(None, "hear only names in which this expression is found", parse=_pattern),
    "exclude": Option(None, "hear no name in which this expression is found", parse=_pattern),
    "every": Option(1, "hear one in this many calls of each name", parse=_every),
    "share": Option(1.0, "hear this share of the calls, drawn at random", parse=_share),
    "seed": Option(0, "the seed of that draw"),
}


def filter_of(tool: str) -> dict[str, Any]:
    """The options that are set, by the tool's own variable or else by the one for all tools."""
    chosen = {}
    for name, option in OPTIONS.items():
        own = options.variable(tool, name)
        value = options.read(own if variables.get(own) else variables.PREFIX + name.upper(), option)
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
