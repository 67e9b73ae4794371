"""speedscope's JSON: a profile in time order for each track of a trace, or else the call tree."""

import json
import tempfile
from dataclasses import dataclass, field
from typing import IO, BinaryIO

import numpy as np

from pyroctx.reports.export import layout
from pyroctx.reports.export.layout import Batch, Catalogue, Name, Process
from pyroctx.reports.export.records import Array
from pyroctx.reports.export.timeline import Timeline
from pyroctx.reports.export.totals import call_tree
from pyroctx.reports.read.runs import NoRun

_SCHEMA = "https://www.speedscope.app/file-format-schema.json"
_OPEN = b',{"type":"O","frame":%d,"at":%d}'
_CLOSE = b',{"type":"C","frame":%d,"at":%d}'
_NEVER = 2**64
# By a slice's argument: where its width is not the time that the timer counts.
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


def _frames(batch: Batch, catalogue: Catalogue) -> Array:
    frames = batch.name.copy()
    for key, remark in _REMARKS.items():
        has_it = np.take([key in each for each in batch.arguments], batch.argument)
        for row in np.flatnonzero(has_it).tolist():
            text, category = catalogue.names[frames[row]]
            frames[row] = catalogue.index(Name(f"{text} ({remark})", category))
    return frames


def _collect(process: Process, catalogue: Catalogue, scratch: IO[bytes]) -> dict[str, _Profile]:
    titles: dict[int, str] = {}
    profiles: dict[str, _Profile] = {}
    for batch in process.batches():
        titles |= {track.id: track.title for track in batch.new_tracks}
        columns = _frames(batch, catalogue), batch.time, batch.time + batch.value
        # One that lasted no time cannot be seen, and at its parent's end would get the wrong stack.
        slices = np.flatnonzero((batch.shape <= layout.OPEN_SLICE) & (batch.value > 0))
        slices = slices[np.argsort(batch.track[slices], kind="stable")]
        tracks, firsts = np.unique(batch.track[slices], return_index=True)
        for track, rows in zip(tracks.tolist(), np.split(slices, firsts)[1:], strict=True):
            frames, begins, ends = (column[rows].tolist() for column in columns)
            profile = profiles.setdefault(titles[track], _Profile(begins[0]))
            profile.add(scratch, frames, begins, ends)
    return profiles


def _write_tracks(timeline: Timeline, stream: BinaryIO) -> bool:
    separator = b""
    for process in timeline.processes():
        with tempfile.TemporaryFile() as scratch:
            try:
                profiles = _collect(process, timeline.catalogue, scratch)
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


def _write_tree(timeline: Timeline, stream: BinaryIO) -> bool:
    """As one sample for each path, which weighs its self time."""
    stack: list[int] = []
    samples, weights = [], []
    for depth, node in call_tree(timeline).descendants():
        stack = [*stack[:depth], timeline.catalogue.index(Name(node.name, node.kind))]
        if weight := node.figures.get("self_ns"):
            samples.append(stack)
            weights.append(weight)
    about = {"type": "sampled", "name": "all processes and threads", "unit": "nanoseconds"}
    figures = {"startValue": 0, "endValue": sum(weights), "samples": samples, "weights": weights}
    stream.write(json.dumps(about | figures).encode())
    return bool(samples)


def write(timeline: Timeline, stream: BinaryIO) -> None:
    about = {"$schema": _SCHEMA, "exporter": "pyroctx", "name": timeline.folder.resolve().name}
    stream.write(f'{json.dumps(about)[:-1]}, "profiles": [\n'.encode())
    if not (_write_tracks if timeline else _write_tree)(timeline, stream):
        raise NoRun(
            f"{timeline.folder} holds no timed region. Record some with PYROCTX_TOOLS_LIBS=timer"
            " or trace."
        )
    frames = [{"name": name.text} for name in timeline.catalogue.names]
    stream.write(f'\n], "shared": {json.dumps({"frames": frames})}}}\n'.encode())
