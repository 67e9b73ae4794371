"""Calls the extension of primes.pyx, whose region nests under this one."""

import primes

import pyroctx

with pyroctx.region("python"):
    print(primes.count_below(1_000_000))
