"""Results against NumPy's, on random input. A failure prints the TEST_SEED that repeats it."""

import operator
import os
import secrets
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from pyroctx import deep_copy, parallel_for, parallel_reduce, parallel_scan

pytestmark = pytest.mark.no_tool

SEED = int(os.environ.get("TEST_SEED") or secrets.randbits(32))
CHUNK = 64
# Nothing, one, around a chunk's edge, around the default number of chunks, and large.
SIZES = [
    *((n, CHUNK) for n in (0, 1, 2, CHUNK - 1, CHUNK, CHUNK + 1, 3 * CHUNK - 1, 3 * CHUNK + 1)),
    *((n, None) for n in (0, 1, 15, 16, 17, 1000, 100_003)),
]
INTEGERS = ["bool", "int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"]
FLOATS = ["float32", "float64", "complex128"]


@pytest.fixture
def rng(monkeypatch):
    print(f"TEST_SEED={SEED}")
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    return np.random.default_rng(SEED)


@pytest.fixture(params=["serial", "threads", "executor"])
def space(request):
    with ThreadPoolExecutor(2) as executor:
        yield executor if request.param == "executor" else request.param


def draw(rng, dtype, shape):
    if dtype == "bool":
        return rng.random(shape) < 0.5
    if dtype in INTEGERS:
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    values = rng.random(shape) + (1j * rng.random(shape) if dtype == "complex128" else 0)
    return values.astype(dtype)


def assert_same(got, expected, rounded=False):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    if rounded and got.dtype.kind in "fc":
        np.testing.assert_allclose(got, expected, rtol=5000 * np.finfo(got.dtype).eps)
    else:
        np.testing.assert_array_equal(got, expected)


def test_for_visits_each_index_once(rng, space):
    for n, chunk in SIZES:
        x, y = rng.random(n), rng.random(n)
        expected = y + 2 * x

        def axpy(part, x=x, y=y):
            assert part.start < part.stop <= len(x)
            y[part] += 2 * x[part]

        parallel_for("axpy", n, axpy, space=space, chunk=chunk)
        assert_same(y, expected)


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_reduce(rng, space, dtype):
    for n, chunk in SIZES:
        x = draw(rng, dtype, n)
        for op in [np.add, np.maximum] if n else [np.add]:
            got = parallel_reduce(
                "r", n, lambda part, x=x, op=op: op.reduce(x[part]), op, space=space, chunk=chunk
            )
            assert_same(got, op.reduce(x), rounded=op is np.add)


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_scan(rng, space, dtype):
    for n, chunk in SIZES:
        x = draw(rng, dtype, n)
        sums = np.cumsum(x)
        where = {"space": space, "chunk": chunk}
        inclusive = parallel_scan("s", n, x.__getitem__, **where)
        assert_same(inclusive, sums, rounded=True)
        exclusive = parallel_scan("s", n, x.__getitem__, exclusive=True, **where)
        assert_same(exclusive, np.concatenate([np.zeros(1, sums.dtype), inclusive])[:-1])
        first = draw(rng, dtype, 1)
        highest = np.maximum.accumulate(np.concatenate([first, x]))
        for exclusive, expected in (False, highest[1:]), (True, highest[:-1]):
            got = parallel_scan(
                "s", n, x.__getitem__, np.maximum, exclusive=exclusive, initial=first[0], **where
            )
            assert_same(got, expected)


def test_scan_of_rows_and_typed_identities(rng, space):
    x = draw(rng, "uint8", (200, 3))
    got = parallel_scan("s", 200, x.__getitem__, np.bitwise_and, exclusive=True, space=space)
    assert_same(got, np.bitwise_and.accumulate(np.vstack([np.full(3, 255, "uint8"), x]))[:-1])
    counts = np.arange(5)
    assert_same(parallel_scan("s", 5, counts.__getitem__, initial=0.5), counts.cumsum() + 0.5)


def test_operations_that_do_not_commute(rng, space):
    letters = rng.choice(list("abcdef"), 100).tolist()
    text = "".join(letters)
    where = {"space": space, "chunk": 7}
    assert parallel_reduce("r", 100, text.__getitem__, initial=">", **where) == ">" + text
    got = parallel_scan("s", 100, letters.__getitem__, operator.add, **where)
    assert got.tolist() == [text[: end + 1] for end in range(100)]

    matrices = rng.integers(-3, 4, (30, 2, 2))
    products = [np.eye(2, dtype=int)]
    for matrix in matrices:
        products.append(products[-1] @ matrix)
    got = parallel_scan(
        "s", 30, matrices.__getitem__, np.matmul, exclusive=True, initial=products[0], **where
    )
    assert_same(got, np.array(products[:-1]))
    assert_same(parallel_scan("s", 0, matrices.__getitem__, np.matmul, **where), matrices[:0])


def test_scan_keeps_objects(space):
    sets = np.array([{0}, {1}, {2}])
    got = parallel_scan("s", 3, sets.__getitem__, set.union, initial={9}, space=space)
    assert got.tolist() == [{9, 0}, {9, 0, 1}, {9, 0, 1, 2}]


def test_more_chunks_than_are_submitted_at_once(rng, space):
    x = rng.integers(100, size=2050)
    assert parallel_reduce("r", 2050, x.tolist().__getitem__, space=space, chunk=1) == x.tolist()
    assert_same(parallel_scan("s", 2050, x.__getitem__, space=space, chunk=1), x.cumsum())


def test_an_empty_reduction_is_its_initial_value():
    assert parallel_reduce("r", 0, lambda part: 1 / 0, max, initial=-1) == -1


@pytest.mark.parametrize("dtype", FLOATS)
def test_bits_do_not_depend_on_the_threads(rng, monkeypatch, dtype):
    n = 16 * 2**16 + 1  # where the default chunks stop growing
    x = (draw(rng, dtype, n) - 0.5) * (10.0 ** rng.integers(-6, 6, n)).astype(dtype)

    def bits(space, chunk=None):
        total = parallel_reduce("r", n, lambda part: x[part].sum(), space=space, chunk=chunk)
        sums = parallel_scan("s", n, x.__getitem__, space=space, chunk=chunk)
        return total.tobytes() + sums.tobytes()

    expected = bits("serial")
    assert bits("serial", chunk=1000) != expected, "this input must be sensitive to the order"
    for threads in (1, 2, 3, 7, 40):
        monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
        with ThreadPoolExecutor(threads) as executor:
            assert bits("threads") == bits(executor) == expected


@pytest.mark.parametrize(
    "shape", [(), (0,), (1,), (5, 0), (1_000_003,), (1, 1001, 999), (2, 10**6)]
)
def test_deep_copy(rng, space, shape):
    for dtype, order in ("float64", "C"), ("int16", "F"), ("complex128", "F"):
        src, dst = np.asarray(draw(rng, dtype, shape)), np.zeros(shape, dtype, order)
        deep_copy(dst, src, space=space)
        assert_same(dst, src)
        deep_copy(dst, 7, space=space)
        assert_same(dst, np.full(shape, 7, dtype))


def test_deep_copy_between_overlapping_views(rng):
    x = rng.random(2_000_000)
    expected = x[::-1].copy()
    deep_copy(x, x[::-1])
    assert_same(x, expected)
