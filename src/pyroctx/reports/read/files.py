"""One tool's file of one process. docs/formats.md describes it."""

from __future__ import annotations

import json
import mmap
import os
import stat
import struct
from array import array

from pyroctx.reports.read import columns, counts, histogram_column, names

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

VERSION = 2
SUFFIX = ".pyroctx"
PYTHON_FORMAT = "python."  # what a Python plugin's format starts with
ROOT = names.ROOT

_HEADER = struct.Struct("<8sIIQQQqQQ8Q")
_PAIR = struct.Struct("<II")
_PADDING, _ABOUT = 0, 1
_ROW, _METADATA, _NOTE, _HISTOGRAM, _COUNT, _HISTOGRAMS = range(4, 10)
_FIRST_OWN = 64
_MAPPED_ALONG = 4 << 20  # more than the kernel maps on either side of a page that is read


class BadFile(Exception):
    """The file cannot be read. The message gives the cause, and not the file's name."""


def this_host() -> str | None:
    """None where no run can be recorded. Windows has the same name as its Linux under WSL."""
    system = os.uname() if hasattr(os, "uname") else None
    return system.nodename if system and system.sysname == "Linux" else None


def release_pages(data: bytes | mmap.mmap, *span: int) -> None:
    """Or they count as the reader's memory. `span` is a start and a length; by default, all."""
    if isinstance(data, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):  # Windows has none
        data.madvise(mmap.MADV_DONTNEED, *span)


class File:
    """docs/readers.md says which attributes are public."""

    def __init__(self, name: str, data: bytes | mmap.mmap, header: Sequence[int]) -> None:
        self.name = name
        self.data = data
        self.version, self._used, self._writer, self.start_ns, *rest = header
        # Add the offset to a time in the file to get the time since 1970. The end is 0 if the
        # process is running, or was killed. If the disk failed, the file is cut short.
        self._wall_offset_ns, self._end_ns, self._cut, *self._faults = rest
        self._alive_ns = self._faults.pop()  # the last heartbeat, or 0
        self.format = self.tool = self.host = ""
        self.pid, self.rank = self._writer, 0
        self.columns: dict[str, str] = {}  # name: its rule
        self.labels: dict[int, str] = {}
        self.paths: names.Paths = {}
        self.metadata: dict[str, str] = {}
        self.records: list[tuple[int, int, int]] = []  # the tool's own: type, offset, size
        self._ranks: int | None = None
        self._run: dict[str, Any] = {}
        self._filter: dict[str, Any] = {}
        self._notes: list[str] = []
        self._unknown: set[str] = set()  # what was skipped, since only a later version knows it
        self._declared: tuple[columns.Declared, ...] = ()
        self._rows = array("Q")  # offsets
        self._histograms: list[tuple[int, int]] = []  # where entries start and end
        self._counts: list[int] = []  # offsets
        self._shortest_row = 2**32

    @property
    def state(self) -> str:
        """One of "finished", "running", "killed", or "unknown" for either of the last two.

        A process id may have been used again, but only the writer has the file mapped to write.
        """
        if self._end_ns:
            return "finished"
        if self.host != this_host():
            return "unknown"
        if isinstance(self.data, bytes):  # this process's own record, in memory
            return "running"
        name = os.fsencode(os.path.basename(self.name))
        try:
            os.getsid(self._writer)  # /proc may hide another user's process; this does not
            with open(f"/proc/{self._writer}/maps", "rb") as maps:
                if any(name in line and b" rw-s " in line for line in maps):
                    return "running"
        except ProcessLookupError:
            pass
        except OSError:
            return "unknown"
        # It may have finished since we opened the file.
        return "finished" if _HEADER.unpack_from(self.data)[7] else "killed"

    def unix_ns(self, time_ns: int) -> int:
        """A time in this file, as nanoseconds since 1970. Hosts share no other clock."""
        return time_ns + self._wall_offset_ns

    def evict(self, offset: int) -> None:
        """Take what was read near `offset` out of resident memory, with the pages around it."""
        start = max(0, offset - _MAPPED_ALONG) // mmap.PAGESIZE * mmap.PAGESIZE
        release_pages(self.data, start, 2 * _MAPPED_ALONG)


def open_file(path: str, image: bytes | None = None) -> File:
    """Raises BadFile. `image` stands in for what is on disk."""
    if image is not None:
        return _parse(path, image)
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):  # opening a pipe would wait for ever
            raise BadFile("not a regular file")
        with open(path, "rb", buffering=0) as stream:
            # The header first: a running job's file is then at least as long as it says.
            head = stream.read(_HEADER.size)
            if len(head) < _HEADER.size:
                return _parse(path, head)
            return _parse(path, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ), head)
    except OSError as error:
        raise BadFile(error.strerror) from None


def _parse(name: str, data: bytes | mmap.mmap, head: bytes | None = None) -> File:
    if len(data) < _HEADER.size:
        raise BadFile(f"truncated: {len(data)} bytes, less than a header")
    magic, version, *header = _HEADER.unpack_from(head or data)
    if magic != b"PYROCTX\0":
        raise BadFile("not a pyroctx file")
    if version > VERSION:
        raise BadFile(f"format version {version} is newer than {VERSION}; upgrade pyroctx")
    file = File(name, data, header)
    if file._used > len(data):
        raise BadFile(f"truncated: {len(data)} of {file._used} bytes")
    latest = max(file.start_ns, file._end_ns, file._alive_ns)
    if not version or not 0 < file._writer < 2**31 or file._cut > 1 or latest >= 2**63:
        raise BadFile("damaged: its header is impossible")
    _describe(file, _read_records(file))
    return file


def _text(data: bytes | mmap.mmap, start: int, size: int, limit: int) -> str:
    if start + size > limit:
        raise ValueError("its text is longer than it is")
    return data[start : start + size].decode("utf-8", "backslashreplace")


def _damaged(offset: int, error: Exception) -> BadFile:
    cause = error if isinstance(error, ValueError) else "it refers to what is not there"
    return BadFile(f"damaged: the record at byte {offset}: {cause}")


def _read_records(file: File) -> dict[str, str]:
    """Returns what the file says about itself. A large run spends most of its time in this loop."""
    data, pair = file.data, _PAIR.unpack_from
    about: dict[str, str] = {}
    named, named_at, rows, shortest = [], [], [], file._shortest_row
    offset, used, label, path = _HEADER.size, file._used, names.LABEL, names.PATH
    try:
        while offset < used:
            size, kind = pair(data, offset)
            end = offset + size
            if size < 8 or size & 7 or end > used:
                raise ValueError("its size is wrong")
            if label <= kind <= path:
                named.append(data[offset:end])
                named_at.append(offset)
            elif kind == _PADDING:
                pass
            elif kind == _ROW:
                rows.append(offset + 8)
                if size < shortest:
                    shortest = size
            elif kind in (_HISTOGRAM, _HISTOGRAMS):
                at = offset + 8
                filled, at = (pair(data, at)[0], at + 8) if kind == _HISTOGRAMS else (1, at)
                if (last := at + filled * histogram_column.ENTRY.size) > end:
                    raise ValueError("it is too short for its histograms")
                file._histograms.append((at, last))
            elif kind == _COUNT:
                if size - 8 < counts.RECORD.size:
                    raise ValueError("it is too short for a count")
                file._counts.append(offset + 8)
            elif kind >= _FIRST_OWN:
                file.records.append((kind, offset + 8, size - 8))
                if offset >> 18 != end >> 18:  # a long trace would otherwise become resident
                    file.evict(offset)
            elif kind in (_ABOUT, _METADATA, _NOTE):
                at = offset + 8
                key_size, value_size = pair(data, at)
                key = _text(data, at + 8, key_size, end)
                value = _text(data, at + 8 + key_size, value_size, end)
                if kind == _NOTE:
                    file._notes.append(value)
                else:
                    (about if kind == _ABOUT else file.metadata)[key] = value
            else:
                file._unknown.add(f"records of type {kind}")
            offset = end
        file.labels, file.paths, unknown = names.read(named)
    except (ValueError, struct.error) as error:
        raise _damaged(offset, error) from None
    except names.BadName as bad:
        raise _damaged(named_at[bad.args[0]], bad.args[1]) from None
    file._unknown |= unknown
    file._rows = array("Q", rows)
    file._shortest_row = shortest - 8
    return about


def _describe(file: File, about: dict[str, str]) -> None:
    try:
        file.format = about["format"]
        file._declared = columns.declarations(about["columns"])
        run = file._run = dict(json.loads(about["run"] or "{}"))
    except (KeyError, TypeError, ValueError, RecursionError):
        raise BadFile("damaged: it does not say what it holds") from None
    file.tool = run.get("tool", file.format.removeprefix(PYTHON_FORMAT))
    file.host, file._filter = run.get("host", ""), run.get("filter", {})
    file.pid, file.rank, file._ranks = (
        run.get("pid", file.pid),
        run.get("rank", 0),
        run.get("ranks"),
    )
    numbers = file.pid, file.rank, 0 if file._ranks is None else file._ranks
    if not (
        all(type(number) is int and 0 <= number < 2**31 for number in numbers)
        and isinstance(file.tool, str)
        and isinstance(file.host, str)
        and isinstance(file._filter, dict)
    ):
        raise BadFile("damaged: it does not say what it holds")
    for column in file._declared:
        if column.figure:
            file.columns[column.name] = column.rule
        else:
            words = " and ".join(map(repr, column.unknown))
            file._unknown.add(f"the column {column.name} of {file.tool}, declared as {words}")
