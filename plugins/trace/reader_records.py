"""The events of one trace file, in bounded memory. docs/formats.md describes the file."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyroctx.plugins.trace import reader_file
from pyroctx.reports import KINDS, SPANS, File

Array = NDArray[Any]

RANGE, DEEP_COPY, GPU, MARK = map(KINDS.index, ("range", "deep_copy", "gpu", "mark"))
ALLOCATE, DEALLOCATE, PAUSE, RESUME = map(
    KINDS.index, ("allocate", "deallocate", "pause", "resume")
)
# An entry has four bits for its kind. With 14 it is a span of a later kind, which its path gives.
COUNT, _LATER_SPAN, _DETAIL_KIND = 11, 14, 15
_IS_SPAN = np.array([*(kind in SPANS for kind in KINDS[:_LATER_SPAN]), True, False])
_LASTS = _IS_SPAN | (np.arange(16) == GPU)
# What an entry's name is, by its kind, and what the file has defined an id to be. They are bits.
_NO_NAME, _LABEL, _PATH, _UNKNOWN_PATH = 1, 2, 4, 8
_NAMED_BY = np.where(_IS_SPAN, _PATH, 0).astype(np.uint8)
_NAMED_BY[[GPU, MARK, COUNT, ALLOCATE, DEALLOCATE]] = _LABEL
_NAMED_BY[[PAUSE, RESUME]] = _NO_NAME
OVERLAPS, UNCLOSED, IN_TASK, CONTINUES = 1, 2, 4, 8
OPEN = 16  # not in the file, where it is a span's place that says so

# A record is three words. Here it is followed by its detail, or by zeros.
_TIME, _VALUE, _TAGGED, _DETAIL = 0, 1, 2, 3
_STILL_OPEN = 1
_BLOCK_RECORDS = 127
_BLOCK = np.dtype(
    [("count", "<u4"), ("uses", "<u4"), ("own", "V16"), ("words", "<i8", (_BLOCK_RECORDS, 3))]
)
_VALUE_MASK = 2**56 - 1
_U32 = 2**32 - 1
_NAMES = 2**24
_LARGEST_AMOUNT = np.float64(1e100).view(np.int64)  # as bits, where NaN is greater too
_LATEST_NS = 2**61  # leaves room in 64 bits for a duration and a shift

_BLOCKS_AT_ONCE = 64
_SAMPLE_STRIDE, _SAMPLES_IN_BATCH = 512, 32


def _kinds(tagged: Array) -> Array:
    return tagged >> 32 & 15


def _names(tagged: Array) -> Array:
    return tagged >> 40 & _NAMES - 1


def _ends(words: Array) -> Array:
    lasts = _LASTS.take(_kinds(words[:, _TAGGED]))
    return np.asarray(words[:, _TIME] + (words[:, _VALUE] & _VALUE_MASK) * lasts)


class Events:
    """A column for each field of the records."""

    def __init__(self, words: Array) -> None:
        self.time, value, tagged, spaces, amount, source = words.T.copy()
        self.kind = _kinds(tagged)
        counts = self.kind == COUNT
        self.amount = (value * counts).view(float)
        value[counts] = 0
        self.value = value & _VALUE_MASK  # a duration, or the bytes held in a memory space
        self.device = value >> 56 & 255
        self.track = tagged & _U32
        self.is_span = _IS_SPAN.take(self.kind)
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

    def __init__(self, file: File, on_progress: Callable[[float], object]) -> None:
        self.file = file
        self._on_progress = on_progress  # gets each further share of the file
        contents = reader_file.Contents(file)
        self.dropped, self._slots = contents.dropped, contents.slots
        self._pieces = [  # offset, blocks
            (offset + first * _BLOCK.itemsize, min(_BLOCKS_AT_ONCE, count - first))
            for offset, count in contents.blocks
            for first in range(0, count, _BLOCKS_AT_ONCE)
        ]
        self._unwanted: dict[int, Array] = {}  # for a piece, which of its blocks are passed over
        # The last entry stands for all ids that are larger.
        most = min(max([0, *file.paths, *file.labels]) + 2, _NAMES)
        self._defined = np.full(most, _NO_NAME, np.uint8)
        self._defined[[number for number in file.labels if number < most - 1]] |= _LABEL
        for number, (_, _, kind, _) in file.paths.items():
            if number < most - 1:
                self._defined[number] |= _PATH if kind in KINDS else _UNKNOWN_PATH
        # Counts, once the events have been read. A running job may drop some while we read.
        self.damaged = self.still_open = self.dropped_meanwhile = 0

    def _block_ends(self, offset: int, length: int) -> Array:
        """For each block of a piece, its number of entries and the end of its last event."""
        blocks = np.frombuffer(self.file.data, _BLOCK, length, offset)
        counts = blocks["count"].clip(0, _BLOCK_RECORDS).astype(np.int64)
        last, before = (blocks["words"][np.arange(length), counts - back] for back in (1, 2))
        self.file.evict(offset)
        ends = np.where(_kinds(last[:, _TAGGED]) == _DETAIL_KIND, _ends(before), _ends(last))
        return np.stack([counts, ends * (counts > 0)])

    def keep_last(self, most: int) -> tuple[int, int]:
        """Passes over the blocks that ended first, as far as the others hold `most` entries.

        Returns how many entries that is, and from when no event is missing. With 0, no block is
        even looked at.
        """
        if not most or not self._pieces:
            self._pieces = []
            return 0, 0
        counts, ends = np.concatenate([self._block_ends(*each) for each in self._pieces], axis=1)
        newest_first = np.argsort(-ends)
        unwanted = np.ones(len(counts), bool)
        unwanted[newest_first[: np.searchsorted(counts[newest_first].cumsum(), most) + 1]] = False
        by_piece = np.split(unwanted, np.cumsum([length for _, length in self._pieces])[:-1])
        kept = [pair for pair in zip(self._pieces, by_piece, strict=True) if not pair[1].all()]
        self._pieces = [piece for piece, _ in kept]
        self._unwanted = dict(enumerate(blocks for _, blocks in kept))
        # What the cap dropped had ended before the oldest block did.
        dropped = ends.min(where=counts > 0, initial=ends.max()) if self.dropped else 0
        return int(counts[unwanted].sum()), int(ends[unwanted].max(initial=dropped))

    def _sort_out(self, words: Array, events: Array) -> tuple[Array, int]:
        """Those of the events that we can use, and how many others are damaged.

        A span of an unknown kind is neither: the note on its path covers it.
        """
        time = words[:, _TIME]
        kinds = _kinds(words[:, _TAGGED])
        wanted = _NAMED_BY.take(kinds)
        defined = self._defined.take(_names(words[:, _TAGGED]), mode="clip")
        sound = events & (wanted & defined != 0) & (time >= 0) & (time < _LATEST_NS)
        if len(counts := np.flatnonzero(kinds == COUNT)):
            sound[counts] &= words[counts, _VALUE] & 2**63 - 1 <= _LARGEST_AMOUNT
        unknown = (wanted == _PATH) & (defined & _UNKNOWN_PATH != 0)
        return words.compress(sound, axis=0), int(np.count_nonzero(events & ~sound & ~unknown))

    def _read_blocks(self, piece: int) -> tuple[Array, int]:
        """The events, and how many records were damaged."""
        offset, length = self._pieces[piece]
        blocks = np.frombuffer(self.file.data, _BLOCK, length, offset)
        uses, counts = blocks["uses"].copy(), blocks["count"].copy()
        records = blocks["words"].copy().reshape(-1, 3)
        overfull = counts > _BLOCK_RECORDS
        counts[overfull | (blocks["uses"] != uses)] = 0
        if piece in self._unwanted:
            counts[self._unwanted[piece]] = 0
        self.file.evict(offset)

        filled = (np.arange(_BLOCK_RECORDS) < counts[:, None]).ravel()
        details = filled & (_kinds(records[:, _TAGGED]) == _DETAIL_KIND)
        words = np.zeros((len(records), 6), np.int64)
        words[:, :_DETAIL] = records
        detailed = np.flatnonzero(details[1:])
        words[detailed, _DETAIL:] = records[detailed + 1]
        words, damaged = self._sort_out(words, filled & ~details)
        return words, damaged + int(overfull.sum()) * _BLOCK_RECORDS

    def _read_slots(self) -> tuple[Array, int]:
        found = [np.zeros((0, 3), np.int64)]
        for offset, length in self._slots:
            slots = np.frombuffer(self.file.data, "<i8", length * 8, offset).reshape(-1, 8)[:, :3]
            before = slots.copy()
            found.append(before[(before[:, _TAGGED] >> 32 != 0) & (before == slots).all(axis=1)])
            self.file.evict(offset)
        words = np.pad(np.concatenate(found), ((0, 0), (0, 3)))
        words[_IS_SPAN.take(_kinds(words[:, _TAGGED])), -1] = _STILL_OPEN
        return self._sort_out(words, np.ones(len(words), bool))

    def in_order(self) -> Iterator[Events]:
        """By their begins, each span before those inside it. Open spans last to the last event.

        The file has them by their ends, and by thread. So a first pass samples the times, to cut
        them into windows, and each window then reads only the pieces that have something in it.
        """
        count = last = 0
        samples = []
        waiting = np.full(len(self._pieces), _LATEST_NS)  # the first begin yet to come of each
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
        for stop in [*np.unique(cuts).tolist(), _LATEST_NS]:
            found = [held[:0]]
            for piece in np.flatnonzero(waiting < stop).tolist():
                words, _ = self._read_blocks(piece)
                time = words[:, _TIME]
                inside = (time >= start) & (time < stop) & (_ends(words) <= last)
                found.append(words.compress(inside, axis=0))
                waiting[piece] = time.min(where=time >= stop, initial=_LATEST_NS)
            words = np.concatenate(found)
            done += len(words)
            self._on_progress(len(words) / max(count, 1))
            if len(others := held[(held[:, _TIME] >= start) & (held[:, _TIME] < stop)]):
                others = _without_twins(others, words)
                self.still_open += int((others[:, -1] == _STILL_OPEN).sum())
                words = np.concatenate([words, others])
            if len(words):
                yield Events(_sorted(words))
            start = stop
        self.dropped_meanwhile = max(0, count - done)


def sums_by_path(trace: TraceFile) -> list[dict[int, int]]:
    """The calls that ended, their time, and the calls that are open."""
    found: list[dict[int, int]] = [{}, {}, {}]
    for events in trace.in_order():
        spans = events.is_span
        flags = events.flags[spans]
        ended = flags & OPEN == 0
        columns = ended & (flags & CONTINUES == 0), events.active[spans] * ended, ~ended
        paths, rows = np.unique(events.name[spans], return_inverse=True)
        for sums, column in zip(found, columns, strict=True):
            for path, amount in zip(
                paths.tolist(), np.bincount(rows, column).tolist(), strict=True
            ):
                sums[path] = sums.get(path, 0) + int(amount)
    return found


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
