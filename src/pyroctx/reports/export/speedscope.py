"""speedscope's JSON: a profile in time order for each track of a trace, or else the call tree;
and one for each set of sampled stacks."""

import itertools
import json
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO, Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from pyroctx.reports import Batch, units
from pyroctx.reports.export import totals
from pyroctx.reports.export.recording import Recording
from pyroctx.reports.figure import adds_up
from pyroctx.reports.model import Report, key_of
from pyroctx.reports.read import readers

_SCHEMA = "https://www.speedscope.app/file-format-schema.json"
_OPEN = b',{"type":"O","frame":%d,"at":%d}'
_CLOSE = b',{"type":"C","frame":%d,"at":%d}'
_NEVER = 2**64
_Name = tuple[str, str] | tuple[str, str, int]
_UNITS = {"ns": "nanoseconds", "bytes": "bytes", "count": "none"}
# By a slice's argument: where its width is not the time that a report counts.
_REMARKS = {"open": "open", "active_ns": "with suspended time"}


@dataclass
class _Profile:
    """A track's events. They wait in a scratch file, since those of all tracks come mixed."""

    start: int
    end: int = 0
    pieces: list[tuple[int, int]] = field(default_factory=list)  # offset and size
    stack: list[tuple[int, int]] = field(default_factory=lambda: [(0, _NEVER)])  # frame and end

    def add(
        self, scratch: IO[bytes], frames: list[int], begins: list[int], ends: list[int]
    ) -> None:
        stack, events = self.stack, []
        for frame, begin, end in zip(frames, begins, ends, strict=True):
            while stack[-1][1] <= begin:
                events.append(_CLOSE % stack.pop())
            events.append(_OPEN % (frame, begin))
            # Only a damaged file has a slice that outlasts its parent, which speedscope refuses.
            stack.append((frame, end if end < stack[-1][1] else stack[-1][1]))
        self.end = max(self.end, max(ends))
        self.pieces.append((scratch.tell(), scratch.write(b"".join(events))))

    def write(self, scratch: IO[bytes], name: str, stream: BinaryIO) -> None:
        about = {"type": "evented", "name": name, "unit": "nanoseconds"}
        members = json.dumps(about | {"startValue": self.start, "endValue": self.end})
        stream.write(f'{members[:-1]}, "events": ['.encode())
        for index, (offset, size) in enumerate(self.pieces):
            scratch.seek(offset)
            stream.write(scratch.read(size)[index == 0 :])  # the first has no comma
        stream.write(b"".join(_CLOSE % each for each in self.stack[:0:-1]) + b"]}")


class _Frames:
    """speedscope's list of names."""

    def __init__(self, names: list[tuple[str, str]]) -> None:
        # By its text and category, or by a function's name, file and line.
        self.indices: dict[_Name, int] = {}
        self._names = names  # the recording's
        self._of_name: list[int] = []

    def index(self, name: _Name) -> int:
        return self.indices.setdefault(name, len(self.indices))

    def of(self, batch: Batch) -> NDArray[Any]:
        self._of_name += map(self.index, self._names[len(self._of_name) :])
        frames = np.take(self._of_name, batch.name)
        for key, remark in _REMARKS.items():
            has_it = np.take([key in each for each in batch.arguments], batch.argument)
            for row in np.flatnonzero(has_it).tolist():
                text, category = self._names[batch.name[row]]
                frames[row] = self.index((f"{text} ({remark})", category))
        return frames


def _collect(batches: Iterable[Batch], known: _Frames, scratch: IO[bytes]) -> dict[str, _Profile]:
    titles: dict[int, str] = {}
    profiles: dict[str, _Profile] = {}
    for batch in batches:
        titles |= {track.id: track.title for track in batch.new_tracks}
        columns = known.of(batch), batch.time, batch.time + batch.value
        # One that lasted no time cannot be seen, and at its parent's end would get the wrong stack.
        slices = np.flatnonzero((batch.type <= Batch.OPEN_SLICE) & (batch.value > 0))
        slices = slices[np.argsort(batch.track[slices], kind="stable")]
        tracks, firsts = np.unique(batch.track[slices], return_index=True)
        for track, rows in zip(tracks.tolist(), np.split(slices, firsts)[1:], strict=True):
            frames, begins, ends = (column[rows].tolist() for column in columns)
            profile = profiles.setdefault(titles[track], _Profile(begins[0]))
            profile.add(scratch, frames, begins, ends)
    return profiles


def _write_tracks(recording: Recording, frames: _Frames, stream: BinaryIO) -> bool:
    separator = b""
    for process, batches in recording.processes():
        with tempfile.TemporaryFile() as scratch:
            try:
                profiles = _collect(batches, frames, scratch)
            except OSError as error:
                raise OSError(
                    f"cannot write a scratch file in {tempfile.gettempdir()}: {error.strerror}."
                    " Set TMPDIR to a folder with room."
                ) from None
            for title, profile in profiles.items():
                stream.write(separator)
                profile.write(scratch, f"{process.name}: {title}", stream)
                separator = b",\n"
    return bool(separator)


def _sampled(
    name: str, unit: str | None, samples: list[list[int]], weights: Sequence[float]
) -> dict[str, Any]:
    return {
        "type": "sampled",
        "name": name,
        "unit": _UNITS.get(unit or "", "none"),
        "startValue": 0,
        "endValue": sum(weights),
        "samples": samples,
        "weights": weights,
    }


def _tree_profiles(report: Report, frames: _Frames, hidden: str | None) -> Iterator[dict[str, Any]]:
    """One for each column with a flame graph. A path is a sample, which weighs its own share."""
    for key, figure in sorted(report.columns.items(), key=lambda item: item[1].role != "time"):
        if not figure.flame or not adds_up(figure) or (key == hidden):
            continue
        stack: list[int] = []
        samples, weights = [], []
        for row, weight in zip(report, totals.inclusive_and_own(report, key)[1], strict=True):
            stack = [*stack[: len(row["path"]) - 1], frames.index((row["path"][-1], row["kind"]))]
            if weight > 0:
                samples.append(stack)
                weights.append(weight)
        what = (
            ""
            if figure.role == "time" and key_of(report, "self_time")
            else f"{units.heading(key, figure.unit)}: "
        )
        if samples:
            yield _sampled(f"{what}all processes and threads", figure.unit, samples, weights)


def _stack_profiles(recording: Recording, frames: _Frames) -> Iterator[dict[str, Any]]:
    """Sorted, so that equal beginnings stand together in speedscope's first view too."""
    for title, times in sorted(recording.stacks().items()):
        stacks = sorted(times)
        samples = [[*map(frames.index, stack)] for stack in stacks]
        yield _sampled(title, "ns", samples, [times[stack] for stack in stacks])


def _frame(name: _Name) -> dict[str, object]:
    where = zip(("file", "line"), name[1:], strict=True) if len(name) == 3 else ()
    return {"name": name[0]} | {key: value for key, value in where if value}


def write(recording: Recording, stream: BinaryIO) -> None:
    about = {"$schema": _SCHEMA, "exporter": "pyroctx", "name": recording.folder.resolve().name}
    stream.write(f'{json.dumps(about)[:-1]}, "profiles": [\n'.encode())
    frames = _Frames(recording.names)
    tracks = written = recording.has_timeline and _write_tracks(recording, frames, stream)
    # The tracks show the wall time already, and in order.
    report = recording.report(from_events=False)
    hidden = key_of(report, "time") if tracks and key_of(report, "self_time") else None
    stacks, trees = _stack_profiles(recording, frames), _tree_profiles(report, frames, hidden)
    for profile in itertools.chain(stacks, trees):
        stream.write(b",\n" * written + json.dumps(profile).encode())
        written = True
    if not written:
        tools = " or ".join(map(readers.tool_for, ("time", "timeline")))
        raise FileNotFoundError(
            f"{recording.folder} holds no timed region."
            f" Record some with PYROCTX_TOOLS_LIBS={tools}."
        )
    names = [*map(_frame, frames.indices)]
    stream.write(f'\n], "shared": {json.dumps({"frames": names})}}}\n'.encode())
