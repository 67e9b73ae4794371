"""Descriptors, and callables that are no functions, keep what they are."""

import abc
import asyncio
import contextlib
import copy
import functools
import inspect
import pickle
import sys
import time
import types
import warnings

import numpy as np
import pytest

import pyroctx
from pyroctx import region

MS = 1_000_000


def scale(by, n):
    return by * n


class Doubler:
    factor = 2

    def __call__(self, n):
        return self.factor * n

    def __len__(self):
        return 7

    def apply(self, n):
        return self.factor * n


MEMBERS = {
    "function": (lambda: lambda self, n: 2 * n, lambda box: box.it(3)),
    "staticmethod": (lambda: staticmethod(lambda n: 2 * n), lambda box: box.it(3)),
    "classmethod": (lambda: classmethod(lambda cls, n: 2 * n), lambda box: type(box).it(3)),
    "property": (lambda: property(lambda self: 6), lambda box: box.it),
    "cached_property": (lambda: functools.cached_property(lambda self: 6), lambda box: box.it),
    "partialmethod": (
        lambda: functools.partialmethod(lambda self, by, n: by * n, 2),
        lambda box: box.it(3),
    ),
    "singledispatchmethod": (
        lambda: functools.singledispatchmethod(lambda self, n: 2 * n),
        lambda box: box.it(3),
    ),
    "cache": (lambda: functools.cache(lambda self, n: 2 * n), lambda box: box.it(3)),
    "bound method": (lambda: Doubler().apply, lambda box: box.it(3)),
    "object": (Doubler, lambda box: box.it(3)),
    "built-in": (lambda: abs, lambda box: box.it(-6)),
    "ufunc": (lambda: np.add, lambda box: box.it(3, 3)),
}


@pytest.mark.no_tool
@pytest.mark.parametrize("sort", MEMBERS)
def test_a_member_of_a_class_binds_as_before(sort):
    make, use = MEMBERS[sort]
    assert use(type("Box", (), {"it": region("m")(make())})()) == 6


@pytest.mark.parametrize("sort", MEMBERS)
def test_a_member_of_a_class_binds_as_before_and_is_timed(sort, calls):
    make, use = MEMBERS[sort]
    box = type("Box", (), {"it": region("m")(make())})
    with pyroctx.session() as session:
        assert use(box()) == 6
    assert calls(session) == {"m": 1}


def test_a_bare_mark_takes_the_name_of_what_it_marks(heard):
    class Solver:
        @region
        @classmethod
        def make(cls):
            return cls()

        @region
        @functools.cached_property
        def size(self):
            return 2

    Solver.make().size, region(Doubler())(1), region(functools.cache(scale))(1, 2)
    begun = [name[1:] for name in heard.stream() if name[0] == "+"]
    solver = Solver.__qualname__
    assert begun == [f"{solver}.make", f"{solver}.size", "Doubler", "scale"]


def test_a_cached_property_runs_once(heard):
    class Mesh:
        @region("m")
        @functools.cached_property
        def volume(self):
            return 6

    mesh = Mesh()
    assert (mesh.volume, mesh.volume, vars(mesh)) == (6, 6, {"volume": 6})
    assert isinstance(Mesh.volume, functools.cached_property)
    assert heard.stream() == ["+m", "-m"]


def test_a_property_keeps_its_setter_and_each_part_has_its_own_mark(heard):
    class Grid:
        @region("get")
        @property
        def size(self):
            """Cells."""
            return self._size

        @region("set")
        @size.setter
        def size(self, value):
            self._size = value

    grid = Grid()
    grid.size = 3
    assert (grid.size, Grid.size.__doc__) == (3, "Cells.")
    assert heard.stream() == ["+set", "-set", "+get", "-get"]


@pytest.mark.no_tool
def test_an_abstract_method_stays_abstract():
    class Base(abc.ABC):
        @region
        @abc.abstractmethod
        def a(self): ...

        @region
        @property
        @abc.abstractmethod
        def b(self): ...

    assert Base.__abstractmethods__ == {"a", "b"}


def test_a_cache_keeps_its_methods(either_way):
    cached = region(functools.lru_cache(maxsize=5)(scale))
    cached(2, 3), cached(2, 3)
    assert cached.cache_info() == (1, 1, 5, 1)
    cached.cache_clear()
    assert (cached.cache_info().currsize, cached.__wrapped__) == (0, scale)
    assert inspect.signature(cached) == inspect.signature(scale)


def test_single_dispatch_takes_more_functions(heard):
    @region("m")
    @functools.singledispatch
    def describe(value):
        return "thing"

    describe.register(int, lambda value: "int")

    class Printer:
        @region("m")
        @functools.singledispatchmethod
        def describe(self, value):
            return "thing"

        @describe.register
        def _(self, value: int):
            return "int"

    for function in (describe, Printer().describe):
        assert (function(1), function("")) == ("int", "thing")
    assert heard.stream() == ["+m", "-m"] * 4


def test_an_object_keeps_its_attributes_class_and_special_methods(either_way):
    doubler = Doubler()
    marked = region("m")(doubler)
    marked.factor = 3
    assert (marked(2), doubler.factor, len(marked), marked.apply(1)) == (6, 3, 7, 3)
    assert isinstance(marked, Doubler) and repr(marked) == repr(doubler)
    assert not hasattr(marked, "__iter__") and "apply" in dir(marked)
    assert inspect.signature(marked) == inspect.signature(doubler)


def test_a_partial_keeps_its_parts_and_its_mark_through_pickle_and_copy(heard):
    marked = region("m")(functools.partial(scale, 2))
    assert (marked.func, marked.args, str(inspect.signature(marked))) == (scale, (2,), "(n)")
    for again in (pickle.loads(pickle.dumps(marked)), copy.copy(marked), copy.deepcopy(marked)):
        assert again(3) == 6
    assert heard.stream() == ["+m", "-m"] * 3


def test_an_object_adds_no_frame(either_way):
    class Old:
        def __call__(self):
            warnings.warn("use new()", DeprecationWarning, stacklevel=2)

    with pytest.warns(DeprecationWarning) as caught:
        line = region(Old())() or sys._getframe().f_lineno
    assert (caught[0].filename, caught[0].lineno) == (__file__, line)


@pytest.mark.no_tool
@pytest.mark.parametrize(("target", "name"), [(5, "int"), (None, "NoneType")])
def test_what_is_no_function_is_refused(target, name):
    with pytest.raises(TypeError, match=f"a region decorates a function, not {name}$"):
        region("m")(target)


@pytest.mark.no_tool
@pytest.mark.parametrize("mark", [region, region("m")], ids=["bare", "named"])
def test_a_class_is_refused_with_what_to_do(mark):
    with pytest.raises(TypeError, match="To time the class Doubler, mark its methods"):
        mark(Doubler)


async def nap(seconds=0.02):
    await asyncio.sleep(seconds)
    return "rested"


class Napper:
    async def __call__(self):
        return await nap()

    async def method(self):
        return await nap()


class Nap:
    def __await__(self):
        return nap().__await__()


@functools.wraps(nap)
def passes_on():
    return nap()


@types.coroutine
def old_style():
    return (yield from nap().__await__())


AWAITED = {
    "async def": lambda: nap,
    "partial": lambda: functools.partial(nap, 0.02),
    "object": Napper,
    "bound method": lambda: Napper().method,
    "plain wrapper": lambda: passes_on,
    "generator-based": lambda: old_style,
    "own awaitable": lambda: functools.partial(Nap),
    "marked twice": lambda: region("inner")(Napper()),
}


async def await_thrice(marked):
    return [await marked(), *await asyncio.gather(marked(), asyncio.wait_for(marked(), 60))]


@pytest.mark.no_tool
@pytest.mark.parametrize("sort", AWAITED)
def test_whatever_was_awaited_still_is(sort):
    target = AWAITED[sort]()
    marked = region("m")(target)
    for asked in (inspect.iscoroutinefunction, lambda f: inspect.iscoroutinefunction(f.__call__)):
        assert asked(marked) == asked(target)
    assert asyncio.run(await_thrice(marked)) == ["rested"] * 3


@pytest.mark.parametrize("sort", AWAITED)
def test_whatever_is_awaited_is_timed_to_its_end(sort, rows):
    marked = region("m")(AWAITED[sort]())
    with pyroctx.session() as session:
        assert asyncio.run(await_thrice(marked)) == ["rested"] * 3
    row = rows(session)["m"]
    assert (row["calls"], row["open"]) == (3, 0) and row["min_ns"] >= 19 * MS


def test_a_marked_await_method_counts_its_waits(rows):
    class Wait:
        @region("m")
        def __await__(self):
            yield from nap().__await__()

    async def main():
        await Wait()

    with pyroctx.session() as session:
        asyncio.run(main())
    assert rows(session)["m"]["total_ns"] >= 19 * MS


@pytest.mark.parametrize("sort", ["async def", "object", "plain wrapper"])
def test_a_coroutine_can_be_a_task_and_be_cancelled(sort, heard):
    async def main():
        task = asyncio.create_task(region("m")(AWAITED[sort]())())
        await asyncio.sleep(0)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        pyroctx.mark("after")

    asyncio.run(main())
    assert heard.stream()[-2:] == ["-m", "!after"]


def test_the_generator_of_an_object_is_timed_without_its_consumer(rows):
    class Loader:
        def __call__(self):
            for item in range(2):
                with region("load"):
                    time.sleep(0.01)
                yield item

    with pyroctx.session() as session:
        started = time.monotonic_ns()
        for _ in region("m")(Loader())():
            with region("use"):
                time.sleep(0.02)
        wall = time.monotonic_ns() - started
    got = rows(session)
    assert {path: row["calls"] for path, row in got.items()} == {"m": 1, "m/load": 2, "use": 2}
    assert 20 * MS <= got["m"]["total_ns"] <= wall - got["use"]["total_ns"]


def test_a_mark_below_contextmanager_covers_the_body(calls):
    @contextlib.contextmanager
    @region("below")
    def phase():
        with region("setup"):
            pass
        yield

    with pyroctx.session() as session, phase():
        pass
    assert calls(session) == {"below": 1, "below/setup": 1}


def test_fastapi_reads_signatures_and_awaits(calls):
    fastapi = pytest.importorskip("fastapi")
    from fastapi.testclient import TestClient

    class User:
        async def __call__(self, name: str = "nobody"):
            return name

    app, user = fastapi.FastAPI(), fastapi.Depends(region("user")(User()))

    @app.get("/double/{n}")
    @region("double")
    async def double(n: int, who: str = user):
        return [2 * n, who]

    with pyroctx.session() as session, TestClient(app) as client:
        assert client.get("/double/4?name=ada").json() == [8, "ada"]
    assert calls(session) == {"user": 1, "double": 1}
