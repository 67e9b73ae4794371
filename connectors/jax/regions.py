"""The functions of regions.c, which describes them."""

import ctypes
import os

LIBRARY = os.path.join(os.path.dirname(__file__), "libjax.so")

# They keep the GIL: each is short, and getting it back from another thread could take 5 ms.
_library = ctypes.PyDLL(LIBRARY)
name_thread = _library.pyroctx_jax_name_thread
set_tracing = _library.pyroctx_jax_set_tracing
work_started = _library.pyroctx_jax_work_started
work_unfinished = _library.pyroctx_jax_work_unfinished
work_unfinished.argtypes = [ctypes.c_uint32, ctypes.c_uint64, ctypes.c_uint64]
