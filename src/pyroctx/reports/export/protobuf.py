"""Writes Protocol Buffers' wire format, so that an export needs no protobuf package.

That package refuses code that was generated for another of its versions, and the host's version
is not ours to choose. A message is given as a dict from field numbers to values.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
# The bytes of many messages at once. Each entry is one byte: the same in all, or a column.
Columns = list[int | Array]

_VARINT, _DOUBLE, _LENGTH = range(3)  # the wire types


def _varint(value: int) -> bytes:
    value %= 2**64  # a negative number goes as its two's complement
    encoded = bytearray()
    while value > 127:
        encoded.append(value & 127 | 128)
        value >>= 7
    return bytes([*encoded, value])


def message(fields: Mapping[int, Any]) -> bytes:
    """A value is an integer, a string or a message, or a list of them for a repeated field."""
    parts = []
    for number, values in fields.items():
        for value in values if isinstance(values, list | tuple) else [values]:
            if isinstance(value, str | dict):
                body = value.encode() if isinstance(value, str) else message(value)
                parts += [_varint(number << 3 | _LENGTH), _varint(len(body)), body]
            else:
                parts += [_varint(number << 3 | _VARINT), _varint(int(value))]
    return b"".join(parts)


def _varints(values: int | Array) -> Columns:
    """Every value takes as many bytes as the largest needs, which the format allows."""
    width = max(1, -(-int(np.max(values, initial=0)).bit_length() // 7))
    last = width - 1
    return [values >> 7 * index & 127 | (index < last) << 7 for index in range(width)]


def messages(fields: Mapping[int, int | Array | Columns], rest: int | Array = 0) -> Columns:
    """Many messages with the same fields, which is far quicker than one by one.

    A value is an integer that all share, or an array of floats or of integers from 0 up. The last
    one may be a result of this function, and the caller then appends `rest` more bytes to it.
    """
    parts: Columns = []
    for number, value in fields.items():
        if isinstance(value, list):
            parts += [*_varint(number << 3 | _LENGTH), *_varints(len(value) + rest), *value]
        elif isinstance(value, np.ndarray) and value.dtype == float:
            doubles = value.astype("<f8")[:, None].view(np.uint8).T
            parts += [*_varint(number << 3 | _DOUBLE), *doubles]
        else:
            parts += [*_varint(number << 3 | _VARINT), *_varints(value)]
    return parts


def rows(parts: Columns, count: int) -> Array:
    """One row of bytes for each of the `count` messages."""
    columns = np.empty((len(parts), count), np.uint8)
    for index, part in enumerate(parts):
        columns[index] = part
    return columns.T
