"""Putting the functions of allocator.c around NumPy's allocator, through NumPy's C interface.

NumPy's supported way, PyDataMem_SetHandler, holds for one thread's context alone. So where we know
the default handler, which all threads share, its functions are wrapped in place instead.
"""

import ctypes
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from pyroctx.hooks import echo

_KNOWN_MAJORS = ("1", "2")
_MISSED = b"arrays that were made on other threads, or in asyncio tasks that had begun before"
_CAPSULE = b"mem_handler"
# Slots of NumPy's C interface.
_SET_HANDLER, _GET_HANDLER, _DEFAULT_HANDLER = 304, 305, 306


class _Handler(ctypes.Structure):
    _fields_ = [
        ("name", ctypes.c_char * 127),
        ("version", ctypes.c_uint8),
        ("allocator", ctypes.c_void_p * 5),
    ]


def _function(source: Any, result: Any, *arguments: Any) -> Any:
    """With a prototype of our own, since those of ctypes.pythonapi are shared with the program."""
    return ctypes.PYFUNCTYPE(result, *arguments)(source)


def _pointer_in(capsule: object, name: bytes | None) -> int:
    types = ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p
    return int(_function(("PyCapsule_GetPointer", ctypes.pythonapi), *types)(capsule, name))


def _capsule_of(handler: int) -> object:
    types = ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
    return _function(("PyCapsule_New", ctypes.pythonapi), *types)(handler, _CAPSULE, None)


def _is_writable(address: int) -> bool:
    with open("/proc/self/maps", "rb") as maps:
        for line in maps:
            extent, permissions = line.split()[:2]
            start, end = (int(bound, 16) for bound in extent.split(b"-"))
            if start <= address < end:
                return b"w" in permissions
    return False


class WrappedHandler:
    """There is at most one in a process."""

    def __init__(self, numpy: ModuleType) -> None:
        core = sys.modules.get("numpy.core._multiarray_umath")  # its name before NumPy 2
        core = sys.modules.get("numpy._core._multiarray_umath", core)
        table = _pointer_in(vars(core)["_ARRAY_API"], None)
        slots = ctypes.cast(table, ctypes.POINTER(ctypes.c_void_p))
        self._get_handler = _function(slots[_GET_HANDLER], ctypes.py_object)
        self._set_handler = _function(slots[_SET_HANDLER], ctypes.py_object, ctypes.py_object)
        library = ctypes.PyDLL(str(Path(__file__).with_name("libnumpy.so")))
        self._send = _function(
            ("pyroctx_numpy_send", library), None, ctypes.c_bool, ctypes.c_char_p
        )
        wrap = _function(
            ("pyroctx_numpy_wrap", library), ctypes.c_void_p, ctypes.c_void_p, ctypes.c_bool
        )

        default = ctypes.py_object.from_address(slots[_DEFAULT_HANDLER]).value
        address = _pointer_in(default, _CAPSULE)
        handler = _Handler.from_address(address)
        self._in_place = (
            numpy.__version__.split(".")[0] in _KNOWN_MAJORS
            and (handler.name, handler.version) == (b"default_allocator", 1)
            and _is_writable(address)
        )
        self._inner = default if self._in_place else self._get_handler()
        self._capsule = _capsule_of(wrap(_pointer_in(self._inner, _CAPSULE), self._in_place))
        if not self._in_place:
            echo(
                f"pyroctx: NumPy {numpy.__version__} has an allocator that pyroctx does not know."
                f" Its handler interface is used instead, which misses {_MISSED.decode()}."
            )

    def send(self, on: bool) -> None:
        if on and not self._in_place and self._get_handler() is self._inner:
            self._set_handler(self._capsule)
        self._send(on, None if self._in_place else _MISSED)
