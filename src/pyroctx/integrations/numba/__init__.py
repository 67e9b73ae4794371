"""Marks inside the functions that Numba compiles. Loaded once the program has imported Numba.

The machine code calls five functions by name and holds no address, so Numba can cache it. The code
is the same in every build of pyroctx, and only the functions behind the names differ.
"""

import ctypes

from pyroctx.connectors.numba import LIBRARY
from pyroctx.hooks import build
from pyroctx.support import terminal
from pyroctx.support.errors import cause_of

_FUNCTIONS = [f"pyroctx_numba_{name}" for name in ("push", "pop", "mark", "count", "level")]


def _addresses() -> dict[str, int]:
    if build.IS_PURE:
        from pyroctx.integrations.numba import pure

        return pure.addresses(_FUNCTIONS)
    library = ctypes.CDLL(LIBRARY)
    return {name: ctypes.cast(library[name], ctypes.c_void_p).value or 0 for name in _FUNCTIONS}


def adapt() -> None:
    try:
        from llvmlite import binding

        from pyroctx.integrations.numba import overloads

        for name, address in _addresses().items():
            binding.add_symbol(name, address)
        overloads.register()
    except Exception as error:  # the program's import of Numba must not fail for our sake
        terminal.warn(f"this Numba will refuse marks in compiled functions: {cause_of(error)}")
