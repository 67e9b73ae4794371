"""From a file's stacks to hotspots, which need only the innermost frame, and to whole stacks."""

from __future__ import annotations

from array import array

from pyroctx.plugins.hotspots import reader_names as names
from pyroctx.plugins.hotspots.reader_file import NATIVE, PATH, PYTHON, WAITING, Samples

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from pyroctx.plugins.hotspots.reader_file import Path

    Frame = tuple[str, str, int]  # a function, its file and a line


class Spot(tuple["Frame | None", "Frame | None", "tuple[str, str] | None", bool, bool, bool]):
    """Where samples found a thread. A tuple, since spots are added up as keys."""

    __slots__ = ()

    @property
    def python(self) -> Frame | None:
        return self[0]

    @property
    def caller(self) -> Frame | None:
        """The user's own line that led there, if `python` is in a library."""
        return self[1]

    @property
    def native(self) -> tuple[str, str] | None:
        """A function and its library; or for a thread that waits, the system call and ""."""
        return self[2]

    @property
    def waiting(self) -> bool:
        return self[3]

    @property
    def other_thread(self) -> bool:
        """Whether the thread was in no region of its own, and is not the main one."""
        return self[4]

    @property
    def importing(self) -> bool:
        """Whether `caller` led there by an import."""
        return self[5]


def _frame(samples: Samples, node: int) -> Frame | None:
    if samples.sorts[node] != PYTHON:
        return None
    return *samples.functions[samples.whats[node]], samples.lines[node]


def _native(samples: Samples, node: int) -> tuple[str, str] | None:
    name, file = (
        samples.functions[samples.whats[node]] if samples.sorts[node] > PYTHON else ("", "")
    )
    return (names.native(name, file), file) if name or file else None


def spots(samples: Samples) -> Iterator[tuple[Path, Spot, int]]:
    """With the count of each. The same spot may come several times."""
    sorts, whats = samples.sorts, samples.whats
    is_own = [not names.is_library(file) for _, file in samples.functions]
    imports = [file.startswith("<frozen importlib") for _, file in samples.functions]
    # For each node: that of its path, that of the user's last frame, and whether that imports.
    roots, own, importing = array("I"), array("I"), bytearray()
    paths = {}
    for node, parent in enumerate(samples.parents):
        if not parent:
            paths[node] = samples.path(whats[node])
        starts_anew = not parent or (sorts[node] == PYTHON and is_own[whats[node]])
        roots.append(roots[parent] if parent else node)
        own.append(node if starts_anew else own[parent])
        importing.append(not starts_anew and (importing[parent] or imports[whats[node]]))
    for node, count in samples.counted():
        leaf, root = samples.parents[node] if sorts[node] > PYTHON else node, roots[node]
        caller = _frame(samples, own[leaf]) if own[leaf] != leaf else None
        where = _frame(samples, leaf), caller, _native(samples, node)
        how = sorts[node] == WAITING, bool(samples.lines[root]), bool(importing[node])
        yield paths[root], Spot((*where, *how)), count


def waiting_in(call: tuple[str, str] | None) -> str:
    return f"waiting in {call[0]}" if call else "waiting"


def stacks(samples: Samples) -> Iterator[tuple[bool, list[Frame], int]]:
    """Whether it is another thread's; the regions, then the functions; and the count."""
    for node, count in samples.counted():
        frames = []
        while (sort := samples.sorts[node]) != PATH:
            native = _native(samples, node)
            if sort == WAITING:
                frames.append((f"({waiting_in(native)})", "", 0))
            elif sort == NATIVE and native:
                frames.append((*native, 0))
            elif frame := _frame(samples, node):
                frames.append(frame)
            node = samples.parents[node]
        path = samples.path(samples.whats[node])[0] or ("(outside all regions)",)
        yield bool(samples.lines[node]), [(name, "", 0) for name in path] + frames[::-1], count
