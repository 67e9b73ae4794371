"""Cutting range(n) into slices, the same for the same arguments."""

import operator
from collections.abc import Sequence
from typing import Any, SupportsIndex, overload

# By default there are 16 chunks; more while they would outgrow the cache, but not without bound.
_FEWEST, _CACHE_LENGTH, _MOST = 16, 1 << 16, 1024


def _count(given: Any, what: str, least: int) -> int:
    if not hasattr(given, "__index__"):
        raise TypeError(f"{what} must be an int, not {type(given).__name__}")
    if (number := operator.index(given)) < least:
        raise ValueError(f"{what} must be {least} or more, not {number}")
    return number


class Chunks(Sequence[slice]):
    """Raises TypeError or ValueError for a bad `n` or `chunk`. With `fewest` 1, n is one chunk."""

    def __init__(
        self, n: SupportsIndex, chunk: SupportsIndex | None, fewest: int = _FEWEST
    ) -> None:
        self.n = _count(n, "n, the size of the range,", 0)
        if chunk is not None:
            length = _count(chunk, "chunk", 1)
        elif fewest == 1:
            length = self.n
        else:
            length = min(-(-self.n // fewest), max(_CACHE_LENGTH, -(-self.n // _MOST)))
        self._starts = range(0, self.n, length or 1)

    def __len__(self) -> int:
        return len(self._starts)

    def _at(self, start: int) -> slice:
        return slice(start, min(start + self._starts.step, self.n))

    @overload
    def __getitem__(self, index: int) -> slice: ...
    @overload
    def __getitem__(self, index: slice) -> list[slice]: ...
    def __getitem__(self, index: int | slice) -> slice | list[slice]:
        starts = self._starts[index]
        return self._at(starts) if isinstance(starts, int) else [*map(self._at, starts)]
