"""Events, spaces, failures and bad input."""

import multiprocessing
import os
import threading
import time
import weakref
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import pyroctx
from pyroctx import deep_copy, fence, parallel_for, parallel_reduce, parallel_scan

KERNELS = [parallel_for, parallel_reduce, parallel_scan]


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")


def indices(part):
    return np.arange(part.start, part.stop)


def threads_used(space="threads", together=1):
    """Fails unless `together` bodies run at once."""
    barrier, seen = threading.Barrier(together, timeout=30), set()

    def body(part):
        seen.add(threading.current_thread())
        barrier.wait()
        time.sleep(0.002)

    parallel_for("who", 8 * together, body, space=space, chunk=1)
    return seen


def test_events(heard):
    parallel_for("a", 10, indices)
    parallel_for("b", 10, indices, space="serial")
    parallel_for("empty", 0, indices)
    parallel_reduce("c", 10, lambda part: 1)
    parallel_scan("d", 10, indices)
    deep_copy(np.empty(4), np.ones(4, "float32"), dst_name="u", src_name="v")
    fence("wait", device=1)
    names = ["a", "b", "empty", "c", "d", "u", "wait"]
    assert heard.stream() == [sign + name for name in names for sign in "+-"]
    *kernels, copy, wait = (arguments for hook, arguments in heard.events if "begin" in hook)
    assert [each["kind"] for each in kernels] == ["for", "for", "for", "reduce", "scan"]
    ids = [each["kernel_id"] for each in kernels]
    assert ids == sorted(set(ids))
    assert (copy["src_name"], copy["dst_space"], copy["nbytes"]) == ("v", "Host", 32)
    assert wait["device"] == 1


@pytest.mark.parametrize("space", ["serial", "threads"])
def test_levels_in_a_body_are_the_same_with_tools_on_and_off(space):
    def levels():
        seen = []

        def body(part):
            seen.append((pyroctx.range_push("x"), pyroctx.range_pop()))

        parallel_for("k", 6, body, space=space)
        return seen

    off = levels()
    with pyroctx.session("timer"):
        assert levels() == off


@pytest.mark.parametrize("space", ["'serial'", "'threads'", "ThreadPoolExecutor(2)"])
def test_what_a_body_does_is_counted_under_its_kernel(job, space):
    source = f"""
        import asyncio, time, numpy as np, pyroctx
        from concurrent.futures import ThreadPoolExecutor

        def body(part):
            with pyroctx.region("tile"):
                kept.append(np.empty(1000))
                time.sleep(0.005)

        async def task():
            with pyroctx.region("task"):
                pyroctx.parallel_for("fill", 6, body, space=space, chunk=1)

        kept, space = [], {space}
        with pyroctx.region("outer"):
            pyroctx.parallel_for("fill", 6, body, space=space, chunk=1)
        asyncio.run(task())
    """
    job.run(source, tools="timer,memory", OMP_NUM_THREADS=3)
    rows = job.rows()
    assert len(rows) == 6
    for top in "outer", "task":
        assert (rows[f"{top}/fill"]["calls"], rows[f"{top}/fill/tile"]["calls"]) == (1, 6)
        assert rows[f"{top}/fill/tile"]["allocated_bytes"] == 48_000
        assert rows[f"{top}/fill"]["peak_bytes"] == rows[top]["peak_bytes"] == 48_000


@pytest.mark.no_tool
@pytest.mark.parametrize(("text", "count"), [("1", 1), ("4", 4), (" 3 , 2", 3), ("'2'", 2)])
def test_omp_num_threads(monkeypatch, text, count):
    monkeypatch.setenv("OMP_NUM_THREADS", text)
    assert len(threads_used(together=count)) == count


@pytest.mark.no_tool
def test_cpu_affinity(monkeypatch, capsys):
    monkeypatch.setenv("OMP_NUM_THREADS", "many")
    allowed = os.sched_getaffinity(0)
    assert len(threads_used(together=len(allowed))) == len(allowed)
    assert "OMP_NUM_THREADS: ignored 'many'" in capsys.readouterr().err
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert threads_used() == {threading.current_thread()}
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.mark.no_tool
def test_each_space_uses_its_own_threads():
    assert threads_used(" Serial") == {threading.current_thread()}
    with ThreadPoolExecutor(2, "theirs") as executor:
        assert {each.name for each in threads_used(executor, 2)} == {"theirs_0", "theirs_1"}


@pytest.mark.no_tool
def test_a_pool_of_processes():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        # A spawned process cannot import this module, so the bodies are methods of plain values.
        x = np.arange(100)
        assert parallel_reduce("r", 5, "abcde".__getitem__, space=pool) == "abcde"
        assert (parallel_scan("s", 100, x.__getitem__, space=pool) == x.cumsum()).all()
        with pytest.raises(TypeError, match="slice"):
            parallel_for("f", 100, abs, space=pool)
        dst = np.zeros(10**6)
        deep_copy(dst, 1, space=pool)
        assert dst.all()


class Forwarding(Executor):
    """An executor of which pyroctx knows nothing."""

    def __init__(self, inner):
        self.submit = inner.submit


@pytest.mark.no_tool
def test_nested_calls_do_not_deadlock():
    def total(space, depth):
        if not depth:
            fence()
            return 1
        return parallel_reduce("r", 4, lambda part: total(space, depth - 1), space=space)

    def from_new_thread(part):
        with ThreadPoolExecutor(1) as other:
            return other.submit(parallel_reduce, "r", 4, lambda part: 1).result(30)

    with ThreadPoolExecutor(1) as one:
        assert [total(space, 3) for space in ("threads", one, Forwarding(one))] == [64] * 3
        assert one.submit(total, one, 2).result(30) == 16
    assert parallel_reduce("r", 6, from_new_thread) == 24


def test_after_fork_and_at_exit(job):
    source = """
        import atexit, os, threading, pyroctx

        def total():
            return pyroctx.parallel_reduce("sum", 100, lambda part: sum(range(100)[part]))

        def meet():
            barrier = threading.Barrier(2, timeout=30)
            pyroctx.parallel_for("meet", 2, lambda part: barrier.wait())

        meet()
        if not os.fork():
            meet()
            pyroctx.fence()
            print(total(), flush=True)
            os._exit(0)
        os.wait()
        atexit.register(lambda: print(total()))
    """
    assert job.run(source, tools="timer", OMP_NUM_THREADS=2).stdout.split() == ["4950"] * 2
    assert job.calls() == {"meet": 2, "sum": 2, "fence": 1}


@pytest.mark.no_tool
def test_first_use_at_exit(job):
    source = """
        import atexit, threading, pyroctx
        atexit.register(lambda: print(pyroctx.parallel_reduce("r", 5, "abcde".__getitem__)))
    """
    assert job.run(source, OMP_NUM_THREADS=2).stdout == "abcde\n"


@pytest.mark.parametrize("run", KERNELS)
@pytest.mark.parametrize("space", ["serial", "threads", "executor"])
@pytest.mark.parametrize("kind", [ValueError, StopIteration, KeyboardInterrupt])
def test_an_exception_cancels_the_rest(heard, run, space, kind):
    error, begun, ended = kind("from the body"), [], []

    def body(part):
        if part.start == 2:
            raise error
        begun.append(part.start)
        time.sleep(0.01)
        ended.append(part.start)
        return indices(part)

    with ThreadPoolExecutor(3) as executor:
        with pytest.raises(kind) as caught:
            run("k", 2000, body, space=executor if space == "executor" else space, chunk=1)
        assert sorted(ended) == sorted(begun), "no body runs after the kernel"
    assert caught.value is error
    assert (error.__cause__, error.__context__) == (None, None)
    assert len(begun) < 1000
    assert heard.stream() == ["+k", "-k"]


@pytest.mark.no_tool
def test_bodies_see_the_callers_numpy_settings():
    if np.lib.NumpyVersion(np.__version__) < "2.0.0":
        pytest.skip("NumPy 1 keeps errstate for each thread")
    barrier = threading.Barrier(3, timeout=30)

    def body(part):
        barrier.wait()
        return [np.geterr()["divide"]]

    with np.errstate(divide="raise"):
        assert parallel_reduce("r", 3, body) == ["raise"] * 3


@pytest.mark.no_tool
def test_the_pool_keeps_nothing_alive():
    data = np.ones(100)
    alive = weakref.ref(data)
    parallel_for("k", 100, data.__getitem__)
    del data
    assert alive() is None


@pytest.mark.no_tool
def test_fence_waits_for_the_kernel_of_another_thread():
    begun, done = threading.Event(), []

    def body(part):
        begun.set()
        time.sleep(0.05)
        done.append(part.start)

    with ThreadPoolExecutor(1) as other:
        other.submit(parallel_for, "slow", 6, body, chunk=1)
        assert begun.wait(30)
        fence()
        assert len(done) == 6


@pytest.mark.parametrize("run", KERNELS)
@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"n": -1}, ValueError, "size of the range, must be 0 or more, not -1"),
        ({"n": -1, "space": "serial"}, ValueError, "must be 0 or more, not -1"),
        ({"n": 1e3}, TypeError, "must be an int, not float"),
        ({"chunk": 0}, ValueError, "chunk must be 1 or more, not 0"),
        ({"space": "gpu"}, ValueError, "space must be 'threads', 'serial' or .* not 'gpu'"),
        ({"space": 4}, TypeError, "space must be"),
        ({"body": None}, TypeError, "body must be a function, not NoneType"),
        ({"label": 3, "space": "serial"}, TypeError, "str"),
    ],
)
def test_bad_arguments_are_refused_before_any_work(heard, run, change, error, message):
    calls = []
    with pytest.raises(error, match=message):
        run(**{"label": "k", "n": 5, "body": calls.append} | change)
    assert calls == heard.stream() == []


@pytest.mark.no_tool
def test_bad_scans():
    with pytest.raises(ValueError, match="needs `initial`, because maximum has no identity"):
        parallel_scan("s", 5, indices, np.maximum, exclusive=True)
    with pytest.raises(ValueError, match=r"one value for each index: it returned shape \(\)"):
        parallel_scan("s", 5, lambda part: 1)


def test_bad_copies_write_nothing(heard):
    dst = np.zeros((2, 3), int)
    with pytest.raises(ValueError, match=r"src of shape \(3,\) into dst of shape \(2, 3\)"):
        deep_copy(dst, np.ones(3, int))
    with pytest.raises(TypeError, match="src of type float64 into dst of type int64"):
        deep_copy(dst, np.ones((2, 3)))
    with pytest.raises(TypeError):
        deep_copy(dst, 1.5)
    with pytest.raises(TypeError, match="dst must be a NumPy array, not list"):
        deep_copy([0], [1])
    with pytest.raises(ValueError, match="read-only"):
        deep_copy(np.broadcast_to(dst, (2, 3)), 1)
    assert not dst.any()
    assert heard.stream() == []
