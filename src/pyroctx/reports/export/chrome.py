"""Chrome's JSON trace events. It knows no track but a thread, so each lane poses as one."""

import json
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from pyroctx.reports import Batch
from pyroctx.reports.export.recording import Recording

# Times are microseconds, written from integers so that no nanosecond is lost.
_START = b',\n{%b,"pid":PID,"tid":%d,"ts":%d.%03d,'
_ENDINGS = {
    Batch.SLICE: b'"ph":"X","dur":%d.%03d%b}',
    Batch.OPEN_SLICE: b'"ph":"B"%b}',
    Batch.INSTANT: b'"ph":"i","s":"t"}',
    Batch.COUNTER: b'"ph":"C","args":{"bytes":%d}}',
    Batch.TOTAL: b'"ph":"C","args":{"total":%a}}',
}


def _json(value: object) -> bytes:
    """With few escapes, since Perfetto shows most as they are. A lone surrogate becomes one."""
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    return text.encode(errors="backslashreplace")


def _members(name: tuple[str, str]) -> bytes:
    return _json({"name": name[0], "cat": name[1]})[1:-1]


def _metadata(what: str, pid: int, tid: int, **arguments: str) -> bytes:
    return _json({"ph": "M", "name": what, "pid": pid, "tid": tid, "args": arguments})


def _events(batch: Batch, pid: int, names: list[bytes]) -> Iterator[Iterator[bytes]]:
    members = [b',"args":' + _json(each) if each else b"" for each in batch.arguments]
    arguments = np.array(members, object)[batch.argument]
    start = [batch.track, *np.divmod(batch.time, 1000)]
    endings = {
        Batch.SLICE: [*np.divmod(batch.value, 1000), arguments],
        Batch.OPEN_SLICE: [arguments],
        Batch.INSTANT: [],
        Batch.COUNTER: [batch.value],
        Batch.TOTAL: [batch.total],
    }
    # Open slices first: they are around whatever begins at the same time.
    for event_type in (Batch.OPEN_SLICE, Batch.SLICE, Batch.INSTANT, Batch.COUNTER, Batch.TOTAL):
        rows = np.flatnonzero(batch.type == event_type)
        template = _START.replace(b"PID", b"%d" % pid) + _ENDINGS[event_type]
        named = map(names.__getitem__, batch.name[rows].tolist())
        columns = (column[rows].tolist() for column in start + endings[event_type])
        yield map(template.__mod__, zip(named, *columns, strict=True))


def write(recording: Recording, stream: BinaryIO) -> None:
    processes = recording.processes()
    stream.write(b'{"traceEvents":[')
    names: list[bytes] = []
    separator = b"\n"
    for process, batches in processes:
        pid = process.id
        stream.write(separator + _metadata("process_name", pid, pid, name=process.name))
        separator = b",\n"
        if labels := ", ".join(process.labels):
            stream.write(separator + _metadata("process_labels", pid, pid, labels=labels))
        for batch in batches:
            for track in batch.new_tracks:
                if track.role in ("thread", "lane"):
                    stream.write(
                        separator + _metadata("thread_name", pid, track.id, name=track.title)
                    )
            names += map(_members, recording.names[len(names) :])
            for events in _events(batch, pid, names):
                stream.writelines(events)
    other = {
        "origin_unix_ns": str(recording.origin_unix_ns),
        "notes": list(dict.fromkeys(recording.notes)),
    }
    stream.write(b'\n],"displayTimeUnit":"ns","otherData":%b}\n' % _json(other))
