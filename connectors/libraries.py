"""Finding a vendor's shared library at run time."""

import ctypes
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pyroctx.hooks import ConfigError


class _Found(ctypes.Structure):
    """Dl_info."""

    _fields_ = [("file", ctypes.c_char_p), *((name, ctypes.c_void_p) for name in "abc")]


def file_of(library: ctypes.CDLL, symbol: str) -> str | None:
    """The file that defines the symbol, which may be one that the library depends on."""
    found = _Found()
    function = getattr(library, symbol, None)
    if function is None or not ctypes.CDLL(None).dladdr(function, ctypes.byref(found)):
        return None
    return os.fsdecode(found.file)


def first_with(
    symbols: Sequence[str], candidates: Iterable[str | Path], mode: int = 0
) -> str | None:
    """The file of the first candidate that loads and has all the symbols."""
    for candidate in candidates:
        try:
            library = ctypes.CDLL(str(candidate), mode)
        except OSError:
            continue
        if all(hasattr(library, symbol) for symbol in symbols):
            return file_of(library, symbols[0])
    return None


def preloaded(symbols: Sequence[str]) -> str | None:
    """The library that the global scope takes the symbols from."""
    file = file_of(ctypes.CDLL(None), symbols[0])
    return first_with(symbols, [file]) if file else None


def loaded(symbols: Sequence[str], sonames: Iterable[str]) -> str | None:
    return first_with(symbols, sonames, os.RTLD_NOLOAD)


def given(variable: str, path: str, symbols: Sequence[str]) -> str:
    """A library that the user named, so any fault in it is an error."""
    try:
        library = ctypes.CDLL(os.path.expanduser(path))
    except OSError as error:
        raise ConfigError(f"{variable}: cannot load {path!r}: {error}") from None
    if missing := [symbol for symbol in symbols if not hasattr(library, symbol)]:
        raise ConfigError(f"{variable}: {path!r} lacks {', '.join(missing)}.")
    return file_of(library, symbols[0]) or path


def in_packages(pattern: str) -> Iterator[Path]:
    """Matches of a glob pattern among the installed Python packages, none of which is imported."""
    for folder in sys.path:
        if os.path.isdir(folder):
            yield from sorted(Path(folder).glob(pattern), reverse=True)


def cuda_toolkits(*folders: str) -> Iterator[Path]:
    """These folders of each CUDA toolkit that the environment names, and of the usual one."""
    for root in (os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"):
        if root:
            yield from (Path(root, folder) for folder in folders)
