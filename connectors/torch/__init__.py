"""The source `torch`: an allocate and a deallocate event for the memory of each tensor."""

from collections.abc import Mapping
from typing import Any

from pyroctx.connectors.allocators import Switch
from pyroctx.connectors.torch.allocators import WrappedAllocators

_switch = Switch("torch", WrappedAllocators)


class TorchSource:
    """The memory of PyTorch's tensors, on the CPU and on GPUs. It does not import PyTorch."""

    pyroctx_options: dict[str, Any] = {}

    def start(self, options: Mapping[str, Any]) -> None:
        _switch.send(True)

    def stop(self) -> None:
        _switch.send(False)
