"""The kinds of event. They are defined once, in the table PYROCTX_EACH_KIND of pyroctx.h."""

import os

with open(os.path.join(os.path.dirname(__file__), "include/pyroctx.h"), encoding="utf-8") as _file:
    # Each line is: X(CONSTANT, "name", is_span)
    _TABLE = [line.split('"') for line in _file if line.startswith("    X(PYROCTX_")]

NAMES: tuple[str, ...] = tuple(name for _, name, _ in _TABLE)  # by their numbers in C and in files
SPANS = frozenset(name for _, name, rest in _TABLE if rest.startswith(", true"))
