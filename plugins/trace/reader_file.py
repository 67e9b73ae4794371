"""Where a trace file has its summary, its blocks of events and its slots."""

import struct

from pyroctx.reports import BadFile, File

BLOCK_BYTES, SLOT_BYTES = 3072, 64
_SUMMARY_RECORD, _BLOCKS_RECORD, _SLOTS_RECORD = 64, 65, 66
_SUMMARY = struct.Struct("<8xQ")


class Contents:
    """Raises BadFile."""

    def __init__(self, file: File) -> None:
        self.dropped = 0  # events
        self.blocks: list[tuple[int, int]] = []  # offset, and how many stand there
        self.slots: list[tuple[int, int]] = []
        for kind, offset, size in file.records:
            if kind == _BLOCKS_RECORD and size % BLOCK_BYTES == 0:
                self.blocks.append((offset, size // BLOCK_BYTES))
            elif kind == _SLOTS_RECORD and size >= 2 * SLOT_BYTES - 8:
                start = offset + -offset % SLOT_BYTES
                self.slots.append((start, (offset + size - start) // SLOT_BYTES))
            elif kind == _SUMMARY_RECORD and size >= _SUMMARY.size:
                self.dropped = self.dropped or _SUMMARY.unpack_from(file.data, offset)[0]
            else:
                raise BadFile(f"damaged: the record at byte {offset - 8} is not one of a trace")
