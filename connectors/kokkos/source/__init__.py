"""Making Kokkos load us. The work is in kokkos_source*.c."""

import functools
import os
import re
import sys
from pathlib import Path

from pyroctx.support import variables

LIBRARY = Path(__file__).resolve().parents[2] / "libkokkos_source.so"

_NEW, _OLD = "KOKKOS_TOOLS_LIBS", "KOKKOS_PROFILE_LIBRARY"
_OLD_KOKKOS = re.compile(rb"kokkoscore\.so\.(3\.[0-6]|1[23]\.)")  # the latter is Trilinos's version
_FENCE = f"_{variables.KOKKOS_FENCE}"  # "1", "0" or "", so that C has nothing to parse
_putenv = os.putenv


def chosen_tools() -> list[str]:
    """The libraries that the user, or a parent process, asked Kokkos to load."""
    return _entries(os.environ.get(_NEW) or os.environ.get(_OLD, ""))


def _entries(text: str) -> list[str]:
    return [entry for entry in map(variables.clean, text.split(";")) if entry]


@functools.cache
def _needs_old_variable() -> bool:
    """Kokkos up to 3.6 reads only the old variable, and later ones warn of it in every process."""
    cache = Path("/etc/ld.so.cache")
    names = [cache.read_bytes()] if os.access(cache, os.R_OK) else []
    for folder in filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")):
        names += map(os.fsencode, Path(folder).glob("lib*kokkoscore.so.*"))
    return any(map(_OLD_KOKKOS.search, names))


def _go_first(theirs: list[str], old_too: bool) -> None:
    """Only C's environment changes: os.environ still shows what the user set."""
    listed = any(os.path.basename(entry) == LIBRARY.name for entry in theirs)
    value = ";".join(theirs if listed else [str(LIBRARY), *theirs])
    _putenv(_NEW, value)
    if old_too or _OLD in os.environ or _needs_old_variable():
        _putenv(_OLD, value)


def _putenv_in_step(name: str | bytes, value: str | bytes, /) -> None:
    """Kokkos aborts if its two variables differ, and the program may yet set one of them."""
    if os.fsdecode(name) in (_NEW, _OLD):
        _go_first(_entries(os.fsdecode(value)), old_too=os.fsdecode(name) == _OLD)
    else:
        _putenv(name, value)


def offer() -> None:
    """Be the tool of each Kokkos that starts from now on, here or in a child process."""
    automatic = variables.get(variables.KOKKOS_FENCE).lower() in ("", "auto")
    os.environ[_FENCE] = (
        "" if automatic else str(int(bool(variables.switch(variables.KOKKOS_FENCE))))
    )
    os.environ.setdefault(f"_{variables.PYTHON}", sys.executable)  # for a C++ child's helper
    theirs = chosen_tools()
    if not theirs and _OLD not in os.environ:
        os.environ[_NEW] = str(LIBRARY)  # for children that get a copy of os.environ
    _go_first(theirs, old_too=False)
    os.putenv = _putenv_in_step  # type: ignore[assignment]
