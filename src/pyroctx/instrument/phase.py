"""A region whose begin and end an instrumenter infers, such as a step of training."""

import time

from pyroctx.hooks import _bus

_MOST_PLACES = 1000


class Phase:
    """A region of one thread that adapts to the program's own regions.

    Inside a program's region of the same name, the phase opens nothing. It stays open until the
    regions that began inside it have ended. If it once outlasts the region in which it began, it
    becomes the parent of that region from then on.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._is_open = False
        self._began_in: tuple[str, ...] = ()
        self._around: dict[tuple[str, ...], int] = {}  # for each place: how many regions to take in
        self._since = self._earlier_ns = 0

    def begin(self) -> None:
        """Begin a call, or go on with one that was paused. Nothing happens if one is running."""
        if self._is_open:
            return
        # A region that holds the end of one call and the begin of the next is not a part of either.
        if _bus.phase_end(self, False) and self._began_in in self._around:
            self._around[self._began_in] = 0
        self._is_open = True
        names = _bus.names_around(self)
        if names != self._began_in:  # its earlier parts are in another row
            self._began_in, self._earlier_ns = names, 0
        self._since = time.monotonic_ns()
        if self._name not in names:
            _bus.phase_begin(self, self._name, self._around.get(names, 0), self._earlier_ns)

    def pause(self) -> None:
        """Leave the region now. The time so far counts, and the call counts once it ends."""
        if self._is_open:
            self._earlier_ns += time.monotonic_ns() - self._since
        self._is_open = False
        _bus.phase_end(self, False)

    def end(self) -> None:
        """End the call, even if it is paused."""
        if self._earlier_ns:
            self.begin()
        if not self._is_open:
            return
        self._is_open, self._earlier_ns = False, 0
        if self._began_in not in self._around and len(self._around) < _MOST_PLACES:
            self._around[self._began_in] = max(
                0, len(self._began_in) - len(_bus.names_around(self))
            )
        _bus.phase_end(self, True)
