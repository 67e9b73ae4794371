"""A Python tool's `pyroctx_columns`, checked, as the text that its file declares them by."""

import re
from collections.abc import Mapping, Sequence

from pyroctx.hooks.plugin import Column, ConfigError
from pyroctx.support import variables

_UNITS = ("count", "ns", "bytes")
_RULES = ("sum", "min", "max", "histogram")
_MOST = 256  # what a file may hold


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
    """Empty if it has no columns. Raises ConfigError."""
    columns = getattr(plugin, "pyroctx_columns", {})
    if not isinstance(columns, Mapping):
        raise ConfigError('pyroctx_columns must be a dict, as in {"hits": Column("count")}.')
    if len(columns) > _MOST:
        raise ConfigError(f"it has {len(columns):,} columns, and the limit is {_MOST}.")
    return " ".join(_declaration(name, column) for name, column in columns.items())
