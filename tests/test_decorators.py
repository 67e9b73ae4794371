import asyncio
import inspect
import pickle
import time
import weakref

import pytest

import pyroctx
from pyroctx import region

MS = 1_000_000


def rows(session):
    return {"/".join(row["path"]): row for row in session.report()}


def test_a_decorated_function_is_the_same_to_its_callers():
    def scale(x: int, *, by: int = 2) -> int:
        """Scale."""
        return x * by

    marked = region("s")(scale)
    assert inspect.signature(marked) == inspect.signature(scale)
    assert (marked.__name__, marked.__doc__, marked(3, by=3)) == ("scale", "Scale.", 9)


def test_decorated_functions_pickle(job):
    job.run("""
        import pickle
        import pyroctx

        @pyroctx.region
        def double(x):
            return 2 * x

        assert pickle.loads(pickle.dumps(double)) is double
    """)
    assert pickle.loads(pickle.dumps(pyroctx.kernel("k", "scan", 2))).__reduce__()[1] == (
        "k",
        "scan",
        2,
    )


def test_methods_of_every_sort(heard):
    class Solver:
        @region
        def step(self):
            return self

        @region("c")
        @classmethod
        def make(cls):
            return cls

        @pyroctx.kernel("s")
        @staticmethod
        def helper():
            return 1

        @region("p")
        @property
        def size(self):
            return 2

    solver = Solver()
    assert (solver.step(), solver.make(), solver.helper(), solver.size) == (solver, Solver, 1, 2)
    begun = [name for name in heard.stream() if name[0] == "+"]
    assert begun == [f"+{Solver.__qualname__}.step", "+c", "+s", "+p"]


def test_a_generator_is_timed_over_its_run_without_its_consumer():
    @region("produce")
    def produce():
        for item in range(3):
            with region("load"):
                time.sleep(0.01)
            yield item

    assert inspect.isgeneratorfunction(produce)
    with pyroctx.session() as session:
        started = time.monotonic_ns()
        for _ in produce():
            with region("consume"):
                time.sleep(0.02)
        wall = time.monotonic_ns() - started
    got = rows(session)
    assert {path: row["calls"] for path, row in got.items()} == {
        "produce": 1,
        "produce/load": 3,
        "consume": 3,
    }
    assert 30 * MS <= got["produce"]["total_ns"] <= wall - got["consume"]["total_ns"]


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
    assert [next(running), running.send("sent"), running.throw(KeyError())] == [
        "first",
        "sent",
        "caught",
    ]
    with pytest.raises(StopIteration, match="result"):
        next(running)
    closed = echo()
    next(closed)
    closed.close()
    echo()  # never started
    assert heard.stream() == ["+g", "-g", "+g", "-g"]


def test_a_generator_keeps_no_item_alive():
    class Batch:
        pass

    @region
    def batches():
        yield Batch()

    running = batches()
    batch = weakref.ref(next(running))
    assert batch() is None


def test_coroutines_and_async_generators_are_timed_over_their_run():
    cleaned = []

    @region("stream")
    async def stream():
        try:
            while True:
                await asyncio.sleep(0.01)
                yield 1
        finally:
            await asyncio.sleep(0)
            cleaned.append(True)

    @region("main")
    async def main():
        running = stream()
        assert [await anext(running) for _ in range(3)] == [1, 1, 1]
        await running.aclose()
        abandoned.append(stream())
        await anext(abandoned[0])

    abandoned = []
    assert inspect.iscoroutinefunction(main) and inspect.isasyncgenfunction(stream)
    with pyroctx.session() as session:
        asyncio.run(main())
    got = rows(session)
    assert cleaned == [True, True]
    assert got["main/stream"]["calls"] == 2
    assert got["main"]["total_ns"] >= got["main/stream"]["max_ns"] >= 30 * MS


@pytest.mark.parametrize("tools", ["", "timer"])
@pytest.mark.parametrize("imports", ["pyroctx, torch", "torch._dynamo, pyroctx"])
def test_marks_do_not_break_torch_compile(job, tools, imports):
    pytest.importorskip("torch")
    job.run(
        f"""
        import {imports}

        prebuilt = pyroctx.region("prebuilt")

        @pyroctx.region
        def decorated(x):
            return x + 1

        def whole(x):
            with pyroctx.region("a"), pyroctx.kernel("k", kind="for"), prebuilt:
                pyroctx.range_push("b")
                pyroctx.mark("m")
                x = decorated(x) * 2
                pyroctx.range_pop()
            return x

        def broken(x):
            with pyroctx.region("a"):
                x = x + 1
                torch._dynamo.graph_break()
                return pyroctx.region("late")(decorated)(x * 2)

        graphs = []
        def backend(graph, inputs):
            graphs.append(graph)
            return graph

        one = torch.ones(1)
        assert torch.compile(whole, fullgraph=True, backend=backend)(one) == 4
        assert torch.compile(decorated, fullgraph=True, backend=backend)(one) == 2
        assert torch.compile(broken, backend=backend)(one) == 5
        assert len(graphs) >= 4, graphs
        """,
        tools=tools,
    )
