"""Receiving the NVTX and rocTX calls of native code, here and in child processes.

`matched` is a folder, which any process makes at its first mark. A note makes one inside it, so
that a run gives each note once.
"""

import contextlib
import ctypes
import functools
import os
from collections.abc import Iterator, Mapping

from pyroctx.connectors import preloading
from pyroctx.hooks import echo

_FOLDER = os.path.dirname(os.path.abspath(__file__))
_LIBRARY = os.path.join(_FOLDER, "libnative_marks.so")
_LOADS = os.path.join(_FOLDER, "loads", "libnative_marks_loads.so")
_INJECTION = "NVTX_INJECTION64_PATH"


@functools.cache
def _library() -> ctypes.PyDLL:
    return ctypes.PyDLL(_LIBRARY)


def mute(on: bool) -> None:
    """Leave out this thread's pushes meanwhile. Their pops may come later."""
    _library().pyroctx_marks_mute(on)


def _note_once(matched: str, key: str, text: str) -> None:
    try:
        os.makedirs(os.path.join(matched, key))
    except FileExistsError:
        return
    except OSError:  # then each process gives it
        pass
    echo(f"pyroctx: {text}")


def _getenv(name: str) -> str:
    """Unlike os.environ, this sees what a profiler has set from C."""
    getenv = ctypes.PyDLL(None).getenv
    getenv.restype = ctypes.c_char_p
    return os.fsdecode(getenv(name.encode()) or b"")


@contextlib.contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    """What somebody else changes meanwhile stays theirs."""
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, earlier in before.items():
            if _getenv(name) != values[name]:
                continue
            if earlier is None:
                del os.environ[name]
            else:
                os.environ[name] = earlier


@contextlib.contextmanager
def _listening(interface: str) -> Iterator[None]:
    listen = getattr(_library(), f"pyroctx_{interface}_listen")
    listen(1)
    try:
        yield
    finally:
        listen(-1)


def _nvtx_is_taken(matched: str) -> bool:
    path = _getenv(_INJECTION)
    taken = bool(path) and os.path.basename(path) != os.path.basename(_LIBRARY)
    if taken:
        text = f"another profiler, such as Nsight or Proton, has NVTX: {_INJECTION} is {path!r}."
        _note_once(matched, "taken", f"{text} Marks from native code go to it, and not to pyroctx.")
    return taken


@contextlib.contextmanager
def nvtx(matched: str) -> Iterator[None]:
    if _nvtx_is_taken(matched):
        yield
        return
    with _environment({_INJECTION: _LIBRARY, "_PYROCTX_NVTX_MATCHED": matched}), _listening("nvtx"):
        yield
        _nvtx_is_taken(matched)  # by one that came after us


@contextlib.contextmanager
def roctx(matched: str) -> Iterator[None]:
    if not (preload := preloading.variables(_LOADS)):
        text = f"LD_PRELOAD cannot hold {_LOADS!r}, so roctx misses programs with no Python."
        _note_once(matched, "path", f"{text} Install pyroctx under a path with no space or colon.")
    with _environment(preload | {"_PYROCTX_ROCTX_MATCHED": matched}), _listening("roctx"):
        ctypes.CDLL(_LOADS, os.RTLD_GLOBAL)
        yield
        _library().pyroctx_roctx_check_slots()
