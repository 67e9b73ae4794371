"""Kokkos Tools for Python: mark regions once, and pick who listens at run time.

Everything imported here loads with tools off too, so each module keeps its own imports light.
pytest would rewrite this package, since it holds a pytest plugin, but for: PYTEST_DONT_REWRITE
"""

import os as _os

import pyroctx.decorators as _decorators  # noqa: F401  it sets itself up
import pyroctx.hooks as _hooks
from pyroctx.hooks import hookimpl
from pyroctx.hooks import when_imported as _when_imported
from pyroctx.hooks._bus import (
    allocate,
    count,
    deallocate,
    declare_metadata,
    enabled,
    kernel,
    mark,
    pause,
    range_pop,
    range_push,
    range_start,
    range_stop,
    region,
    resume,
)
from pyroctx.parallel import deep_copy, fence, parallel_for, parallel_reduce, parallel_scan
from pyroctx.sessions import report, session

__all__ = [
    "allocate",
    "count",
    "deallocate",
    "declare_metadata",
    "deep_copy",
    "enabled",
    "fence",
    "get_include",
    "hookimpl",
    "kernel",
    "mark",
    "parallel_for",
    "parallel_reduce",
    "parallel_scan",
    "pause",
    "range_pop",
    "range_push",
    "range_start",
    "range_stop",
    "region",
    "report",
    "resume",
    "session",
]


def __dir__() -> list[str]:
    """Completion offers the public names, and not the private modules."""
    return [*__all__, *(name for name in globals() if name.startswith("__"))]


def get_include() -> str:
    """The folder with the headers, the Cython declarations and the Fortran module."""
    return _os.path.join(_os.path.dirname(_os.path.abspath(_hooks.__file__)), "include")


def load_ipython_extension(shell: object) -> None:
    """`%load_ext pyroctx` adds the cell magic `%%pyroctx`."""
    from pyroctx.integrations import ipython

    ipython.register(shell)


def _adapt_torch_compile(_: object) -> None:
    from pyroctx.integrations import pytorch

    pytorch.adapt_compile()


def _adapt_torchscript(_: object) -> None:
    from pyroctx.integrations import pytorch

    pytorch.adapt_script()


def _adapt_numba(_: object) -> None:
    from pyroctx.integrations import numba

    numba.adapt()


_when_imported("numba", _adapt_numba)
_when_imported("torch._dynamo", _adapt_torch_compile)
_when_imported("torch._jit_internal", _adapt_torchscript)

# Last, because the plugins that it imports use the names above.
if "PYROCTX" in " ".join(_os.environ).upper():
    from pyroctx.runtime import startup as _startup

    _startup.on_import()
