"""Kokkos Tools for Python: mark regions once, and pick who listens at run time.

Everything imported here loads with tools off too, so each module keeps its own imports light.
This word keeps pytest from rewriting the package of its plugin: PYTEST_DONT_REWRITE
"""

from pyroctx.hooks._bus import (
    allocate,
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
from pyroctx.hooks.plugin import hookimpl
from pyroctx.parallel import deep_copy, fence, parallel_for, parallel_reduce, parallel_scan
from pyroctx.runtime import startup as _startup
from pyroctx.runtime.sessions import report, session

__all__ = [
    "allocate",
    "deallocate",
    "declare_metadata",
    "deep_copy",
    "enabled",
    "fence",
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


def load_ipython_extension(shell: object) -> None:
    """`%load_ext pyroctx` adds the cell magic `%%pyroctx`."""
    from pyroctx.integrations import ipython

    ipython.register(shell)


# Last, because the plugins that it imports use the names above.
_startup.on_import()
