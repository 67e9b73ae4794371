"""The trace's files, as far as a report goes: what was dropped, and how to see the rest."""

import os
import shlex
import struct

from pyroctx.reports import tools
from pyroctx.reports.model import Report, Section
from pyroctx.reports.read.files import BadFile, RecordFile

SUMMARY, BLOCKS, SLOTS = 64, 65, 66

_SUMMARY = struct.Struct("<8xQ")


def dropped_events(file: RecordFile) -> int:
    for kind, offset, size in file.own:
        if kind == SUMMARY:
            if size < _SUMMARY.size:
                raise BadFile(f"damaged: the summary at byte {offset} is too short")
            return int(_SUMMARY.unpack_from(file.data, offset)[0])
    return 0


def dropped_note(count: int) -> str:
    return (
        f"trace dropped its {count:,} oldest event(s) at the size cap, and kept the newest."
        " Raise PYROCTX_TRACE_MAX_SIZE to keep more."
    )


class Reader(tools.Reader):
    version = 1

    def __init__(self) -> None:
        self._dropped = 0
        self._on_disk = False

    def add(self, part: tools.Part) -> None:
        self._dropped += dropped_events(part.file)
        self._on_disk |= os.path.exists(part.file.name)

    def finish(self, report: Report) -> None:
        line = (
            f"For the trace's timeline, run: pyroctx export {shlex.quote(report.folder)}"
            if self._on_disk
            else "The trace is not on disk, so it cannot be exported."
        )
        report._sections["trace"] = Section({"dropped_events": self._dropped}, [line])
        if not report._columns:
            report._if_empty = "The trace makes no table. For one, add the timer: timer,trace."
        if self._dropped:
            report.notes.append(dropped_note(self._dropped))
