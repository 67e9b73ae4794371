"""The source `numpy`: an allocate and a deallocate event for the memory of each array."""

from collections.abc import Mapping
from types import ModuleType
from typing import Any

from pyroctx.connectors.allocators import Switch
from pyroctx.connectors.numpy.handler import WrappedHandler
from pyroctx.hooks import echo


def _wrap(numpy: ModuleType) -> WrappedHandler | None:
    try:
        return WrappedHandler(numpy)
    except Exception as error:
        echo(f"pyroctx: NumPy's arrays are not tracked: {error!r}")
        return None


_switch = Switch("numpy", _wrap)


class NumpySource:
    """The memory of NumPy's arrays, on all threads. It does not import NumPy."""

    pyroctx_options: dict[str, Any] = {}

    def start(self, options: Mapping[str, Any]) -> None:
        _switch.send(True)

    def stop(self) -> None:
        _switch.send(False)
