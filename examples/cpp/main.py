"""Calls the library of solver.cpp, whose regions nest under this one."""

import ctypes

import pyroctx

solver = ctypes.CDLL("build/libsolver.so")
solver.sum_of_roots.restype = ctypes.c_double

with pyroctx.region("python"):
    print(f"{solver.sum_of_roots(-2, 1000):.3f}")
