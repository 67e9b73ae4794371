"""Spreading spans that overlap over several tracks: viewers drop those that cross on one."""

from heapq import heappop, heappush


class Lanes:
    """Takes spans in the order of their begins. Remembers only those that have not ended."""

    def __init__(self) -> None:
        self._busy: list[tuple[int, int, int]] = []  # a heap: end, lane, task
        self._free: list[int] = []  # a heap
        self._nests: dict[int, tuple[int, list[int]]] = {}  # by task: its lane, and the ends there

    def place(self, begin: int, end: int, task: int) -> int:
        """The lowest lane that is free. The spans of a task, if it is not 0, may nest instead."""
        busy, nests = self._busy, self._nests
        while busy and busy[0][0] <= begin:
            _, lane, owner = heappop(busy)
            heappush(self._free, lane)
            if owner in nests and nests[owner][0] == lane:
                del nests[owner]
        if task in nests:
            lane, ends = nests[task]
            while ends[-1] <= begin:
                ends.pop()
            if end <= ends[-1]:
                ends.append(end)
                return lane
        lane = heappop(self._free) if self._free else len(busy)
        heappush(busy, (end, lane, task))
        if task and task not in nests:
            nests[task] = (lane, [end])
        return lane
