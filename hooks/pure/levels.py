"""The levels that push and pop return. hooks/bus/repair.c and hooks/python/entries.c are the model.

A runner is the generator or coroutine that is running, or that called what is running. It is known
by the id of its frame, since the frame itself would keep the program's variables alive.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType

# The flags of a code object, as `inspect` names them.
_GENERATOR, COROUTINE, _ASYNC_GENERATOR = 0x20, 0x80, 0x200
SUSPENDS = _GENERATOR | COROUTINE | _ASYNC_GENERATOR

_MOST_OPEN = 4095  # as MAX_FRAMES in hooks/bus/bus.h, without the root
# The extension finds a runner at any distance. Here each frame makes every mark slower.
_FRAMES_SEARCHED = 4


def runners(frame: "FrameType | None") -> "list[FrameType]":
    """The frames of all, from this frame outwards."""
    found = []
    while frame:
        if frame.f_code.co_flags & SUSPENDS:
            found.append(frame)
        frame = frame.f_back
    return found


def _runner(frame: "FrameType | None") -> int:
    """The innermost one, or 0."""
    for _ in range(_FRAMES_SEARCHED):
        if frame is None:
            break
        if frame.f_code.co_flags & SUSPENDS:
            return id(frame)
        frame = frame.f_back
    return 0


class Stack:
    """The open regions of a thread, a task or a greenlet. `caller` is the frame that marks."""

    __slots__ = ("_buried", "_open", "is_threads")

    def __init__(self, is_threads: bool) -> None:
        self.is_threads = is_threads
        self._open: list[tuple[object, int]] = []  # each one's owner, None for a push, and runner
        self._buried = 0  # the levels below those, so that leaked pushes cannot fill the memory

    def open(self, owner: object, caller: "FrameType | None") -> int:
        if len(self._open) >= _MOST_OPEN:
            self._buried += len(self._open)
            self._open.clear()
        self._open.append((owner, _runner(caller)))
        return self._buried + len(self._open) - 1

    def pop(self, caller: "FrameType | None") -> int:
        if runner := self._closed_out_of_turn(None, caller):
            return self._remove((None, runner))
        if not self._open:
            return self.unbury()
        if self._open[-1][0] is not None:
            return -1
        self._open.pop()
        return self._buried + len(self._open)

    def close(self, owner: object, caller: "FrameType | None") -> bool:
        """Ends a `with`, and what was left open in it. False if it is not open here."""
        if runner := self._closed_out_of_turn(owner, caller):
            self._remove((owner, runner))
            return True
        for at in reversed(range(len(self._open))):
            if self._open[at][0] is owner:
                del self._open[at:]
                return True
        return False

    def unbury(self) -> int:
        if not self._buried:
            return -1
        self._buried -= 1
        return self._buried

    def _remove(self, entry: tuple[object, int]) -> int:
        for at in reversed(range(len(self._open))):
            if self._open[at] == entry:
                del self._open[at]
                return self._buried + at
        return -1

    def _closed_out_of_turn(self, owner: object, caller: "FrameType | None") -> int:
        """The runner, if it is being closed on top of regions that are not its own; otherwise 0.

        The garbage collector closes a generator in the middle of whatever happens to be running.
        """
        error = sys.exception()
        if type(error) is not GeneratorExit or not error.__traceback__:
            return 0
        closed = error.__traceback__.tb_frame
        is_coroutine = closed.f_code.co_flags & COROUTINE
        # A coroutine's clean-up may be a few awaits further in, as in __aexit__.
        if closed not in runners(caller)[: 3 if is_coroutine else 1]:
            return 0
        runner, only_its_own = _runner(caller), True
        for other, opener in reversed(self._open):
            if other is owner and opener == runner:
                return 0 if only_its_own else runner
            if other is owner and not opener and not is_coroutine:
                # A generator may close what plain code has opened for it, unless it has its own.
                return runner if (owner, runner) in self._open else 0
            only_its_own &= opener == runner
        return runner
