"""The gpu tool's own records, as rows.h declares them, and a check of its columns."""

import struct

from pyroctx.reports import BadFile, Part

_RULES_1 = {
    **dict.fromkeys(["_launches", "_calls", "_pair_ns"], "sum"),
    "device_ns": "tree",
    "_shortest": "min",
    "_longest": "max",
    "_squares": "real",
}
_RULES_2 = _RULES_1 | {"_bytes": "sum", "_durations": "histogram"}
_RULES_3 = _RULES_2 | {
    **dict.fromkeys(["_covered", "_cut_ns", "_cut_launches"], "sum"),
    "device_idle_ns": "tree",
}

MISSED, DEVICE, WINDOWS = 64, 65, 66
_LAYOUTS = {MISSED: "<3Q", DEVICE: "<6Q", WINDOWS: "<2Q"}


def read(part: Part) -> dict[int, list[tuple[int, ...]]]:
    """The fields of each record, by its type. Raises BadFile."""
    file = part.file
    rules = {0: _RULES_1, 1: _RULES_1, 2: _RULES_2}.get(file.version, _RULES_3)
    if not file.columns.items() >= rules.items() or any(
        min(filter(None, part.columns[name]), default=0) < 0
        for name, rule in rules.items()
        if rule != "histogram"
    ):
        raise BadFile("damaged: its columns are not the gpu tool's")
    found: dict[int, list[tuple[int, ...]]] = {kind: [] for kind in _LAYOUTS}
    for kind, offset, size in file.records:
        if kind == MISSED or (kind in _LAYOUTS and rules is _RULES_3):
            if size < struct.calcsize(_LAYOUTS[kind]):
                raise BadFile(f"damaged: the record at byte {offset} is too short")
            found[kind].append(struct.unpack_from(_LAYOUTS[kind], file.data, offset))
    return found
