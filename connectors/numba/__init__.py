"""The library that functions compiled by Numba send their marks through."""

import os

LIBRARY = os.path.join(os.path.dirname(os.path.abspath(__file__)), "libnumba.so")
