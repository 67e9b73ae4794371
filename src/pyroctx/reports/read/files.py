"""One tool's file of one process. docs/formats.md describes it."""

import json
import math
import mmap
import os
import stat
import struct
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

VERSION = 1
SUFFIX = ".pyroctx"
KINDS = ("region", "range", "for", "reduce", "scan", "fence", "deep_copy", "gpu")
ROOT = 0
MAX_DEPTH = 512
MAX_COLUMNS = 256
NO_MINIMUM = 2**64 - 1

_HEADER = struct.Struct("<8sIIQQQqQQ8Q")
_PAIR = struct.Struct("<II")
_PATH = struct.Struct("<IIIHH")
_PADDING, _ABOUT, _LABEL, _PATH_RECORD, _ROW, _METADATA, _NOTE = range(7)
_FIRST_OWN = 64
_MAPPED_ALONG = 4 << 20  # more than the kernel maps on either side of a page that is read
_RULES = {"sum": "q", "tree": "q", "max": "Q", "min": "Q", "real": "d"}


class BadFile(Exception):
    """The file cannot be read. The message gives the cause, and not the file's name."""


class PathRecord(NamedTuple):
    parent: int
    name: str
    kind: str
    hidden: bool  # the tool's filter excludes it
    depth: int


@dataclass
class RecordFile:
    name: str
    data: bytes | mmap.mmap
    format_version: int
    pid: int
    start_ns: int
    wall_offset_ns: int  # add it to a time in the file to get the time since 1970
    end_ns: int  # 0 if the process is running, or was killed
    cut: bool  # the disk failed, and later records are missing
    faults: tuple[int, ...]
    format: str = ""
    columns: dict[str, str] = field(default_factory=dict)  # name: how it is merged
    run: dict[str, Any] = field(default_factory=dict)
    labels: dict[int, str] = field(default_factory=dict)
    paths: dict[int, PathRecord] = field(default_factory=dict)  # parents before children
    metadata: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    own: list[tuple[int, int, int]] = field(default_factory=list)  # type, offset, size
    row_offsets: "array[int]" = field(default_factory=lambda: array("Q"))
    shortest_row: int = 2**32

    @property
    def host(self) -> str:
        return str(self.run.get("host", ""))

    @property
    def rank(self) -> int:
        return int(self.run.get("rank", 0))

    def values(self) -> tuple[Sequence[int], Sequence[int], dict[str, Sequence[Any]]]:
        """The rows by column: paths, threads, and each of `columns`.

        An empty "min" is NO_MINIMUM. A running job's values are those of this moment.
        """
        width = 1 + len(self.columns)
        size, data, packed = 8 * width, self.data, bytearray()
        if self.shortest_row < size:
            raise BadFile("damaged: a row is too short for its columns")
        for offset in self.row_offsets:
            packed += data[offset : offset + size]
        if isinstance(data, mmap.mmap):
            data.madvise(mmap.MADV_DONTNEED)  # or its pages count as the reader's memory
        ids = memoryview(packed).cast("I")
        paths, threads = (array("I", ids[at :: 2 * width].tobytes()) for at in (0, 1))
        if set(paths).difference(self.paths, [ROOT]):
            raise BadFile("damaged: a row has an unknown path")
        words = memoryview(packed).cast("Q")
        columns: dict[str, Sequence[Any]] = {}
        for at, (name, rule) in enumerate(self.columns.items(), 1):
            values = columns[name] = array(_RULES[rule], words[at::width].tobytes())
            if rule == "min":
                columns[name] = array("Q", map(NO_MINIMUM.__xor__, values))
            elif rule == "real" and not math.isfinite(sum(map(abs, values)) * 2.0**64):
                # With room to spare, so that no sum over files overflows.
                raise BadFile(f"damaged: its column {name} holds what is no number")
        return paths, threads, columns

    def forget(self, offset: int) -> None:
        """Take what was read near `offset` out of resident memory, with the pages around it."""
        if isinstance(self.data, mmap.mmap):
            start = max(0, offset - _MAPPED_ALONG) // mmap.PAGESIZE * mmap.PAGESIZE
            self.data.madvise(mmap.MADV_DONTNEED, start, 2 * _MAPPED_ALONG)

    def has_finished(self) -> bool:
        """As of now, where `end_ns` is as of opening."""
        return bool(_HEADER.unpack_from(self.data)[7])


def open_file(path: str, image: bytes | None = None) -> RecordFile:
    """Raises BadFile. `image` stands in for what is on disk."""
    if image is not None:
        return parse(path, image)
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):  # opening a pipe would wait for ever
            raise BadFile("not a regular file")
        with open(path, "rb", buffering=0) as stream:
            # The header first: a running job's file is then at least as long as it says.
            head = stream.read(_HEADER.size)
            if len(head) < _HEADER.size:
                return parse(path, head)
            return parse(path, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ), head)
    except OSError as error:
        raise BadFile(error.strerror) from None


def parse(name: str, data: bytes | mmap.mmap, head: bytes | None = None) -> RecordFile:
    if len(data) < _HEADER.size:
        raise BadFile(f"truncated: {len(data)} bytes, less than a header")
    magic, version, format_version, used, *fields = _HEADER.unpack_from(head or data)
    pid, start_ns, wall_offset_ns, end_ns, cut, *faults = fields
    if magic != b"PYROCTX\0":
        raise BadFile("not a pyroctx file")
    if version > VERSION:
        raise BadFile(f"format version {version} is newer than {VERSION}; upgrade pyroctx")
    if used > len(data):
        raise BadFile(f"truncated: {len(data)} of {used} bytes")
    if not version or not 0 < pid < 2**31 or cut > 1 or max(start_ns, end_ns) >= 2**63:
        raise BadFile("damaged: its header is impossible")
    file = RecordFile(
        name, data, format_version, pid, start_ns, wall_offset_ns, end_ns, bool(cut), tuple(faults)
    )
    _describe(file, _read_records(file, used))
    return file


def _text(data: bytes | mmap.mmap, start: int, size: int, limit: int) -> str:
    if start + size > limit:
        raise ValueError("its text is longer than it is")
    return data[start : start + size].decode("utf-8", "backslashreplace")


def _read_records(file: RecordFile, used: int) -> dict[str, str]:
    """Returns what the file says about itself. A large run spends most of its time in this loop."""
    data, paths, labels, pair = file.data, file.paths, file.labels, _PAIR.unpack_from
    about: dict[str, str] = {}
    offset = _HEADER.size
    try:
        while offset < used:
            size, kind = pair(data, offset)
            at, end = offset + 8, offset + size
            if size < 8 or size % 8 or end > used:
                raise ValueError("its size is wrong")
            if kind == _PADDING:
                pass
            elif kind == _ROW:
                file.row_offsets.append(at)
                if size - 8 < file.shortest_row:
                    file.shortest_row = size - 8
            elif kind == _PATH_RECORD:
                number, parent, label, path_kind, hidden = _PATH.unpack_from(data, at)
                depth = paths[parent].depth + 1 if parent else 1
                if number == ROOT or number in paths or depth > MAX_DEPTH or hidden > 1:
                    raise ValueError("its path is impossible")
                fields = parent, labels[label], KINDS[path_kind], hidden == 1, depth
                paths[number] = tuple.__new__(PathRecord, fields)  # in half the time
            elif kind == _LABEL:
                number, length = pair(data, at)
                labels[number] = _text(data, at + 8, length, end)
            elif kind >= _FIRST_OWN:
                file.own.append((kind, at, size - 8))
                if offset >> 18 != end >> 18:  # a long trace would otherwise become resident
                    file.forget(offset)
            elif kind in (_ABOUT, _METADATA, _NOTE):
                key_size, value_size = pair(data, at)
                key = _text(data, at + 8, key_size, end)
                value = _text(data, at + 8 + key_size, value_size, end)
                if kind == _NOTE:
                    file.notes.append(value)
                else:
                    (about if kind == _ABOUT else file.metadata)[key] = value
            else:
                raise ValueError(f"its type, {kind}, is unknown")
            offset = end
    except (ValueError, LookupError, struct.error) as error:
        cause = error if isinstance(error, ValueError) else "it refers to what is not there"
        raise BadFile(f"damaged: the record at byte {offset}: {cause}") from None
    return about


def _is_run(run: dict[str, Any]) -> bool:
    counts = run.get("rank", 0), 0 if run.get("ranks") is None else run["ranks"]
    return (
        all(type(count) is int and 0 <= count < 2**31 for count in counts)
        and all(isinstance(run.get(key, ""), str) for key in ("tool", "host"))
        and isinstance(run.get("filter", {}), dict)
    )


def _describe(file: RecordFile, about: dict[str, str]) -> None:
    try:
        file.format = about["format"]
        file.run = dict(json.loads(about["run"] or "{}"))
        columns = about["columns"].split()
        file.columns = dict(column.split(":") for column in columns)
        valid = (
            _RULES.keys() >= set(file.columns.values())
            and len(file.columns) == len(columns) <= MAX_COLUMNS
            and _is_run(file.run)
        )
    except (KeyError, TypeError, ValueError, RecursionError):
        valid = False
    if not valid:
        raise BadFile("damaged: it does not say what it holds")
