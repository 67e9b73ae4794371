"""One tool's file of one process. docs/formats.md describes it."""

import json
import mmap
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

VERSION = 1
SUFFIX = ".pyroctx"
KINDS = ("region", "range", "for", "reduce", "scan", "fence", "deep_copy", "gpu")
ROOT, OVERFLOW = 0, 1
MAX_DEPTH = 512

_HEADER = struct.Struct("<8sIIQQQqQQ8Q")
_PAIR = struct.Struct("<II")
_PATH = struct.Struct("<IIIHH")
_PADDING, _ABOUT, _LABEL, _PATH_RECORD, _ROW, _METADATA, _NOTE = range(7)
_FIRST_OWN = 64
_RULES = {"sum": "q", "tree": "q", "max": "Q", "min": "Q", "real": "d"}


class BadFile(Exception):
    """The file cannot be read. The message gives the cause, and not the file's name."""


@dataclass(frozen=True, slots=True)
class PathRecord:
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
    row_offsets: list[tuple[int, int]] = field(default_factory=list)

    def rows(self) -> Iterator[tuple[int, int, list[Any]]]:
        """Path, thread, and values in the order of `columns`. An empty "min" is 2**64 - 1."""
        layout = struct.Struct("<II" + "".join(_RULES[rule] for rule in self.columns.values()))
        minima = [index for index, rule in enumerate(self.columns.values()) if rule == "min"]
        for offset, size in self.row_offsets:
            if size < layout.size:
                raise BadFile(f"damaged: the row at byte {offset} is too short")
            path, thread, *values = layout.unpack_from(self.data, offset)
            if path != ROOT and path not in self.paths:
                raise BadFile(f"damaged: the row at byte {offset} has an unknown path")
            for index in minima:
                values[index] ^= 2**64 - 1
            yield path, thread, values


def open_file(path: str, image: bytes | None = None) -> RecordFile:
    """Raises BadFile. `image` stands in for what is on disk."""
    try:
        if image is not None:
            return parse(path, image)
        with open(path, "rb") as stream:
            head = stream.read(_HEADER.size)
            if len(head) < _HEADER.size:
                raise BadFile(f"truncated: {len(head)} bytes, less than a header")
            # The header first: a running job's file is then at least as long as it says.
            return parse(path, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ), head)
    except OSError as error:
        raise BadFile(error.strerror) from None


def parse(name: str, data: bytes | mmap.mmap, head: bytes | None = None) -> RecordFile:
    magic, version, format_version, used, *fields = _HEADER.unpack_from(head or data)
    if magic != b"PYROCTX\0":
        raise BadFile("not a pyroctx file")
    if version > VERSION:
        raise BadFile(f"format version {version} is newer than {VERSION}; upgrade pyroctx")
    if used > len(data):
        raise BadFile(f"truncated: {len(data)} of {used} bytes")
    pid, start_ns, wall_offset_ns, end_ns, cut, *faults = fields
    file = RecordFile(
        name, data, format_version, pid, start_ns, wall_offset_ns, end_ns, bool(cut), tuple(faults)
    )
    offset = _HEADER.size
    about: dict[str, str] = {}
    try:
        while offset < used:
            size, kind = _PAIR.unpack_from(data, offset)
            if size < _PAIR.size or size % 8 or offset + size > used:
                raise ValueError("its size is wrong")
            if kind != _PADDING:
                _read_record(file, about, kind, offset + _PAIR.size, size - _PAIR.size)
            offset += size
    except (ValueError, LookupError, struct.error) as error:
        cause = error if isinstance(error, ValueError) else "it refers to what is not there"
        raise BadFile(f"damaged: the record at byte {offset}: {cause}") from None
    _describe(file, about)
    return file


def _text(data: bytes | mmap.mmap, start: int, size: int, limit: int) -> str:
    if start + size > limit:
        raise ValueError("its text is longer than it is")
    return data[start : start + size].decode(errors="backslashreplace")


def _read_record(file: RecordFile, about: dict[str, str], kind: int, at: int, size: int) -> None:
    if kind == _ROW:
        file.row_offsets.append((at, size))
    elif kind == _PATH_RECORD:
        number, parent, label, path_kind, hidden = _PATH.unpack_from(file.data, at)
        depth = 1 if parent == ROOT else file.paths[parent].depth + 1
        if number == ROOT or number in file.paths or depth > MAX_DEPTH:
            raise ValueError("its path is impossible")
        name = file.labels[label]
        file.paths[number] = PathRecord(parent, name, KINDS[path_kind], bool(hidden), depth)
    elif kind == _LABEL:
        number, length = _PAIR.unpack_from(file.data, at)
        file.labels[number] = _text(file.data, at + 8, length, at + size)
    elif kind in (_ABOUT, _METADATA, _NOTE):
        key_size, value_size = _PAIR.unpack_from(file.data, at)
        key = _text(file.data, at + 8, key_size, at + size)
        value = _text(file.data, at + 8 + key_size, value_size, at + size)
        if kind == _NOTE:
            file.notes.append(value)
        else:
            (about if kind == _ABOUT else file.metadata)[key] = value
    elif kind >= _FIRST_OWN:
        file.own.append((kind, at, size))
    else:
        raise ValueError(f"its type, {kind}, is unknown")


def _describe(file: RecordFile, about: dict[str, str]) -> None:
    try:
        file.format = about["format"]
        file.run = dict(json.loads(about["run"] or "{}"))
        file.columns = dict(column.split(":") for column in about["columns"].split())
        valid = _RULES.keys() >= set(file.columns.values())
    except (KeyError, TypeError, ValueError, RecursionError):
        valid = False
    if not valid:
        raise BadFile("damaged: it does not say what it holds")
