"""The source `mpi`: a region for each call of MPI or torch.distributed. The work is in calls/."""

import ctypes
import functools
import os
from collections.abc import Callable, Mapping
from importlib.machinery import ExtensionFileLoader
from typing import Any

from pyroctx.connectors import preloading
from pyroctx.hooks import Native, echo

_FOLDER = os.path.dirname(os.path.abspath(__file__))
_CALLS = os.path.join(_FOLDER, "calls", "libmpi_calls.so")
_PRELOAD = os.path.join(_FOLDER, "preload", "libmpi_preload.so")


def _run_after(owner: type, name: str, callback: Callable[[], object]) -> None:
    method = getattr(owner, name)

    @functools.wraps(method)
    def followed(*arguments: object, **keywords: object) -> object:
        result = method(*arguments, **keywords)
        callback()
        return result

    setattr(owner, name, followed)


@functools.cache
def _watch_for_libraries() -> None:
    """Any extension may be the one that brings MPI. mpi4py calls MPI_Init only after this step."""
    look = ctypes.CDLL(_CALLS).pyroctx_mpi_look
    _run_after(ExtensionFileLoader, "create_module", look)
    _run_after(ctypes.CDLL, "__init__", look)


class MpiSource:
    """The calls of Open MPI, MPICH and torch.distributed, as regions. It loads none of them."""

    pyroctx_options: dict[str, Any] = {}

    def pyroctx_native(self, options: Mapping[str, Any]) -> Native:
        return Native(_CALLS)

    def start(self, options: Mapping[str, Any]) -> None:
        """There is no `stop`: the library does nothing while it is closed."""
        _watch_for_libraries()

    def before_command(self) -> None:
        """Lets an MPI program that has no marks and no Python start the tools."""
        if not (variables := preloading.variables(_PRELOAD)):
            echo(
                f"pyroctx: LD_PRELOAD cannot hold {_PRELOAD!r}, so mpi sees no C program that lacks"
                " marks. Install pyroctx under a path with no space or colon."
            )
        os.environ.update(variables)
