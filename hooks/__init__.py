"""The bus, and the choice of tools. What is imported here is public; the modules are private."""

from pyroctx.hooks._bus import Row
from pyroctx.hooks.imports import when_imported
from pyroctx.hooks.plugin import Column, ConfigError, Native, Option, Run, Unavailable, echo

__all__ = [
    "Column",
    "ConfigError",
    "Native",
    "Option",
    "Row",
    "Run",
    "Unavailable",
    "echo",
    "when_imported",
]
