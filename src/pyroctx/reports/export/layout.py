"""One process's events as a viewer wants them: each with a track, a name and its arguments."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from pyroctx.reports.export import records
from pyroctx.reports.export.lanes import Lanes
from pyroctx.reports.export.records import Array, Events, TraceFile
from pyroctx.reports.read.files import KINDS

SLICE, OPEN_SLICE, INSTANT, COUNTER = range(4)
MOST_TASK_TRACKS = 10_000

Arguments = dict[str, str | int | bool]
_Role = Literal["thread", "lane", "counter"]


class Name(NamedTuple):
    text: str
    category: str


@dataclass(frozen=True, slots=True)
class Track:
    id: int  # unique in the export, and fit to be a thread id
    role: _Role
    name: str
    lane: int = 0  # among those of its name

    @property
    def title(self) -> str:
        return f"{self.name} ({self.lane + 1})" if self.lane else self.name


@dataclass
class Batch:
    """Events in the order of their begins, after those of the batch before."""

    new_tracks: list[Track]
    shape: Array
    time: Array  # on the run's axis
    value: Array  # a duration, or a counter's bytes
    track: Array
    name: Array  # an index into the catalogue's names
    argument: Array  # an index into the next, whose first is empty
    arguments: list[Arguments]


class Catalogue:
    """What the processes of an export share: names, and ids that no two of them use."""

    def __init__(self) -> None:
        self.names: list[Name] = []
        self._indices: dict[Name, int] = {}
        self._taken = {0}
        self._last_made_up = 2**22  # Linux has no larger id

    def index(self, name: Name) -> int:
        if name not in self._indices:
            self._indices[name] = len(self.names)
            self.names.append(name)
        return self._indices[name]

    def new_id(self, wanted: int = 0) -> int:
        """A process's or a thread's own id, unless another has it, as on another host."""
        if wanted < 2**22 and wanted not in self._taken:
            self._taken.add(wanted)
            return wanted
        self._last_made_up += 1
        return self._last_made_up


class Process:
    def __init__(self, trace: TraceFile, shift_ns: int, catalogue: Catalogue) -> None:
        self.trace = trace
        file = trace.file
        self.id = catalogue.new_id(file.pid)
        rank = f"rank {file.rank}, " if file.run.get("ranks") else ""
        # JSON can spell a lone surrogate, which UTF-8 cannot.
        name = f"{rank}{file.host}, pid {file.pid}"
        self.name = name.encode(errors="backslashreplace").decode()
        self.labels = [f"{key}={value}" for key, value in file.metadata.items()]
        if trace.dropped:
            self.labels.append(f"dropped its {trace.dropped:,} oldest event(s)")
        self._shift_ns = shift_ns
        self._catalogue = catalogue
        self._tracks: dict[tuple[_Role, str, int], int] = {}
        self._new_tracks: list[Track] = []
        self._lanes: defaultdict[str, Lanes] = defaultdict(Lanes)
        self._tasks: dict[int, str] = {}

    def batches(self) -> Iterator[Batch]:
        for events in self.trace.in_order():
            shape = np.select(
                [
                    events.flags & records.OPEN != 0,
                    events.kind <= records.GPU,
                    (events.kind == records.ALLOCATE) | (events.kind == records.DEALLOCATE),
                ],
                [OPEN_SLICE, SLICE, COUNTER],
                INSTANT,
            )
            time = np.maximum(events.time + self._shift_ns, 0)
            track = self._place(events, shape)
            new_tracks, self._new_tracks = self._new_tracks, []
            name, arguments = self._names(events), self._arguments(events)
            yield Batch(new_tracks, shape, time, events.value, track, name, *arguments)

    def _names(self, events: Events) -> Array:
        keys, rows = np.unique(events.name << 4 | events.kind, return_inverse=True)
        names = [self._name(key & 15, key >> 4) for key in keys.tolist()]
        return np.array([self._catalogue.index(name) for name in names]).take(rows)

    def _name(self, kind: int, number: int) -> Name:
        if kind < records.GPU:
            return Name(self.trace.file.paths[number].name, KINDS[kind])
        if kind in (records.PAUSE, records.RESUME):
            return Name("pause" if kind == records.PAUSE else "resume", "pyroctx")
        category = {records.GPU: "gpu", records.MARK: "mark"}.get(kind, "memory")
        return Name(self.trace.file.labels[number], category)

    def _track(self, role: _Role, name: str, lane: int = 0, thread: int = 0) -> int:
        key = (role, name, lane)
        if key not in self._tracks:
            main = role == "thread" and thread == self.trace.file.pid
            self._tracks[key] = self.id if main else self._catalogue.new_id(thread)
            self._new_tracks.append(Track(self._tracks[key], role, name, lane))
        return self._tracks[key]

    def _thread_track(self, thread: int) -> int:
        name = "main thread" if thread == self.trace.file.pid else f"thread {thread}"
        return self._track("thread", name, thread=thread)

    def _task_name(self, task: int) -> str:
        if len(self._tasks) < MOST_TASK_TRACKS:
            return self._tasks.setdefault(task, f"task {task}")
        return self._tasks.get(task, "other tasks")

    def _place(self, events: Events, shape: Array) -> Array:
        tracks = np.zeros(len(events), np.int64)
        counter = shape == COUNTER
        floats = (events.flags & (records.OVERLAPS | records.IN_TASK) != 0) | (
            events.kind == records.GPU
        )
        on_thread = ~floats & ~counter
        threads, rows = np.unique(events.track[on_thread], return_inverse=True)
        tracks[on_thread] = np.take([*map(self._thread_track, threads.tolist())], rows)
        spaces, rows = np.unique(events.name[counter], return_inverse=True)
        titles = [f"{self.trace.file.labels[space]} memory" for space in spaces.tolist()]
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
        if kind > records.GPU:
            return self._track("lane", name)
        lane = self._lanes[name].place(time, time + duration, track if in_task else 0)
        return self._track("lane", name, lane)

    def _arguments(self, events: Events) -> tuple[Array, list[Arguments]]:
        flags = events.flags & (records.OPEN | records.UNCLOSED)
        rows = (events.kind < records.GPU) & ((flags | events.device != 0) | events.detailed)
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
        labels = self.trace.file.labels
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
