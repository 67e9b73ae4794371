"""Perfetto's protobuf trace.

Its own classes write whatever is rare. They take microseconds for each event, so events
are encoded a batch at a time, by the field numbers in their descriptors.
"""

from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as proto

from pyroctx.reports import Batch, Process
from pyroctx.reports.export.recording import Recording
from pyroctx.reports.read.timeline import Track

Array = NDArray[Any]

_Packet, _Event = proto.TracePacket, proto.TrackEvent
_SEQUENCE = {"trusted_packet_sequence_id": 1}
_INTERNED = {**_SEQUENCE, "sequence_flags": _Packet.SEQ_NEEDS_INCREMENTAL_STATE}
_ANNOTATIONS = {bool: "bool_value", int: "uint_value", str: "string_value"}
_VARINT, _DOUBLE, _MESSAGE = range(3)

# Some bytes of every row: the same in all, or a column.
_Parts = list[int | Array]


def _varint(value: int | Array) -> _Parts:
    """All rows are as wide as the largest needs, which protobuf allows."""
    width = max(1, -(-int(np.max(value, initial=0)).bit_length() // 7))
    last = width - 1
    return [value >> 7 * index & 127 | (index < last) << 7 for index in range(width)]


def _message(kind: Any, rest: int | Array, **fields: int | Array | _Parts) -> _Parts:
    """Only the last field may be a message. `rest` more bytes of it are to follow the row."""
    parts: _Parts = []
    for name, value in fields.items():
        key = kind.DESCRIPTOR.fields_by_name[name].number << 3
        if isinstance(value, list):
            parts += [*_varint(key | _MESSAGE), *_varint(len(value) + rest), *value]
        elif isinstance(value, np.ndarray) and value.dtype == float:
            parts += [*_varint(key | _DOUBLE), *value.astype("<f8")[:, None].view(np.uint8).T]
        else:
            parts += [*_varint(key | _VARINT), *_varint(value)]
    return parts


def _events(time: Array, rest: int | Array = 0, **fields: int | Array) -> Array:
    """A row of bytes for each event. Traces that follow one another are one trace."""
    event = _message(_Event, rest, **fields)
    packet = _message(_Packet, rest, timestamp=time, **_INTERNED, track_event=event)
    parts = _message(proto.Trace, rest, packet=packet)
    columns = np.empty((len(parts), len(time)), np.uint8)
    for index, part in enumerate(parts):
        columns[index] = part
    return columns.T


def _packet(**fields: Any) -> bytes:
    return bytes(proto.Trace(packet=[fields]).SerializeToString())


def _process_uuid(process: Process) -> int:
    return process.id + 2**32  # its main thread has the same id


def _describe_process(process: Process) -> bytes:
    about = {"pid": process.id, "process_name": process.name, "process_labels": process.labels}
    return _packet(**_SEQUENCE, track_descriptor={"uuid": _process_uuid(process), "process": about})


def _describe_track(process: Process, track: Track) -> bytes:
    about: dict[str, Any] = {"uuid": track.id}
    if track.role == "thread":
        about["thread"] = {"pid": process.id, "tid": track.id, "thread_name": track.name}
    else:
        # Perfetto draws the lanes that share a name as one track.
        about |= {"parent_uuid": _process_uuid(process), "name": track.name}
    if track.role == "counter":
        about["counter"] = {"unit": proto.CounterDescriptor.UNIT_SIZE_BYTES}
    elif track.role == "total":
        about["counter"] = {"unit": proto.CounterDescriptor.UNIT_COUNT}
    return _packet(**_SEQUENCE, track_descriptor=about)


def _intern(names: list[tuple[str, str]], first: int) -> bytes:
    """A name and its category both have its index plus one as their id."""
    new = list(enumerate(names[first:], first + 1))
    interned = {
        "event_names": [{"iid": iid, "name": text} for iid, (text, _) in new],
        "event_categories": [{"iid": iid, "name": category} for iid, (_, category) in new],
    }
    return _packet(**_INTERNED, interned_data=interned)


def _field_for(value: str | int | bool) -> str:
    return "int_value" if isinstance(value, int) and value < 0 else _ANNOTATIONS[type(value)]


def _annotations(arguments: Mapping[str, str | int | bool]) -> bytes:
    fields = [{"name": key, _field_for(value): value} for key, value in arguments.items()]
    return bytes(_Event(debug_annotations=fields).SerializeToString())


def _named(batch: Batch, rows: Array, kind: int, rest: int | Array = 0) -> Array:
    iid = batch.name[rows] + 1
    fields = {"track_uuid": batch.track[rows], "name_iid": iid, "category_iids": iid}
    return _events(batch.time[rows], rest, type=kind, **fields)


def _slices(batch: Batch) -> Iterator[bytes]:
    """Each end follows its own begin. Perfetto sorts them by time, and keeps the order of ties."""
    rows = np.flatnonzero(batch.shape <= Batch.OPEN_SLICE)
    annotations, argument = [*map(_annotations, batch.arguments)], batch.argument[rows]
    sizes = np.take([*map(len, annotations)], argument)
    begins = _named(batch, rows, _Event.TYPE_SLICE_BEGIN, sizes)
    ends = _events(
        (batch.time + batch.value)[rows], type=_Event.TYPE_SLICE_END, track_uuid=batch.track[rows]
    )
    pairs = np.hstack([begins, ends]).tobytes()
    # A begin's annotations go between it and its end. An open slice has no end.
    annotated = np.flatnonzero(argument | (batch.shape[rows] == Batch.OPEN_SLICE))
    cuts = annotated * (begins.shape[1] + ends.shape[1]) + begins.shape[1]
    resumes = cuts + (batch.shape[rows[annotated]] == Batch.OPEN_SLICE) * ends.shape[1]
    starts = [0, *resumes.tolist()]
    for start, cut, index in zip(starts, cuts.tolist(), argument[annotated].tolist(), strict=False):
        yield pairs[start:cut] + annotations[index]
    yield pairs[starts[-1] :]


def _points(batch: Batch) -> Iterator[bytes]:
    if len(rows := np.flatnonzero(batch.shape == Batch.INSTANT)):
        yield _named(batch, rows, _Event.TYPE_INSTANT).tobytes()
    for shape, field, values in (
        (Batch.COUNTER, "counter_value", batch.value),
        (Batch.TOTAL, "double_counter_value", batch.total),
    ):
        if len(rows := np.flatnonzero(batch.shape == shape)):
            fields = {"track_uuid": batch.track[rows], field: values[rows]}
            yield _events(batch.time[rows], type=_Event.TYPE_COUNTER, **fields).tobytes()


def write(recording: Recording, stream: BinaryIO) -> None:
    processes = recording.processes()
    stream.write(_packet(**_SEQUENCE, sequence_flags=_Packet.SEQ_INCREMENTAL_STATE_CLEARED))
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
