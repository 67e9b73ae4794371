# Marks inside a function that Numba compiles and caches.
#
#     PYROCTX_TOOLS_LIBS=timer python collatz.py
import numba

import pyroctx


@numba.njit(cache=True, nogil=True)
def longest_chain(limit: int) -> int:
    longest = 0
    for number in range(1, limit):
        pyroctx.range_push("odd" if number % 2 else "even")
        steps = 0
        while number > 1:
            number = 3 * number + 1 if number % 2 else number // 2
            steps += 1
        pyroctx.count("steps", steps)
        pyroctx.range_pop()
        longest = max(longest, steps)
    return longest


with pyroctx.region("compile"):
    longest_chain(1)
with pyroctx.region("python"):
    print(longest_chain(100_000))
