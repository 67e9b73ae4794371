"""The labels and the paths that a file defines."""

from __future__ import annotations

import functools
import struct

from pyroctx.hooks.kinds import NAMES

ROOT = 0
LABEL, PATH = 2, 3  # the types of their records
_MAX_DEPTH = 512
_LABEL_RECORD = struct.Struct("<8xII")
_PATH_RECORD = struct.Struct("<8xIIIHH")
_MOST_REMEMBERED = 10_000  # records; a larger file's would stay in the memory of the user's process

# Parents before children: the parent's id, name, kind, and whether a filter excludes it.
Paths = dict[int, tuple[int, str, str, bool]]


class BadName(Exception):
    """Its arguments are the index of the record, and what reading that raised."""


def read(records: list[bytes]) -> tuple[dict[int, str], Paths, set[str]]:
    """The labels, the paths, and what this version does not know of them. Raises BadName."""
    parse = _parse if len(records) <= _MOST_REMEMBERED else _parse.__wrapped__
    labels, paths, unknown = parse(tuple(records))
    return labels.copy(), paths.copy(), unknown.copy()


@functools.lru_cache(2)  # the ranks of a job mostly have the same
def _parse(records: tuple[bytes, ...]) -> tuple[dict[int, str], Paths, set[str]]:
    labels: dict[int, str] = {}
    paths: Paths = {}
    depths, unknown = {ROOT: 0}, set()
    for index, record in enumerate(records):
        try:
            if record[4] == LABEL:
                number, size = _LABEL_RECORD.unpack_from(record)
                if len(text := record[_LABEL_RECORD.size :][:size]) < size:
                    raise ValueError("its text is longer than it is")
                labels[number] = text.decode("utf-8", "backslashreplace")
                continue
            number, parent, label, kind, hidden = _PATH_RECORD.unpack_from(record)
            depth = depths[parent] + 1
            if number in depths or depth > _MAX_DEPTH or hidden > 1:
                raise ValueError("its path is impossible")
            depths[number] = depth
            if kind >= len(
                NAMES
            ):  # it stays in the tree, so that its descendants keep their places
                unknown.add(f"paths of kind {kind}")
            named = NAMES[kind] if kind < len(NAMES) else f"unknown {kind}"
            paths[number] = parent, labels[label], named, hidden == 1
        except (ValueError, LookupError, struct.error) as error:
            raise BadName(index, error) from None
    return labels, paths, unknown
