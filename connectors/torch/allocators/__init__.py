"""Putting the functions of c10.c around PyTorch's allocators, and saying what they cannot see.

This is a folder of its own so that its library is not named libtorch.so, as PyTorch's is.
"""

import ctypes
import os
from pathlib import Path
from typing import Any

import pyroctx
from pyroctx.hooks import echo

LIBRARY = Path(__file__).with_name("libtorch_allocators.so")
_KNOWN_MAJOR = "2"
_NO_CACHING = ("PYTORCH_NO_CUDA_MEMORY_CACHING", "PYTORCH_NO_HIP_MEMORY_CACHING")
_USE_THE_DRIVER = "PYROCTX_GPU_ALLOCATIONS=1 and the gpu tool show them on NVIDIA"
# What pyroctx_torch_wrap found.
_DEVICE_REPORTS, _BACKWARD = 1, 2


class WrappedAllocators:
    """There is at most one in a process. Whatever is wrong, it warns once and does not raise."""

    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._version = str(getattr(torch, "__version__", "of no version"))
        self._library: ctypes.PyDLL | None = None
        self._sees_devices = False
        try:
            self._missed = "; ".join(self._wrap())
        except Exception as error:
            self._missed = f"its tensors: {error!r}"
        if self._missed:
            echo(f"pyroctx: in PyTorch {self._version}, pyroctx cannot track {self._missed}.")

    def _wrap(self) -> list[str]:
        """Returns what cannot be tracked, each with its cause."""
        torch, missed = self._torch, []
        if self._version.partition(".")[0] != _KNOWN_MAJOR:
            return [f"its tensors: it knows only the releases {_KNOWN_MAJOR}.x"]
        library = ctypes.PyDLL(str(LIBRARY))
        library.pyroctx_torch_held.argtypes = [ctypes.c_int, ctypes.c_uint64, ctypes.c_uint64]
        found = library.pyroctx_torch_wrap()
        self._library = library
        # A build may have bound these calls inside its library, where nothing can reach them.
        torch.UntypedStorage(1, device="cpu")
        if not library.pyroctx_torch_saw_cpu():
            missed.append("tensors on the CPU: their allocator is not the one that it knows")
        if torch.version.cuda or torch.version.hip:
            cause = self._why_no_devices(found)
            self._sees_devices = not cause
            if cause:
                missed.append(f"tensors on a GPU: {cause} ({_USE_THE_DRIVER})")
            elif not found & _BACKWARD:
                missed.append("the region of a GPU's backward pass, which counts as outside all")
        return missed

    def _why_no_devices(self, found: int) -> str:
        if not found & _DEVICE_REPORTS:
            return "their allocator is not the one that it knows"
        if (backend := self._torch.cuda.get_allocator_backend()) != "native":
            return f"the allocator {backend!r} does not report them"
        for name in _NO_CACHING:
            if os.environ.get(name, "0") != "0":
                return f"{name} turns off the allocator that reports them"
        return ""

    def send(self, on: bool) -> None:
        if on and self._missed:
            pyroctx.declare_metadata("torch.untracked", self._missed)
        if self._library:
            self._library.pyroctx_torch_send(on, on and self._sees_devices)
            if on and self._sees_devices and self._torch.cuda.is_initialized():
                self._send_earlier_tensors(self._library)

    def _send_earlier_tensors(self, library: ctypes.PyDLL) -> None:
        """They count for PyTorch's own peak, and they fill the device as much as later ones."""
        try:
            for segment in self._torch.cuda.memory_snapshot():
                address = segment["address"]
                for block in segment["blocks"]:
                    if block["state"] == "active_allocated":
                        library.pyroctx_torch_held(segment["device"], address, block["size"])
                    address += block["size"]
        except Exception as error:  # as under an allocator that the program has plugged in
            missed = f"tensors that were on a GPU before the tool started: {error!r}"
            pyroctx.declare_metadata("torch.untracked", missed)
