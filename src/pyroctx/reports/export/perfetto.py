"""Perfetto's protobuf trace. Events are encoded a batch at a time, and the rest one by one."""

from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np

from pyroctx.reports import Batch, Process
from pyroctx.reports.export import protobuf
from pyroctx.reports.export.protobuf import Array
from pyroctx.reports.export.recording import Recording
from pyroctx.reports.read.timeline import Track

# The numbers of the fields that we write, from Perfetto's perfetto_trace.proto.
_FIELDS = {
    "Trace": {"packet": 1},
    "TracePacket": {
        "timestamp": 8,
        "trusted_packet_sequence_id": 10,
        "track_event": 11,
        "interned_data": 12,
        "sequence_flags": 13,
        "track_descriptor": 60,
    },
    "TrackEvent": {
        "category_iids": 3,
        "debug_annotations": 4,
        "type": 9,
        "name_iid": 10,
        "track_uuid": 11,
        "counter_value": 30,
        "double_counter_value": 44,
    },
    "TrackDescriptor": {
        "uuid": 1,
        "name": 2,
        "process": 3,
        "thread": 4,
        "parent_uuid": 5,
        "counter": 8,
    },
    "ProcessDescriptor": {"pid": 1, "process_name": 6, "process_labels": 8},
    "ThreadDescriptor": {"pid": 1, "tid": 2, "thread_name": 5},
    "CounterDescriptor": {"unit": 3},
    "InternedData": {"event_categories": 1, "event_names": 2},
    "EventName": {"iid": 1, "name": 2},
    "EventCategory": {"iid": 1, "name": 2},
    "DebugAnnotation": {
        "bool_value": 2,
        "uint_value": 3,
        "int_value": 4,
        "string_value": 6,
        "name": 10,
    },
}
_SLICE_BEGIN, _SLICE_END, _INSTANT, _COUNTER = 1, 2, 3, 4  # TrackEvent.Type
_STATE_CLEARED, _NEEDS_STATE = 1, 2  # TracePacket.SequenceFlags
_UNITS = {"total": 2, "counter": 3}  # CounterDescriptor.Unit, by a track's role: a count, or bytes

_SEQUENCE = {"trusted_packet_sequence_id": 1}
_INTERNED = {**_SEQUENCE, "sequence_flags": _NEEDS_STATE}
_ANNOTATIONS = {bool: "bool_value", int: "uint_value", str: "string_value"}


def _numbered(kind: str, /, **fields: Any) -> dict[int, Any]:
    return {_FIELDS[kind][name]: value for name, value in fields.items()}


def _events(time: Array, rest: int | Array = 0, **fields: int | Array) -> Array:
    """A row of bytes for each event. Traces that follow one another are one trace."""
    event = protobuf.messages(_numbered("TrackEvent", **fields), rest)
    packet = _numbered("TracePacket", timestamp=time, **_INTERNED, track_event=event)
    trace = _numbered("Trace", packet=protobuf.messages(packet, rest))
    return protobuf.rows(protobuf.messages(trace, rest), len(time))


def _packet(**fields: Any) -> bytes:
    return protobuf.message(_numbered("Trace", packet=_numbered("TracePacket", **fields)))


def _descriptor(**fields: Any) -> bytes:
    return _packet(**_SEQUENCE, track_descriptor=_numbered("TrackDescriptor", **fields))


def _process_uuid(process: Process) -> int:
    return process.id + 2**32  # its main thread has the same id


def _describe_process(process: Process) -> bytes:
    about = {"pid": process.id, "process_name": process.name, "process_labels": process.labels}
    return _descriptor(uuid=_process_uuid(process), process=_numbered("ProcessDescriptor", **about))


def _describe_track(process: Process, track: Track) -> bytes:
    if track.role == "thread":
        thread = _numbered("ThreadDescriptor", pid=process.id, tid=track.id, thread_name=track.name)
        return _descriptor(uuid=track.id, thread=thread)
    # Perfetto draws the lanes that share a name as one track.
    about: dict[str, Any] = {"parent_uuid": _process_uuid(process), "name": track.name}
    if track.role in _UNITS:
        about["counter"] = _numbered("CounterDescriptor", unit=_UNITS[track.role])
    return _descriptor(uuid=track.id, **about)


def _intern(names: list[tuple[str, str]], first: int) -> bytes:
    """A name and its category both have its index plus one as their id."""
    new = list(enumerate(names[first:], first + 1))
    interned = _numbered(
        "InternedData",
        event_names=[_numbered("EventName", iid=iid, name=text) for iid, (text, _) in new],
        event_categories=[_numbered("EventCategory", iid=iid, name=kind) for iid, (_, kind) in new],
    )
    return _packet(**_INTERNED, interned_data=interned)


def _annotation(name: str, value: str | int | bool) -> dict[int, Any]:
    field = "int_value" if isinstance(value, int) and value < 0 else _ANNOTATIONS[type(value)]
    return _numbered("DebugAnnotation", name=name, **{field: value})


def _annotations(arguments: Mapping[str, str | int | bool]) -> bytes:
    annotations = [_annotation(name, value) for name, value in arguments.items()]
    return protobuf.message(_numbered("TrackEvent", debug_annotations=annotations))


def _named(batch: Batch, rows: Array, kind: int, rest: int | Array = 0) -> Array:
    iid = batch.name[rows] + 1
    fields = {"track_uuid": batch.track[rows], "name_iid": iid, "category_iids": iid}
    return _events(batch.time[rows], rest, type=kind, **fields)


def _slices(batch: Batch) -> Iterator[bytes]:
    """Each end follows its own begin. Perfetto sorts them by time, and keeps the order of ties."""
    rows = np.flatnonzero(batch.type <= Batch.OPEN_SLICE)
    annotations, argument = [*map(_annotations, batch.arguments)], batch.argument[rows]
    sizes = np.take([*map(len, annotations)], argument)
    begins = _named(batch, rows, _SLICE_BEGIN, sizes)
    ends = _events((batch.time + batch.value)[rows], type=_SLICE_END, track_uuid=batch.track[rows])
    pairs = np.hstack([begins, ends]).tobytes()
    # A begin's annotations go between it and its end. An open slice has no end.
    annotated = np.flatnonzero(argument | (batch.type[rows] == Batch.OPEN_SLICE))
    cuts = annotated * (begins.shape[1] + ends.shape[1]) + begins.shape[1]
    resumes = cuts + (batch.type[rows[annotated]] == Batch.OPEN_SLICE) * ends.shape[1]
    starts = [0, *resumes.tolist()]
    for start, cut, index in zip(starts, cuts.tolist(), argument[annotated].tolist(), strict=False):
        yield pairs[start:cut] + annotations[index]
    yield pairs[starts[-1] :]


def _points(batch: Batch) -> Iterator[bytes]:
    if len(rows := np.flatnonzero(batch.type == Batch.INSTANT)):
        yield _named(batch, rows, _INSTANT).tobytes()
    for event_type, field, values in (
        (Batch.COUNTER, "counter_value", batch.value),
        (Batch.TOTAL, "double_counter_value", batch.total),
    ):
        if len(rows := np.flatnonzero(batch.type == event_type)):
            fields = {"track_uuid": batch.track[rows], field: values[rows]}
            yield _events(batch.time[rows], type=_COUNTER, **fields).tobytes()


def write(recording: Recording, stream: BinaryIO) -> None:
    processes = recording.processes()
    stream.write(_packet(**_SEQUENCE, sequence_flags=_STATE_CLEARED))
    names, interned = recording.names, 0
    for process, batches in processes:
        stream.write(_describe_process(process))
        for batch in batches:
            stream.writelines(_describe_track(process, track) for track in batch.new_tracks)
            if len(names) > interned:
                stream.write(_intern(names, interned))
                interned = len(names)
            stream.writelines(_slices(batch))
            stream.writelines(_points(batch))
