"""Marks inside numba.njit. The witness is the same function, run as plain Python."""

import pytest

pytest.importorskip("numba")


def test_names_levels_amounts_and_threads(job):
    source = r"""
        import sys, pyroctx
        assert not [name for name in sys.modules if "numba" in name or "llvmlite" in name]
        import numba, numpy

        @numba.njit(nogil=True)
        def named(name, amount):
            level = pyroctx.range_push(name[1:-1])  # a slice has no end mark of its own
            pyroctx.count(name="n", amount=amount)
            pyroctx.count("n", numpy.float32(0.5))
            pyroctx.count("n", True)
            pyroctx.mark(name)
            return level, pyroctx.range_pop(), pyroctx.range_pop()

        names = ["ascii", "größe", "幅\u07ff\u0800", "🔥x", "\udc80", "é" * 84, "幅" * 999, ""]
        for outer, function in ("compiled", named), ("python", named.py_func):
            with pyroctx.region(outer):
                for name in names:
                    assert function(f"<{name}>", 2**40) == (1, 1, -1)

        @numba.njit(parallel=True)
        def parallel(labels):
            for i in numba.prange(4000):
                pyroctx.range_push("item")
                pyroctx.count(labels[i % 2], i)
                pyroctx.range_pop()
        parallel(numpy.array(["even", "odd"]))

        for bad in (lambda: pyroctx.range_push(1), lambda: pyroctx.count("n", 1j)):
            try:
                numba.njit(bad)()
            except numba.TypingError as error:
                print(error)
    """
    job.write(
        "marks.py", "import pyroctx\n@pyroctx.hookimpl\ndef mark(name): print('marked', name)"
    )
    done = job.run(source, tools="timer,marks.py", NUMBA_NUM_THREADS=4)
    assert done.stdout.count("marked <größe>") == 2
    assert "a pyroctx label must be a str, not int64" in done.stdout
    assert "a count's amount must be a real number, not complex128" in done.stdout
    rows = job.rows()
    compiled, python = (
        {row["path"][1]: row["count.n"] for path, row in rows.items() if path.startswith(outer)}
        for outer in ("compiled/", "python/")
    )
    assert compiled == python
    assert list(compiled.values()) == [2**40 + 1.5] * 8
    item = rows["item"]
    assert (item["calls"], item["count.even"], item["count.odd"]) == (4000, 3_998_000, 4_000_000)
