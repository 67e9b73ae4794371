"""A process's events, placed on tracks. Readers produce them, and exporters consume them."""

from __future__ import annotations

from pyroctx.reports.read.files import File

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import Any, Literal

    from numpy.typing import NDArray

    Array = NDArray[Any]
    Role = Literal["thread", "lane", "counter", "total"]


class Batch:
    """Events in the order of their begins, after those of the batch before.

    All but `arguments` are NumPy arrays with an entry for each event. Only `total` holds floats.
    """

    SLICE, OPEN_SLICE, INSTANT, COUNTER, TOTAL = range(5)

    def __init__(
        self,
        type: Array,
        time: Array,
        value: Array,
        track: Array,
        name: Array,
        argument: Array | None = None,
        arguments: Sequence[Mapping[str, str | int | bool]] = ({},),
        total: Array | None = None,
    ) -> None:
        import numpy as np

        self.type = type
        self.time = time  # in ns: on the file's clock from a reader, on the run's for exporters
        self.value = value  # a duration, or a counter's bytes
        self.total = np.zeros(len(type)) if total is None else total  # a count's sum so far
        self.track = track  # from Process.track
        self.name = name  # from Process.name_id
        # For each event, an index into `arguments`.
        self.argument: Any = [0] * len(type) if argument is None else argument
        self.arguments = arguments  # the first is empty
        self.new_tracks: list[Track] = []  # for exporters: those that no earlier batch has used


class Track:
    def __init__(self, id: int, role: Role, name: str, lane: int) -> None:
        self.id = id  # unique in the export, and fit to be a thread id
        self.role = role
        self.name = name
        self.lane = lane  # among those of its name
        self.title = f"{name} ({lane + 1})" if lane else name


class Catalogue:
    """What the processes of an export share: names, and ids that no two of them use."""

    def __init__(self) -> None:
        self.names: list[tuple[str, str]] = []  # text and category
        self._indices: dict[tuple[str, str], int] = {}
        self._taken = {0}
        self._last_made_up = 2**22  # Linux has no larger id

    def name_id(self, text: str, category: str) -> int:
        name = text, category
        if name not in self._indices:
            self._indices[name] = len(self.names)
            self.names.append((spellable(text), spellable(category)))
        return self._indices[name]

    def new_id(self, wanted: int = 0) -> int:
        """The process's or thread's real id, or a made-up one if another host has used it."""
        if 0 < wanted < 2**22 and wanted not in self._taken:
            self._taken.add(wanted)
            return wanted
        self._last_made_up += 1
        return self._last_made_up


def spellable(text: str) -> str:
    """Escape lone surrogates, which UTF-8 cannot encode."""
    return text.encode(errors="backslashreplace").decode()


class Process:
    """The events of one file."""

    def __init__(
        self, file: File, catalogue: Catalogue, progress: Callable[[float], object]
    ) -> None:
        self.file = file
        self.id = catalogue.new_id(file.pid)
        rank = f"rank {file.rank}, " if file._ranks else ""
        self.name = spellable(f"{rank}{file.host}, pid {file.pid}")
        self.labels = [f"{key}={value}" for key, value in file.metadata.items()]
        self.progress = progress  # takes each further share of the file that has been read
        self.max_events: int | None = None  # set if only the last events are wanted
        self._skipped = self._skipped_until_ns = 0
        self._catalogue = catalogue
        self._tracks: dict[tuple[str, str, int], int] = {}
        self._new_tracks: list[Track] = []

    def skip(self, events: int, until_ns: int) -> None:
        """Report the events left out because of `max_events`, which all ended by `until_ns`."""
        self._skipped += int(events)
        self._skipped_until_ns = max(self._skipped_until_ns, int(until_ns))

    def name_id(self, text: str, category: str) -> int:
        return self._catalogue.name_id(text, category)

    def track(self, role: Role, name: str, lane: int = 0, thread: int = 0) -> int:
        """The id of a thread's track, a counter's, or any other ("lane"). Its slices must nest."""
        key = role, name, lane
        if key not in self._tracks:
            main = role == "thread" and thread == self.file.pid
            self._tracks[key] = self.id if main else self._catalogue.new_id(thread)
            self._new_tracks.append(Track(self._tracks[key], role, spellable(name), lane))
        return self._tracks[key]
