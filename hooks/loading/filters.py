"""The options that every tool has: which names it receives, and how many of their calls."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable

from pyroctx.hooks.loading import options
from pyroctx.hooks.plugin import ConfigError, Option
from pyroctx.support import numbers, variables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _to_posix(text: str) -> str:
    from pyroctx.hooks.loading import posix_regex

    return posix_regex.translate(text)


def _pattern(text: str) -> str:
    from pyroctx.hooks.loading import posix_regex

    posix_regex.check(text)
    return text


def _whole(text: str, least: int) -> int:
    with contextlib.suppress(ValueError):
        if least <= (number := numbers.parse_whole(text)) < 2**63:
            return number
    raise ValueError(f"use a whole number from {least} up")


def _share(text: str) -> float:
    with contextlib.suppress(ValueError):
        share = numbers.parse(text.removesuffix("%")) / (100 if "%" in text else 1)
        if 0 < share <= 1:
            return share
    raise ValueError("use a share above 0 and up to 1, such as 0.1 or 10%")


OPTIONS = {
    "include": Option(None, "keep only names that match this regular expression", parse=_pattern),
    "exclude": Option(None, "leave out names that match this regular expression", parse=_pattern),
    "skip": Option(0, "leave out this many first calls of each path", parse=lambda n: _whole(n, 0)),
    "every": Option(1, "keep one in this many calls of each path", parse=lambda n: _whole(n, 1)),
    "share": Option(1.0, "keep this share of the calls, drawn at random", parse=_share),
    "seed": Option(0, "the random seed for SHARE"),
}


def filter_of(tool: str, own_options: Iterable[str]) -> dict[str, Any]:
    """The options that are set, by the tool's own variable or else by the one for all tools.

    `own_options` are those that the tool may read itself. If `skip` is among them, that variable
    stays the tool's: such tools are older than this filter.
    """
    chosen = {}
    own = {name for name in OPTIONS if variables.get(options.variable(tool, name))}
    if "skip" in map(str.lower, own_options):
        own.discard("skip")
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
    "skip": int,
    "every": int,
    "share": lambda share: max(1, round(share * 2**32)),
    "seed": lambda seed: seed % 2**64,
}


def bus_settings(chosen: dict[str, Any]) -> dict[str, object]:
    return {f"pyroctx.{name}": _FOR_THE_BUS[name](value) for name, value in chosen.items()}
