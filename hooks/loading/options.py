"""A tool's options, from the variables PYROCTX_<TOOL>_<OPTION>."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from pyroctx.hooks.loading.selection import Selected
from pyroctx.hooks.plugin import ConfigError, Option
from pyroctx.support import entry_points, numbers, variables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def variable(tool: str, option: str) -> str:
    return f"{variables.PREFIX}{tool}_{option}".upper().replace("-", "_")


def declared(tool: Selected) -> Mapping[str, Option] | None:
    """The tool's `pyroctx_options`, or None if it has none. Raises ConfigError."""
    options = getattr(tool.plugin, "pyroctx_options", None)
    if options is None or (
        isinstance(options, Mapping) and all(isinstance(each, Option) for each in options.values())
    ):
        return options
    raise ConfigError(
        f"{tool.name}: pyroctx_options must map each name to an Option,"
        ' as in {"bins": Option(20, "how many bins")}.'
    )


def read(name: str, option: Option) -> Any:
    """The value of the variable `name`, or the option's default."""
    text = variables.get(name)
    try:
        return _convert(text, option) if text else option.default
    except ValueError as error:
        raise ConfigError(f"{name}: bad value {text!r}: {error}.") from None


def _convert(text: str, option: Option) -> Any:
    if option.parse:
        return option.parse(text)
    if option.choices:
        by_case = {choice.lower(): choice for choice in option.choices}
        if text.lower() not in by_case:
            raise ValueError(f"use one of {', '.join(option.choices)}")
        return by_case[text.lower()]
    if isinstance(option.default, bool):
        return variables.parse_switch(text)
    if not isinstance(option.default, int | float):
        return text
    whole = isinstance(option.default, int)
    try:
        return numbers.parse_whole(text) if whole else numbers.parse(text, infinite=True)
    except ValueError:
        raise ValueError("use a whole number" if whole else "use a number") from None


def options_of(tool: Selected) -> dict[str, Any]:
    """The options' values. A tool that declares none gets every PYROCTX_<TOOL>_* as text."""
    if (known := declared(tool)) is not None:
        return {name: read(variable(tool.name, name), option) for name, option in known.items()}
    prefix = variable(tool.name, "")
    given = (name for name in os.environ if name.startswith(prefix))
    return {name.removeprefix(prefix).lower(): variables.get(name) for name in given}


def warn_misspelt(chosen: Sequence[Selected]) -> None:
    """Warn of each variable that looks like ours and is no option of these tools and sources."""
    unknown = variables.unknown()
    known = [*variables.KNOWN]
    for each in chosen:
        names = (*variables.FILTER_OPTIONS, *(declared(each) or ()))
        known += [variable(each.name, name) for name in names]
    if not (unknown := [name for name in unknown if name not in known]):
        return
    # We cannot check the options of a tool that was not imported, or that declares none.
    unchecked = {name for group in ("tools", "sources") for name in entry_points.installed(group)}
    unchecked |= {each.name for each in chosen}
    prefixes = {variable(name, "") for name in unchecked}
    prefixes -= {variable(each.name, "") for each in chosen if declared(each) is not None}
    for name in unknown:
        if not name.startswith(tuple(prefixes)):
            variables.warn_misspelt(name, known)
