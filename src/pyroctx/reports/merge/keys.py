"""Chooses each column's key in a report's rows, so that no two tools' columns collide."""

from __future__ import annotations

from collections import Counter

from pyroctx.reports.merge.tool import Tool
from pyroctx.reports.model import OWN_KEYS
from pyroctx.reports.read import histograms, readers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence


def standard(tools: Sequence[Tool]) -> list[Tool]:
    """The built-in tools, whose keys never change. One that ran twice counts once."""
    first = {tool.format: tool for tool in reversed(tools) if tool.built_in}
    return [tool for tool in tools if first.get(tool.format) is tool]


def names(tool: Tool) -> Iterator[str]:
    """The columns that the tool may show, in their order."""
    for name in tool.described | tool.figures:
        if name.startswith("_"):
            continue
        if (tool.figures.get(name) or tool.described[name]).merge == "histogram":
            yield from (histograms.percentile_name(name, each) for each in histograms.PERCENTILES)
        else:
            yield name


def assign(tools: Sequence[Tool]) -> dict[Tool, dict[str, str]]:
    """Each column gets the shortest key that no other could have, whatever the order of files."""
    ours = standard(tools)
    keys = {tool: {name: name for name in names(tool)} for tool in tools}
    others = [
        (tool, name)
        for tool in tools
        for name in keys[tool]
        if tool not in ours or name not in tool.described
    ]
    reserved = {*OWN_KEYS}
    # No built-in reader's column has a dot, so names like count.bytes need no reader imported.
    if any("." not in name for _, name in others):
        reserved.update(*(reader.columns for reader in readers.built_in().values()))
    choices = {}
    for tool, name in others:
        owner = tool.name if tool.built_in else tool.short_format
        shortest = f"{owner}.{name}" if name in reserved else name
        longer = (f"{prefix}.{name}" for prefix in (tool.name, tool.format))
        choices[tool, name] = list(dict.fromkeys([shortest, *longer]))
    wanted = Counter(key for each in choices.values() for key in each)
    for (tool, name), each in choices.items():
        longest = f"{tool.format}.{tool.name}.{name}"
        keys[tool][name] = next((key for key in each if wanted[key] == 1), longest)
    return keys
