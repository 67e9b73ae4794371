"""Tasks of asyncio and Trio, and greenlets, each nest on their own."""

import asyncio
import gc
import time

import pytest

import pyroctx
from pyroctx import range_pop, range_push, region

MS = 1_000_000
SHARED = region("request")


async def handle(sleep):
    with SHARED:
        level = range_push("wait")
        await sleep(0.02)
        assert (level, range_pop()) == (1, 1)


def with_asyncio(work, count):
    async def main():
        tasks = [asyncio.create_task(work(asyncio.sleep)) for _ in range(count)]
        await asyncio.gather(*tasks)
        pyroctx.mark("joined")

    asyncio.run(main())


def with_trio(work, count):
    trio = pytest.importorskip("trio")

    async def main():
        async with trio.open_nursery() as nursery:
            for _ in range(count):
                nursery.start_soon(work, trio.sleep)
        pyroctx.mark("joined")

    trio.run(main)


def with_gevent(work, count):
    gevent = pytest.importorskip("gevent")

    async def sleep(seconds):
        gevent.sleep(seconds)

    def run():
        with pytest.raises(StopIteration):
            work(sleep).send(None)

    greenlets = [gevent.spawn(run) for _ in range(count)]
    gevent.joinall(greenlets, raise_error=True)
    pyroctx.mark("joined")


SCHEDULERS = pytest.mark.parametrize("run", [with_asyncio, with_trio, with_gevent])


@SCHEDULERS
def test_each_nests_on_its_own(run, rows, capsys):
    run(handle, 3)  # with no tool
    with pyroctx.session() as session, region("outside"):
        run(region("handle")(handle), 10)
    got = rows(session)
    assert {path: row["calls"] for path, row in got.items()} == {
        "outside": 1,
        "handle": 10,
        "handle/request": 10,
        "handle/request/wait": 10,
    }
    assert got["handle/request/wait"]["min_ns"] >= 15 * MS
    assert got["handle"]["total_ns"] >= 10 * got["handle"]["min_ns"]
    assert capsys.readouterr().err == ""


@SCHEDULERS
@pytest.mark.parametrize("fails", [False, True])
def test_what_one_leaves_open_ends_with_it(run, fails, heard):
    async def leak(sleep):
        range_push("left open")
        await sleep(0)
        if fails:
            raise KeyError

    try:
        run(leak, 1)
    except (KeyError, ExceptionGroup) as error:
        kept = error  # noqa: F841  its traceback keeps the task alive
        pyroctx.mark("joined")
    assert heard.stream() == ["+left open", "-left open", "!joined"]


def test_a_cancelled_task_ends_what_it_left_open(heard):
    async def leak():
        range_push("left open")
        await asyncio.sleep(60)

    async def main():
        task = asyncio.create_task(leak())
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        pyroctx.mark("after")

    asyncio.run(main())
    assert heard.stream() == ["+left open", "-left open", "!after"]


def test_a_collected_task_closes_no_region_of_the_running_one(rows):
    async def forgotten():
        with SHARED:
            range_push("wait")
            try:
                await asyncio.Future()
            finally:
                range_pop()

    async def main():
        asyncio.get_running_loop().set_exception_handler(lambda *_: None)
        asyncio.create_task(forgotten())  # noqa: RUF006
        await asyncio.sleep(0)
        with SHARED:
            range_push("busy")
            gc.collect()
            with region("after"):
                time.sleep(0.01)
            assert range_pop() == 1

    with pyroctx.session() as session:
        asyncio.run(main())
    got = rows(session)
    assert {path: row["calls"] for path, row in got.items()} == {
        "request": 2,
        "request/wait": 1,
        "request/busy": 1,
        "request/busy/after": 1,
    }
    assert got["request/busy"]["total_ns"] >= 10 * MS


def test_coroutines_that_no_library_runs_keep_their_paths(calls):
    class Turn:
        def __await__(self):
            yield

    async def work(name):
        with region(name):
            await Turn()
            with region("inner"):
                await Turn()

    with pyroctx.session() as session:
        running = [work("a"), work("b")]
        for _ in range(2):
            for each in running:
                each.send(None)
        for each in running:
            with pytest.raises(StopIteration):
                each.send(None)
    assert calls(session) == {"a": 1, "a/inner": 1, "b": 1, "b/inner": 1}


def test_a_greenlet_that_a_task_lends_its_context_works_for_that_task(calls):
    """As SQLAlchemy runs its blocking code."""
    greenlet = pytest.importorskip("greenlet")

    @region("query")
    def query():
        greenlet.getcurrent().parent.switch()

    async def request():
        with region("request"):
            worker = greenlet.greenlet(query)
            worker.gr_context = greenlet.getcurrent().gr_context
            worker.switch()
            await asyncio.sleep(0)
            worker.switch()

    with pyroctx.session() as session:
        with_asyncio(lambda sleep: request(), 2)
    assert calls(session) == {"request": 2, "request/query": 2}


def test_a_programs_own_greenlet_tracer_still_runs(heard):
    greenlet = pytest.importorskip("greenlet")
    seen = []
    earlier = greenlet.settrace(lambda event, pair: seen.append(event))
    try:
        greenlet.greenlet(region("r")(lambda: None)).switch()
    finally:
        greenlet.settrace(earlier)
    assert (seen, heard.stream()) == (["switch"] * 2, ["+r", "-r"])


def test_instrumented_functions_under_patched_gevent(job):
    pytest.importorskip("gevent")
    script = job.write(
        "server.py",
        """
        from gevent import monkey
        monkey.patch_all()
        import threading, time

        def wait():
            time.sleep(0.05)

        def handle():
            wait()

        threads = [threading.Thread(target=handle) for _ in range(50)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        """,
    )
    job.cli("run", script)
    assert job.calls() == {"__main__.handle": 50, "__main__.handle/__main__.wait": 50}
    assert job.rows()["__main__.handle"]["min_ns"] >= 40 * MS


@pytest.mark.parametrize("tools", ["", "timer"])
def test_no_mark_imports_or_opens_anything(job, tools):
    source = """
        import asyncio, functools, sys, threading
        import pyroctx

        def marks():
            with pyroctx.region("r"), pyroctx.kernel("k"):
                pyroctx.range_push("p"), pyroctx.mark("m"), pyroctx.range_pop()
                pyroctx.range_stop(pyroctx.range_start("s"))
                pyroctx.allocate("a", 8, 8), pyroctx.deallocate("a", 8, 8)
                pyroctx.declare_metadata("key", 1), pyroctx.fence()
                pyroctx.pause(), pyroctx.resume()

            @pyroctx.region
            def items():
                yield pyroctx.region(functools.partial(abs, 1))()

            list(items()), pyroctx.region(property(abs)), pyroctx.region(functools.cache(abs))(1)

        async def main():
            sys.addaudithook(lambda event, given: watching and event in ("import", "open")
                             and print(event, given[0]))
            await pyroctx.region(functools.partial(asyncio.sleep, 0))()
            marks()
            thread = threading.Thread(target=marks)
            thread.start(), thread.join()
            watching.clear()

        watching = [True]
        asyncio.run(main())
    """
    assert job.run(source, tools=tools).stdout == ""


@pytest.mark.parametrize("tools", ["", "timer,trace,memory"])
def test_marks_work_when_descriptors_have_run_out(job, tools):
    source = """
        import asyncio, contextlib, os, resource
        import pyroctx

        async def main():
            resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
            held = []
            with contextlib.suppress(OSError):
                while True:
                    held.append(os.open(os.devnull, os.O_RDONLY))
            with pyroctx.region("shed"):
                pyroctx.region("close")(lambda: list(map(os.close, held)))()

        asyncio.run(main())
    """
    said = job.run(source, tools=tools).stderr
    assert ("shed" in said and "close" in said) if tools else said == ""
