"""A tool's options, from the variables PYROCTX_<TOOL>_<OPTION>."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

from pyroctx.hooks.loading.selection import Selected, installed
from pyroctx.hooks.plugin import ConfigError, Option
from pyroctx.support import variables


def variable(tool: str, option: str) -> str:
    return f"{variables.PREFIX}{tool}_{option}".upper().replace("-", "_")


def declared(tool: Selected) -> Mapping[str, Option] | None:
    return getattr(tool.plugin, "pyroctx_options", None)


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
    try:
        number = type(option.default)(text)
    except ValueError:
        number = math.nan
    if number != number:
        raise ValueError(
            "use a whole number" if isinstance(option.default, int) else "use a number"
        )
    return number


def options_of(tool: Selected) -> dict[str, Any]:
    """A tool that declares no options gets, as text, whatever variables have its name."""
    if (known := declared(tool)) is not None:
        return {name: read(variable(tool.name, name), option) for name, option in known.items()}
    prefix = variable(tool.name, "")
    given = (name for name in os.environ if name.startswith(prefix))
    return {name.removeprefix(prefix).lower(): variables.get(name) for name in given}


def warn_misspelt(tools: Sequence[Selected]) -> None:
    strange = variables.unknown()
    if not strange:
        return
    known = [*variables.KNOWN]
    # What we cannot judge: the options of tools that were not imported, or that declare none.
    unjudged = {variable(name, "") for name in installed()}
    for tool in tools:
        known += [variable(tool.name, name) for name in variables.FILTER_OPTIONS]
        known += [variable(tool.name, name) for name in declared(tool) or ()]
        if declared(tool) is None:
            unjudged.add(variable(tool.name, ""))
        else:
            unjudged.discard(variable(tool.name, ""))
    for name in strange:
        if name not in known and not name.startswith(tuple(unjudged)):
            variables.warn_misspelt(name, known)
