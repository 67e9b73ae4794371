# A Cython extension with marks. It imports and runs where pyroctx is not installed.
#
#     python setup.py --quiet build_ext --inplace
#     PYROCTX_TOOLS_LIBS=timer python main.py
from pyroctx cimport pyroctx_count, pyroctx_pop, pyroctx_push


def count_below(int limit):
    cdef bytearray flags = bytearray(limit)
    cdef char *is_composite = flags
    cdef long number, multiple, found = 0
    with nogil:
        pyroctx_push("sieve")
        for number in range(2, limit):
            if not is_composite[number]:
                found += 1
                for multiple in range(number, (limit - 1) // number + 1):
                    is_composite[number * multiple] = True
        pyroctx_count("primes", found)
        pyroctx_pop()
    return found
