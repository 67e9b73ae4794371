"""The records of one hotspots file. docs/formats.md describes them, and store.c writes them."""

from __future__ import annotations

import struct
from array import array

from pyroctx.reports import BadFile, File

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    Function = tuple[str, str]  # its name and its file
    Path = tuple[tuple[str, ...], str]  # the names, and the kind of the last

PATH, PYTHON, NATIVE, WAITING = range(4)
_TOTALS_RECORD, _FUNCTION_RECORD, _NODES_RECORD = 64, 65, 66
_TOTALS = struct.Struct("<6Q")
_SIZES = struct.Struct("<II")
_USED = struct.Struct("<Q")
_NODE = struct.Struct("<IIIIQ")
_LONGEST_NS = 2**62
_DEEPEST = 1024


class Samples:
    """A tree of stacks. Node 0 stands for none, and a node's parent comes before it."""

    def __init__(self, file: File) -> None:
        """Raises BadFile."""
        self._file = file
        self.period_ns = self.periods = self.ticks = self.torn = self.shortened = self.lost = 0
        self.functions: list[Function] = [("", "")]
        self.parents, self.whats, self.lines = (array("I", [0]) for _ in range(3))
        self.sorts, self.counts = array("B", [PATH]), array("Q", [0])
        self._depths = array("H", [0])
        try:
            blocks = [each for each in file.records if not self._read_other(*each)]
            for _, offset, size in blocks:
                (used,) = _USED.unpack(self._bytes(offset, _USED.size, size))
                nodes = self._bytes(offset + _USED.size, used * _NODE.size, size - _USED.size)
                if not all(map(self._add, _NODE.iter_unpack(nodes))):
                    break
            total = sum(self.counts) + self.lost
            if total * self.period_ns > _LONGEST_NS or (total and not self.period_ns):
                raise ValueError("its counts are impossible")
        except ValueError as error:
            raise BadFile(f"damaged: {error}") from None

    def _bytes(self, offset: int, size: int, room: int) -> bytes:
        if size > room:
            raise ValueError(f"the record near byte {offset} is too short")
        return self._file.data[offset : offset + size]

    def _read_other(self, kind: int, offset: int, size: int) -> bool:
        """False for a block of nodes."""
        if kind == _TOTALS_RECORD:
            totals = _TOTALS.unpack(self._bytes(offset, _TOTALS.size, size))
            self.period_ns, self.periods, self.ticks, self.torn, self.shortened, self.lost = totals
        elif kind == _FUNCTION_RECORD:
            name, file = _SIZES.unpack(self._bytes(offset, _SIZES.size, size))
            text = self._bytes(offset + _SIZES.size, name + file, size - _SIZES.size)
            self.functions.append((_text(text[:name]), _text(text[name:])))
        return kind != _NODES_RECORD

    def _add(self, node: tuple[int, int, int, int, int]) -> bool:
        parent, what, line, sort, count = node
        if sort == PATH:
            is_sound, is_known = not parent, not what or what in self._file.paths
        else:
            is_sound = sort <= WAITING and 0 < parent < len(self.sorts)
            is_sound = is_sound and self.sorts[parent] <= PYTHON and self._depths[parent] < _DEEPEST
            is_known = what < len(self.functions)
        # A job that is running may have added the node, and its name, since the file was opened.
        if not is_sound or (not is_known and self._was_finished()):
            raise ValueError(f"node {len(self.sorts)} of its stacks is impossible")
        if is_known:
            self.parents.append(parent)
            self.whats.append(what)
            self.lines.append(line)
            self.sorts.append(sort)
            self.counts.append(count)
            self._depths.append(self._depths[parent] + 1)
        return is_known

    def _was_finished(self) -> bool:
        return self._file.state == "finished"

    def counted(self) -> Iterator[tuple[int, int]]:
        """Each node that has samples, and how many."""
        return ((node, count) for node, count in enumerate(self.counts) if count)

    def path(self, number: int) -> Path:
        """Without the names that a filter hides."""
        found = []
        while number:
            number, name, kind, hidden = self._file.paths[number]
            if not hidden:
                found.append((name, kind))
        return tuple(name for name, _ in reversed(found)), found[0][1] if found else ""


def _text(data: bytes) -> str:
    return data.decode("utf-8", "backslashreplace")
