"""A generator's regions stand under whoever resumes it, and its consumer's do not."""

import asyncio
import contextlib
import gc
import inspect
import time
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import pyroctx
from pyroctx import range_pop, range_push, region

MS = 1_000_000
SHARED = region("g")


def in_thread(function, *arguments):
    """A new thread has no levels that earlier code left open, and leaves none to later code."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def load():
    with region("load"):
        time.sleep(0.005)


@region("g")
def decorated():
    for _ in range(3):
        yield load()


def with_statement():
    with region("g"):
        for _ in range(3):
            yield load()


def shared_object():
    with SHARED:
        for _ in range(3):
            yield load()


def pushed():
    range_push("g")
    try:
        for _ in range(3):
            yield load()
    finally:
        range_pop()


def exit_stack():
    with contextlib.ExitStack() as stack:
        stack.enter_context(region("g"))
        for _ in range(3):
            yield load()


@contextlib.contextmanager
def phase():
    with region("g"):
        yield


def context_manager():
    with phase():
        for _ in range(3):
            yield load()


def delegating():
    yield from with_statement()


def expression():
    return (item for item in decorated())


EACH_WAY = pytest.mark.parametrize(
    "generator",
    [
        *(decorated, with_statement, shared_object, pushed),
        *(exit_stack, context_manager, delegating, expression),
    ],
)


@EACH_WAY
def test_its_time_goes_under_whoever_resumes_it_and_adds_up(generator, rows, capsys):
    with pyroctx.session() as session, region("all"):
        items = generator()
        with region("peek"):
            next(items)
        with region("train"):
            for _ in items:
                with region("use"):
                    time.sleep(0.01)
    got = {path.removeprefix("all/"): row for path, row in rows(session).items()}
    assert {path: row["calls"] for path, row in got.items()} == {
        "all": 1,
        "peek": 1,
        "peek/g": 0,
        "peek/g/load": 1,
        "train": 1,
        "train/g": 1,
        "train/g/load": 2,
        "train/use": 2,
    }
    assert sum(row["self_ns"] for row in got.values()) == got["all"]["total_ns"]
    assert got["peek/g"]["total_ns"] >= 5 * MS and got["train/g"]["total_ns"] >= 10 * MS
    (whole,) = (row for row in session.report(flat=True) if row["path"] == ["g"])
    assert whole["calls"] == 1
    assert capsys.readouterr().err == ""


@EACH_WAY
def test_two_runs_interleave_and_one_moves_to_a_thread(generator, calls, capsys):
    def interleave():
        first, second = generator(), generator()
        next(first), next(second), list(first)
        in_thread(list, second)
        with region("after"):
            pass

    with pyroctx.session() as session:
        in_thread(interleave)
    assert calls(session) == {"g": 2, "g/load": 6, "after": 1}
    assert capsys.readouterr().err == ""


@EACH_WAY
@pytest.mark.parametrize("ending", ["close", "throw", "drop", "collect"])
def test_one_that_is_given_up_closes_only_its_own(generator, ending, rows, capsys):
    def give_up():
        held = [generator()]
        next(held[0])
        with SHARED:
            if ending == "close":
                held[0].close()
            elif ending == "throw":
                with pytest.raises(KeyError):
                    held[0].throw(KeyError())
            elif ending == "collect":
                held.append(held)
            del held
            gc.collect()
            with region("inner"):
                pass
        range_push("after"), range_pop()

    with pyroctx.session() as session:
        in_thread(give_up)
    got = rows(session)
    assert got.keys() - {"g/g"} == {"g", "g/load", "g/inner", "after"}
    assert sum(row["calls"] for path, row in got.items() if path in ("g", "g/g")) == 2
    assert not any(row["open"] or row["unclosed"] for row in got.values())
    assert capsys.readouterr().err == ""


@EACH_WAY
def test_levels_are_the_same_with_tools_on_and_off(generator):
    def levels():
        items, seen = generator(), []
        with SHARED:
            next(items)
            seen += [range_push("x"), range_pop()]
        seen += [range_push("x"), list(items), range_pop(), range_pop(), range_pop()]
        return seen

    off = in_thread(levels)
    with pyroctx.session():
        assert in_thread(levels) == off


def test_a_generator_keeps_send_throw_close_and_return(heard):
    @region("g")
    def echo():
        try:
            got = yield "first"
            yield got
        except KeyError:
            yield "caught"
        return "result"

    running = echo()
    assert inspect.isgenerator(running)
    steps = [next(running), running.send("sent"), running.throw(KeyError())]
    assert steps == ["first", "sent", "caught"]
    with pytest.raises(StopIteration, match="result"):
        next(running)
    closed = echo()
    next(closed)
    closed.close()
    echo()  # never started
    assert heard.stream() == ["+g", "-g", "+g", "-g"]


def test_a_generator_keeps_no_item_alive(either_way):
    class Batch:
        pass

    @region
    def batches():
        yield Batch()

    running = batches()
    batch = weakref.ref(next(running))
    assert batch() is None


def test_a_context_manager_is_the_parent_of_its_body_and_is_timed_over_it(rows):
    @contextlib.asynccontextmanager
    async def connection():
        with region("connection"):
            yield

    async def main():
        async with connection():
            with phase():
                load()

    with pyroctx.session() as session:
        asyncio.run(main())
    got = rows(session)
    assert list(got) == ["connection", "connection/g", "connection/g/load"]
    assert got["connection"]["total_ns"] >= got["connection/g"]["total_ns"] >= 5 * MS


@region("g")
async def decorated_stream():
    for _ in range(3):
        with region("load"):
            await asyncio.sleep(0.005)
        yield


async def stream_with_statement():
    with region("g"):
        for _ in range(3):
            with region("load"):
                await asyncio.sleep(0.005)
            yield


@pytest.mark.parametrize("stream", [decorated_stream, stream_with_statement])
def test_an_async_generator_counts_its_waits_and_not_its_consumer(stream, rows):
    @region("main")
    async def main():
        items = stream()
        with region("peek"):
            await anext(items)
        async for _ in items:
            with region("use"):
                await asyncio.sleep(0.01)

    with pyroctx.session() as session:
        asyncio.run(main())
    got = {path.removeprefix("main/"): row for path, row in rows(session).items()}
    assert {path: row["calls"] for path, row in got.items()} == {
        "main": 1,
        "peek": 1,
        "peek/g": 0,
        "peek/g/load": 1,
        "g": 1,
        "g/load": 2,
        "use": 2,
    }
    assert got["g"]["total_ns"] >= 9 * MS
    assert sum(row["self_ns"] for row in got.values()) == got["main"]["total_ns"]


@pytest.mark.parametrize("stream", [decorated_stream, stream_with_statement])
def test_an_async_generator_ends_when_it_is_closed_or_left_to_the_loop(stream, rows, capsys):
    async def main():
        closed = stream()
        await anext(closed)
        await closed.aclose()
        await anext(stream())
        kept.append(stream())
        await anext(kept[0])

    kept = []
    with pyroctx.session() as session:
        asyncio.run(main())
    got = rows(session)
    assert {path: row["calls"] for path, row in got.items()} == {"g": 3, "g/load": 3}
    assert capsys.readouterr().err == ""


def test_a_close_is_seen_on_a_thread_that_ran_the_generator_before_the_session(make_recorder):
    """A free-threaded Python keeps a copy of the bytecode for that thread."""

    @region("g")
    @types.coroutine
    def pause():
        yield

    async def wait(awaitable):
        await awaitable

    def close_one():
        kept = pause()  # or freeing it would end its region
        running = wait(kept)
        running.send(None)
        running.close()
        pyroctx.mark("closed")

    with ThreadPoolExecutor(1) as pool:
        pool.submit(close_one).result()
        with pyroctx.session(recorder := make_recorder()):
            pool.submit(close_one).result()
    assert recorder.stream() == ["+g", "-g", "!closed"]


def test_a_generator_outlives_its_session(calls):
    with pyroctx.session() as first:
        items = [each() for each in (decorated, with_statement)]
        for each in items:
            next(each)
    with pyroctx.session() as second, region("later"):
        for each in items:
            list(each)
    assert calls(first) == {"g": 2, "g/load": 2}
    assert calls(second) == {"later": 1, "later/load": 4}
