# Cython finds this on sys.path, so `cimport pyroctx` needs no include_path.
include "hooks/include/pyroctx.pxd"
