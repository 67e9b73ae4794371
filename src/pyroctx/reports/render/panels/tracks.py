"""One process's events as the page draws them: tracks, each with a row for each level."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from pyroctx.reports.export.recording import Recording, Source
from pyroctx.reports.read.timeline import Batch, Track
from pyroctx.reports.render import labels
from pyroctx.support.terminal import printable

_EVENT = np.dtype(
    [
        *((name, "i8") for name in ("type", "time", "value", "track", "name", "details")),
        ("total", "f8"),
    ]
)
_ROLES = ("thread", "lane", "counter", "total")  # in the order of their tracks
_TOP = -1  # as the parent of a slice with none around it


class Nodes:
    """What the slices of all processes share. A node is a name beneath another node."""

    def __init__(self, names: Sequence[tuple[str, str]]) -> None:
        self._names = names
        self._nodes: dict[tuple[int, int], int] = {}
        self._details = {"{}": 0}

    def of(self, parent: int, name: int) -> int:
        return self._nodes.setdefault((parent, name), len(self._nodes))

    def details(self, arguments: object) -> int:
        return self._details.setdefault(json.dumps(arguments), len(self._details))

    def data(self) -> dict[str, Any]:
        def lines(text: str) -> list[str]:
            pairs = json.loads(text).items()
            return [printable(f"{key}: {value}") for key, value in pairs if key != "open"]

        return {
            "names": [
                [printable(text), printable(kind), printable(labels.legible(text, kind))]
                for text, kind in self._names
            ],
            "nodes": [*self._nodes],
            "details": [*map(lines, self._details)],
        }


class _Last:
    """The `most` events that end last, and all that are open. A reader may send any number."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._parts = [np.zeros(0, _EVENT)]
        self.skipped = self.skipped_until = 0

    def add(self, batch: Batch, nodes: Nodes) -> None:
        events = np.zeros(len(batch.type), _EVENT)
        for name in ("type", "time", "value", "track", "name", "total"):
            events[name] = getattr(batch, name)
        events["details"] = np.take([*map(nodes.details, batch.arguments)], batch.argument)
        self._parts.append(events)
        if sum(map(len, self._parts)) > 2 * self._most:
            self.events()

    def events(self) -> Any:
        events = np.concatenate(self._parts)
        ended = np.flatnonzero(events["type"] != Batch.OPEN_SLICE)
        if (extra := len(ended) - self._most) > 0:
            ends = _ends(events)
            gone = ended[np.argsort(ends[ended], kind="stable")[:extra]]
            self.skipped += extra
            self.skipped_until = max(self.skipped_until, int(ends[gone[-1]]))
            events = np.delete(events, gone)
        self._parts = [events]
        return events


def _ends(events: Any) -> Any:
    return events["time"] + events["value"] * (events["type"] <= Batch.OPEN_SLICE)


def _steps(times: Iterable[int]) -> list[int]:
    """Each time less the one before, which takes fewer digits."""
    return [*np.diff([0, *times]).tolist()]


def _row(slices: Sequence[tuple[int, int, int, int, bool]]) -> dict[str, Any]:
    times, lengths, nodes, details, is_open = zip(*slices, strict=True)
    return {
        "steps": _steps(times),
        "lengths": lengths,
        "nodes": nodes,
        "details": details if any(details) else None,
        "open": is_open[-1],  # only the last of a row can be
    }


def _rows(events: Any, nodes: Nodes) -> list[dict[str, Any]]:
    """The slices level by level, and beneath them the instants."""
    levels: list[list[tuple[int, int, int, int, bool]]] = []
    instants = []
    around: list[tuple[int, int]] = []  # the end and the node of each slice around this one
    for event_type, time, length, _, name, details, _ in events.tolist():
        while around and around[-1][0] <= time:
            around.pop()
        node = nodes.of(around[-1][1] if around else _TOP, name)
        if event_type == Batch.INSTANT:
            instants.append((time, 0, node, details, False))
            continue
        if len(levels) == len(around):
            levels.append([])
        levels[len(around)].append((time, length, node, details, event_type == Batch.OPEN_SLICE))
        around.append((time + length, node))
    marks = [_row(instants) | {"instants": True}] if instants else []
    return [*map(_row, levels), *marks]


def _track(track: Track, events: Any, nodes: Nodes) -> dict[str, Any]:
    if track.role in ("thread", "lane"):
        rows = _rows(events[events["type"] <= Batch.INSTANT], nodes)
    else:
        column, unit = ("value", "bytes") if track.role == "counter" else ("total", "count")
        values = events[column].tolist()
        rows = [{"steps": _steps(events["time"].tolist()), "values": values, "unit": unit}]
    return {"title": printable(track.title), "isThread": track.role == "thread", "rows": rows}


def _place(track: Track) -> tuple[int, list[object], int]:
    """Numbers in a name count as numbers, so that task 10 follows task 9."""
    parts = re.split(r"(\d{1,18})", track.name)
    natural = [int(part) if at % 2 else part for at, part in enumerate(parts)]
    return _ROLES.index(track.role), [*natural], track.lane


def read_process(
    recording: Recording, source: Source, most: int, nodes: Nodes, zero_unix_ns: int
) -> dict[str, Any] | None:
    """With `most` of its events, beside the open ones. None if its file cannot be read."""
    if not (opened := recording._open(source, most)):
        return None
    process, batches = opened
    last, tracks = _Last(most), []
    for batch in batches:
        last.add(batch, nodes)
        tracks += batch.new_tracks
    events, file = last.events(), process.file
    from_axis, from_file = recording.origin_unix_ns - zero_unix_ns, source.offset - zero_unix_ns
    events["time"] += from_axis
    start = file.start_ns + from_file
    sign_of_life = (file._end_ns or file._alive_ns) + from_file
    end = max(start, sign_of_life, int(_ends(events).max(initial=start)))
    # A process that hangs has no events, but its open regions last for as long as it lived.
    is_open = events["type"] == Batch.OPEN_SLICE
    events["value"][is_open] = np.maximum(1, end - events["time"][is_open])
    events = events[np.argsort(events["track"], kind="stable")]
    ids, firsts = np.unique(events["track"], return_index=True)
    by_id = dict(zip(ids.tolist(), np.split(events, firsts)[1:], strict=True))
    cuts = [last.skipped_until + from_axis] * bool(last.skipped)
    cuts += [process._skipped_until_ns + from_file] * bool(process._skipped_until_ns)
    return {
        "title": printable(process.name),
        "rank": file.rank,
        "state": source.state,
        "start": start,
        "end": end,
        "events": len(events),
        "skipped": last.skipped + process._skipped if most else 0,
        "wholeFrom": min(end, max([start, *cuts])) if most else end,
        "tracks": [
            _track(track, by_id[track.id], nodes)
            for track in sorted(tracks, key=_place)
            if track.id in by_id
        ],
    }
