"""The kinds of event. They are defined once, in the table PYROCTX_EACH_KIND of pyroctx.h."""

import re
from pathlib import Path

_HEADER = Path(__file__).with_name("include") / "pyroctx.h"
_TABLE = re.findall(r' X\(\w+, "(\w+)", (true|false)\)', _HEADER.read_text("utf-8"))

NAMES: tuple[str, ...] = tuple(name for name, _ in _TABLE)  # by their numbers in C and in files
SPANS = frozenset(name for name, is_span in _TABLE if is_span == "true")
