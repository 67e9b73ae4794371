"""Checks a Python tool's `pyroctx_columns`, and turns them into its file's declaration."""

import re
from collections.abc import Mapping, Sequence

from pyroctx.hooks.plugin import Column, ConfigError
from pyroctx.support import variables

_UNITS = ("count", "ns", "bytes")
_RULES = ("sum", "min", "max", "histogram")
_MAX_COLUMNS = 256  # the most that a file can declare


def _choice(name: str, what: str, given: object, choices: Sequence[str]) -> str:
    word = str(given).strip().lower()
    if word not in choices:
        hint = variables.suggestion(word, choices, cutoff=0.5)
        raise ConfigError(
            f"column {name!r}: there is no {what} {given!r}.{hint} Use one of {', '.join(choices)}."
        )
    return word


def _declaration(name: object, column: object) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[\w.-]+", name):
        raise ConfigError(f"column {name!r}: name it with letters, digits, '_', '.' and '-' only.")
    if not isinstance(column, Column):
        raise ConfigError(
            f'column {name!r} is {column!r}. Make it a Column, as in Column("count").'
        )
    rule = _choice(name, "merge rule", column.merge, _RULES)
    words = [name, rule, _choice(name, "unit", column.unit, _UNITS)]
    # "mixed" keeps whole numbers exact beside floats. docs/formats.md describes it.
    return ":".join(
        words + ["inclusive"] * bool(column.inclusive) + ["mixed"] * (rule != "histogram")
    )


def declared_by(plugin: object) -> str:
    """The declaration, which is empty if the tool has no columns. Raises ConfigError."""
    columns = getattr(plugin, "pyroctx_columns", {})
    if not isinstance(columns, Mapping):
        raise ConfigError('pyroctx_columns must be a dict, as in {"hits": Column("count")}.')
    if len(columns) > _MAX_COLUMNS:
        raise ConfigError(f"it has {len(columns):,} columns, and the limit is {_MAX_COLUMNS}.")
    return " ".join(_declaration(name, column) for name, column in columns.items())
