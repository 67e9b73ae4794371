"""One process's events as a viewer wants them: each with a track, a name and its arguments."""

from collections import defaultdict

import numpy as np

from pyroctx.plugins.trace import reader_records as records
from pyroctx.plugins.trace.reader_lanes import Lanes
from pyroctx.plugins.trace.reader_records import Array, Events
from pyroctx.reports import Batch, Process

MOST_TASK_TRACKS = 10_000

Arguments = dict[str, str | int | bool]


class Tracks:
    def __init__(self, process: Process) -> None:
        self._process = process
        self._file = process.file
        self._track = process.track
        self._lanes: defaultdict[str, Lanes] = defaultdict(Lanes)
        self._tasks: dict[int, str] = {}
        self._totals: dict[int, float] = {}  # of each count so far, by its label

    def batch(self, events: Events) -> Batch:
        event_type = np.select(
            [
                events.flags & records.OPEN != 0,
                events.is_span | (events.kind == records.GPU),
                (events.kind == records.ALLOCATE) | (events.kind == records.DEALLOCATE),
                events.kind == records.COUNT,
            ],
            [Batch.OPEN_SLICE, Batch.SLICE, Batch.COUNTER, Batch.TOTAL],
            Batch.INSTANT,
        )
        track, name = self._place(events, event_type), self._names(events)
        total = self._add_up(events, track)
        return Batch(
            event_type, events.time, events.value, track, name, *self._arguments(events), total
        )

    def _add_up(self, events: Events, tracks: Array) -> Array:
        """Each count's running total over all threads. Also puts the counts on their tracks."""
        totals = np.zeros(len(events))
        counts = np.flatnonzero(events.kind == records.COUNT)
        counts = counts[np.argsort(events.name[counts], kind="stable")]
        labels, starts = np.unique(events.name[counts], return_index=True)
        for label, rows in zip(labels.tolist(), np.split(counts, starts)[1:], strict=True):
            totals[rows] = self._totals.get(label, 0) + events.amount[rows].cumsum()
            self._totals[label] = totals[rows[-1]]
            tracks[rows] = self._track("total", self._file.labels[label])
        return totals

    def _names(self, events: Events) -> Array:
        keys, rows = np.unique(events.name << 4 | events.kind, return_inverse=True)
        names = [self._name(key & 15, key >> 4) for key in keys.tolist()]
        return np.array([self._process.name_id(*name) for name in names]).take(rows)

    def _name(self, kind: int, number: int) -> tuple[str, str]:
        """Its text and its category."""
        if kind in (records.PAUSE, records.RESUME):
            return "pause" if kind == records.PAUSE else "resume", "pyroctx"
        if kind in (records.ALLOCATE, records.DEALLOCATE):
            return f"{self._file.labels[number]} memory", "memory"
        if kind == records.COUNT:
            return self._file.labels[number], "count"
        if kind in (records.GPU, records.MARK):
            return self._file.labels[number], "gpu" if kind == records.GPU else "mark"
        return self._file.paths[number][1:3]

    def _thread_track(self, thread: int) -> int:
        name = "main thread" if thread == self._file.pid else f"thread {thread}"
        return self._track("thread", name, thread=thread)

    def _task_name(self, task: int) -> str:
        if len(self._tasks) < MOST_TASK_TRACKS:
            return self._tasks.setdefault(task, f"task {task}")
        return self._tasks.get(task, "other tasks")

    def _place(self, events: Events, event_type: Array) -> Array:
        tracks = np.zeros(len(events), np.int64)
        counter = event_type == Batch.COUNTER
        floats = (events.flags & (records.OVERLAPS | records.IN_TASK) != 0) | (
            events.kind == records.GPU
        )
        on_thread = ~floats & (event_type < Batch.COUNTER)
        threads, rows = np.unique(events.track[on_thread], return_inverse=True)
        tracks[on_thread] = np.take([*map(self._thread_track, threads.tolist())], rows)
        spaces, rows = np.unique(events.name[counter], return_inverse=True)
        titles = [f"{self._file.labels[space]} memory" for space in spaces.tolist()]
        tracks[counter] = np.take([self._track("counter", title) for title in titles], rows)

        floats &= ~counter
        in_task = (events.flags & records.IN_TASK != 0) & (events.active == events.value)
        columns = events.kind, events.time, events.value, events.track, events.device, in_task
        tracks[floats] = list(map(self._float, *(column[floats].tolist() for column in columns)))
        return tracks

    def _float(
        self, kind: int, time: int, duration: int, track: int, device: int, in_task: bool
    ) -> int:
        """The track of an event that is not part of its thread's stack."""
        if kind == records.GPU:
            name = f"GPU {device - 1} stream {track}" if device else f"GPU stream {track}"
        elif in_task:
            name = self._task_name(track)
        else:
            name = "ranges" if kind == records.RANGE else "generators"
        if kind in (records.MARK, records.PAUSE, records.RESUME):
            return self._track("lane", name)
        lane = self._lanes[name].place(time, time + duration, track if in_task else 0)
        return self._track("lane", name, lane)

    def _arguments(self, events: Events) -> tuple[Array, list[Arguments]]:
        flags = events.flags & (records.OPEN | records.UNCLOSED)
        rows = events.is_span & ((flags | events.device != 0) | events.detailed)
        active = np.where(events.active == events.value, -1, events.active)
        copy = events.src_name, events.src_space, events.nbytes
        columns = events.kind, flags, events.device, active, events.space, *copy
        distinct: dict[tuple[int, ...], int] = {}
        keys = zip(*(column[rows].tolist() for column in columns), strict=True)
        indices = np.zeros(len(events), np.int64)
        indices[rows] = [distinct.setdefault(key, len(distinct) + 1) for key in keys]
        return indices, [{}, *(self._arguments_of(*key) for key in distinct)]

    def _arguments_of(
        self, kind: int, flags: int, device: int, active: int, space: int, *copy: int
    ) -> Arguments:
        found: Arguments = {}
        labels = self._file.labels
        if flags & records.OPEN:
            found["open"] = True
        elif kind == records.DEEP_COPY:
            named = {"dst_space": space, "src_name": copy[0], "src_space": copy[1]}
            found = {key: labels.get(label, "") for key, label in named.items()}
            found["nbytes"] = copy[2]
        elif space in labels:
            found["device"] = labels[space]
        if device:
            found["device"] = f"{found['device']} {device - 1}" if "device" in found else device - 1
        if active >= 0:
            found["active_ns"] = active
        if flags & records.UNCLOSED:
            found["unclosed"] = True
        return found
