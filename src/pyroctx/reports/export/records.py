"""The events of one trace file, in bounded memory. docs/trace.md describes the file."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyroctx.reports.merge.merger import check_version
from pyroctx.reports.read.files import BadFile, RecordFile
from pyroctx.reports.tools import trace

Array = NDArray[Any]

# As pyroctx_kind. Those below GPU are spans.
RANGE, DEEP_COPY, GPU, MARK, ALLOCATE, DEALLOCATE, PAUSE, RESUME = 1, 6, 7, 8, 9, 10, 12, 13
OVERLAPS, UNCLOSED, IN_TASK, CONTINUES = 1, 2, 4, 8
OPEN = 16  # not in the file, where it is a span's place that says so

# A record is three words. Here it is followed by its detail, or by zeros.
_TIME, _VALUE, _TAGGED, _DETAIL = 0, 1, 2, 3
_DETAIL_KIND, _STILL_OPEN = 15, 1
_BLOCK_RECORDS, _SLOT_BYTES = 127, 64
_BLOCK = np.dtype(
    [("count", "<u4"), ("uses", "<u4"), ("own", "V16"), ("words", "<i8", (_BLOCK_RECORDS, 3))]
)
_VALUE_MASK = 2**56 - 1
_U32 = 2**32 - 1
_NAMES = 2**24
LATEST_NS = 2**61  # leaves room in 64 bits for a duration and a shift

_BLOCKS_AT_ONCE = 64
_SAMPLE_STRIDE, _SAMPLES_IN_BATCH = 512, 32


def _kinds(tagged: Array) -> Array:
    return tagged >> 32 & 15


def _names(tagged: Array) -> Array:
    return tagged >> 40 & _NAMES - 1


def _ends(words: Array) -> Array:
    lasts = _kinds(words[:, _TAGGED]) <= GPU
    return np.asarray(words[:, _TIME] + (words[:, _VALUE] & _VALUE_MASK) * lasts)


class Events:
    """A column for each field of the records."""

    def __init__(self, words: Array) -> None:
        self.time, value, tagged, spaces, amount, source = words.T.copy()
        self.value = value & _VALUE_MASK  # a duration, or the bytes held in a memory space
        self.device = value >> 56 & 255
        self.track = tagged & _U32
        self.kind = _kinds(tagged)
        self.flags = tagged >> 36 & 15 | (source == _STILL_OPEN) * OPEN
        self.name = _names(tagged)  # a span's path, or else a label
        self.detailed = _kinds(source) == _DETAIL_KIND
        # The labels of a device's name or of a copy's ends, and a copy's size.
        self.space, self.src_space = spaces & _U32, spaces >> 32 & _U32
        self.src_name = source & _U32
        self.nbytes = amount.view(np.uint64) * (self.kind == DEEP_COPY)
        # A span's time, without that for which its generator was suspended.
        timed = self.detailed & (self.kind != DEEP_COPY)
        self.active = np.where(timed, amount & _VALUE_MASK, self.value)

    def __len__(self) -> int:
        return len(self.time)


class TraceFile:
    """Raises BadFile. The process may still be writing: what it adds from now on is left out."""

    def __init__(self, file: RecordFile, on_progress: Callable[[float], object]) -> None:
        check_version(file, trace.Reader.version)
        self.file = file
        self._on_progress = on_progress  # gets each further share of the file, in bytes
        self.dropped = trace.dropped_events(file)
        self._pieces: list[tuple[int, int]] = []  # offset, blocks
        self._slots: list[tuple[int, int]] = []  # offset, slots
        for kind, offset, size in file.own:
            if kind == trace.BLOCKS and size % _BLOCK.itemsize == 0:
                step = _BLOCKS_AT_ONCE * _BLOCK.itemsize
                for start in range(offset, offset + size, step):
                    self._pieces.append(
                        (start, min(step, offset + size - start) // _BLOCK.itemsize)
                    )
            elif kind == trace.SLOTS and size >= 2 * _SLOT_BYTES - 8:
                start = offset + -offset % _SLOT_BYTES
                self._slots.append((start, (offset + size - start) // _SLOT_BYTES))
            elif kind != trace.SUMMARY:
                raise BadFile(f"damaged: the record at byte {offset - 8} is not one of a trace")
        # Which ids the file defines. The last entry stands for all that are larger.
        most = min(max([0, *file.paths, *file.labels]) + 2, _NAMES)
        self._paths, self._labels = np.zeros((2, most), bool)
        self._paths[[number for number in file.paths if number < most - 1]] = True
        self._labels[[number for number in file.labels if number < most - 1]] = True
        self.damaged = self.still_open = 0  # counts, once the events have been read

    def _sound(self, words: Array) -> Array:
        kinds, time = _kinds(words[:, _TAGGED]), words[:, _TIME]
        names = np.minimum(_names(words[:, _TAGGED]), len(self._paths) - 1)
        named = np.where(
            kinds < GPU, self._paths[names], self._labels[names] & (kinds <= DEALLOCATE)
        )
        named |= (kinds == PAUSE) | (kinds == RESUME)
        return np.asarray(named & (time >= 0) & (time < LATEST_NS))

    def _read_blocks(self, piece: int) -> tuple[Array, int]:
        """The events, and how many records were damaged."""
        offset, length = self._pieces[piece]
        blocks = np.frombuffer(self.file.data, _BLOCK, length, offset)
        uses, counts = blocks["uses"].copy(), blocks["count"].copy()
        records = blocks["words"].copy().reshape(-1, 3)
        overfull = counts > _BLOCK_RECORDS
        counts[overfull | (blocks["uses"] != uses)] = 0
        self.file.forget(offset)

        filled = (np.arange(_BLOCK_RECORDS) < counts[:, None]).ravel()
        details = filled & (_kinds(records[:, _TAGGED]) == _DETAIL_KIND)
        words = np.zeros((len(records), 6), np.int64)
        words[:, :_DETAIL] = records
        detailed = np.flatnonzero(details[1:])
        words[detailed, _DETAIL:] = records[detailed + 1]
        events = filled & ~details
        sound = events & self._sound(words)
        damaged = int(events.sum() - sound.sum() + overfull.sum() * _BLOCK_RECORDS)
        return words.compress(sound, axis=0), damaged

    def _read_slots(self) -> tuple[Array, int]:
        found = [np.zeros((0, 3), np.int64)]
        for offset, length in self._slots:
            slots = np.frombuffer(self.file.data, "<i8", length * 8, offset).reshape(-1, 8)[:, :3]
            before = slots.copy()
            found.append(before[(before[:, _TAGGED] >> 32 != 0) & (before == slots).all(axis=1)])
            self.file.forget(offset)
        words = np.pad(np.concatenate(found), ((0, 0), (0, 3)))
        words[_kinds(words[:, _TAGGED]) < GPU, -1] = _STILL_OPEN
        sound = self._sound(words)
        return words[sound], int((~sound).sum())

    def in_order(self) -> Iterator[Events]:
        """By their begins, each span before those inside it. Open spans last to the last event.

        The file has them by their ends, and by thread. So a first pass samples the times, to cut
        them into windows, and each window then reads only the pieces that have something in it.
        """
        count = last = 0
        samples = []
        waiting = np.full(len(self._pieces), LATEST_NS)  # the first begin yet to come of each
        for piece in range(len(self._pieces)):
            words, damaged = self._read_blocks(piece)
            self.damaged += damaged
            if len(words):
                count += len(words)
                samples.append(np.sort(words[:, _TIME])[::_SAMPLE_STRIDE].copy())
                waiting[piece] = samples[-1][0]
                last = max(last, int(_ends(words).max()))
        # After the blocks, so that what is open here was still open at their last event.
        held, damaged = self._read_slots()
        self.damaged += damaged
        samples.append(np.sort(held[:, _TIME])[::_SAMPLE_STRIDE])
        until = int(held[:, _TIME].max(initial=last)) + 1
        is_open = held[:, -1] == _STILL_OPEN
        held[is_open, _VALUE] |= np.minimum(until - held[is_open, _TIME], _VALUE_MASK)

        cuts = np.sort(np.concatenate(samples))[_SAMPLES_IN_BATCH::_SAMPLES_IN_BATCH]
        start = done = 0
        for stop in [*np.unique(cuts).tolist(), LATEST_NS]:
            found = [held[:0]]
            for piece in np.flatnonzero(waiting < stop).tolist():
                words, _ = self._read_blocks(piece)
                time = words[:, _TIME]
                inside = (time >= start) & (time < stop) & (_ends(words) <= last)
                found.append(words.compress(inside, axis=0))
                waiting[piece] = time.min(where=time >= stop, initial=LATEST_NS)
            words = np.concatenate(found)
            done += len(words)
            self._on_progress(len(words) / max(count, 1) * len(self.file.data))
            if len(others := held[(held[:, _TIME] >= start) & (held[:, _TIME] < stop)]):
                others = _without_twins(others, words)
                self.still_open += int((others[:, -1] == _STILL_OPEN).sum())
                words = np.concatenate([words, others])
            if len(words):
                yield Events(_sorted(words))
            start = stop
        self.dropped += max(0, count - done)  # by a running job, between the passes


def _without_twins(held: Array, written: Array) -> Array:
    """A span leaves its slot only after its record is written, so both can be seen."""

    def identities(words: Array) -> list[tuple[int, int]]:
        unflagged = words[:, _TAGGED] & ~(15 << 36)
        return list(zip(words[:, _TIME].tolist(), unflagged.tolist(), strict=True))

    # One that lasted no time may be the first part of a span that was cut, or a sibling.
    lasted = written[:, _VALUE] & _VALUE_MASK > 0
    twins = set(identities(written[lasted & np.isin(written[:, _TIME], held[:, _TIME])]))
    return held.compress([each not in twins for each in identities(held)], axis=0)


def _sorted(words: Array) -> Array:
    order = np.argsort(words[:, _TIME], kind="stable")
    if not np.diff(words[order, _TIME]).all():
        # A path's id is greater than its parent's.
        order = np.lexsort((_names(words[:, _TAGGED]), -_ends(words), words[:, _TIME]))
    return words.take(order, axis=0)
