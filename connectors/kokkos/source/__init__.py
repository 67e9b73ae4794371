"""The source `kokkos`: makes Kokkos load the library that is built from this folder's C.

Every run starts it, so it imports only `os` and `sys`.
"""

import os
import sys

from pyroctx.hooks import Option

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

_NAME = "libkokkos_source.so"
LIBRARY = os.path.realpath(os.path.join(os.path.dirname(__file__), "..", "..", _NAME))

_NEW, _OLD = "KOKKOS_TOOLS_LIBS", "KOKKOS_PROFILE_LIBRARY"
# The versions in the file names of Kokkos up to 3.6. The last two are Trilinos's.
_OLD_VERSIONS = (*(b"3.%d." % minor for minor in range(7)), b"12.", b"13.")
_FENCES = {
    "auto": "",
    **dict.fromkeys(("1", "true", "yes", "on"), "1"),
    **dict.fromkeys(("0", "false", "no", "off"), "0"),
}
_putenv = os.putenv
_old_kokkos_found: bool | None = None


def chosen_tools() -> list[str]:
    """The libraries that the user, or a parent process, asked Kokkos to load."""
    return _entries(os.environ.get(_NEW) or os.environ.get(_OLD, ""))


def _entries(text: str) -> list[str]:
    entries = (entry.strip().strip("'\"").strip() for entry in text.split(";"))
    return [entry for entry in entries if entry]


def _library_names() -> bytes:
    """The names of the shared libraries that a program could load, among other bytes."""
    names = []
    if os.access("/etc/ld.so.cache", os.R_OK):
        with open("/etc/ld.so.cache", "rb") as cache:
            names.append(cache.read())
    for folder in os.environb.get(b"LD_LIBRARY_PATH", b"").split(b":"):
        try:
            names += os.listdir(folder)
        except OSError:
            continue
    return b"\0".join(names)


def _needs_old_variable() -> bool:
    """Kokkos up to 3.6 reads only the old variable, and later ones warn of it in every process."""
    global _old_kokkos_found
    if _old_kokkos_found is None:
        _, *versions = _library_names().split(b"kokkoscore.so.")
        _old_kokkos_found = any(version.startswith(_OLD_VERSIONS) for version in versions)
    return _old_kokkos_found


def _put_ours_first(theirs: list[str], old_too: bool) -> None:
    """Only C's environment changes: os.environ still shows what the user set."""
    listed = any(os.path.basename(entry) == _NAME for entry in theirs)
    value = ";".join(theirs if listed else [LIBRARY, *theirs])
    _putenv(_NEW, value)
    if old_too or _OLD in os.environ or _needs_old_variable():
        _putenv(_OLD, value)


def _putenv_for_both(name: str | bytes, value: str | bytes, /) -> None:
    """Kokkos aborts if its two variables differ, and the program may yet set one of them."""
    if os.fsdecode(name) in (_NEW, _OLD):
        _put_ours_first(_entries(os.fsdecode(value)), old_too=os.fsdecode(name) == _OLD)
    else:
        _putenv(name, value)


def register_with_kokkos() -> None:
    """Be the tool of each Kokkos that starts from now on, here or in a child process."""
    os.environ.setdefault("_PYROCTX_PYTHON", sys.executable)  # for a C++ child's helper
    theirs = chosen_tools()
    if not theirs and _OLD not in os.environ:
        os.environ[_NEW] = LIBRARY  # for children that get a copy of os.environ
    _put_ours_first(theirs, old_too=False)
    os.putenv = _putenv_for_both  # type: ignore[assignment]


def _parse_fence(text: str) -> str:
    if text.lower() not in _FENCES:
        raise ValueError("use 1, 0 or auto")
    return text.lower()


class KokkosSource:
    """The kernels, regions, copies and views of any Kokkos in the program or in its children."""

    pyroctx_options = {
        "fence": Option(
            "auto",
            "wait for each kernel: 1, 0, or auto for the kernels that a tool times",
            parse=_parse_fence,
        )
    }

    def start(self, options: "Mapping[str, Any]") -> None:
        """There is no `stop`: a Kokkos that has loaded us keeps us, for later sessions."""
        os.environ["_PYROCTX_KOKKOS_FENCE"] = _FENCES[options["fence"]]  # read by setup.c
        register_with_kokkos()
