"""Marks inside numba.njit in the pure build, which shares Numba's cache with the build with C."""

import sys

import pytest

SOURCE = """
    import sys, numba, pyroctx
    from pyroctx import range_pop, range_push

    @numba.njit(nogil=True, cache=True)
    def levels():
        return range_push("a"), range_push("b"), range_pop(), range_pop(), range_pop()

    @numba.njit(cache=True)
    def only_marks():
        range_push("a")
        pyroctx.count("n", 1)
        pyroctx.mark("m")
        range_pop()

    with pyroctx.region("python"):
        print(levels())
    range_push("closed by the function")
    print(levels(), levels())

    only_marks()
    called = []
    sys.setprofile(lambda frame, event, _: called.append(frame.f_code.co_filename))
    only_marks()
    sys.setprofile(None)
    print([file for file in called if file != __file__], len(levels.stats.cache_hits))
"""


def test_they_give_the_same_levels_and_run_no_python(job, pure):
    pytest.importorskip("numba")
    command = [sys.executable, job.write("marks.py", SOURCE)]
    levels = "(1, 2, 2, 1, -1)\n(1, 2, 2, 1, 0) (0, 1, 1, 0, -1)\n"
    done = job.command(*command, **pure)
    assert (done.stdout, done.stderr) == (f"{levels}[] 0\n", "")
    assert job.command(*command, tools="timer").stdout == f"{levels}[] 1\n"
    assert job.rows()["a"]["count.n"] == 2
