"""A marked function is the function."""

import asyncio
import copy
import functools
import gc
import inspect
import marshal
import pickle
import sys
import threading
import traceback
import typing
import warnings
import weakref

import pytest

import pyroctx
from pyroctx import region


def plain(x: "int", /, y=[1], *rest, by: float = 2.0, **more) -> "list[int]":  # noqa: B006
    """Scale."""
    return [x * by, y, rest, more]


def generator(n):
    yield from range(n)


async def coroutine():
    await asyncio.sleep(0)


async def stream():
    yield 1


@pytest.mark.parametrize("function", [plain, generator, coroutine, stream, lambda: 0])
def test_introspection_finds_no_difference(either_way, function):
    marked = region("m")(function)
    assert type(marked) is type(function) and marked is not function
    assert marked.__globals__ is function.__globals__
    for name in ("name", "qualname", "module", "doc", "defaults", "kwdefaults", "annotations"):
        assert getattr(marked, f"__{name}__") == getattr(function, f"__{name}__")
    for name in ("flags", "varnames", "names", "filename", "firstlineno", "argcount"):
        assert getattr(marked.__code__, f"co_{name}") == getattr(function.__code__, f"co_{name}")
    for view in (inspect.signature, inspect.getfullargspec, inspect.getsource):
        assert view(marked) == view(function)
    assert typing.get_type_hints(marked) == typing.get_type_hints(function)


def test_a_wrong_call_gives_the_same_error(either_way):
    def message(function, *args, **kwargs):
        with pytest.raises(TypeError) as caught:
            function(*args, **kwargs)
        return str(caught.value), len(caught.traceback)

    assert message(region(plain)) == message(plain)
    assert message(region(generator), 1, 2) == message(generator, 1, 2)
    assert message(region(coroutine), x=1) == message(coroutine, x=1)


def test_a_traceback_has_no_extra_frame_and_the_same_columns(either_way):
    def fail(numbers):
        return numbers[0] + numbers[1] / numbers[2]

    def shown(function):
        try:
            function([1, 2, 0])
        except ZeroDivisionError:
            return traceback.format_exc()

    assert shown(pyroctx.kernel("k")(region(fail))) == shown(fail)


def test_a_warning_points_at_the_caller(either_way):
    @region
    def old():
        warnings.warn("use new()", DeprecationWarning, stacklevel=2)

    with pytest.warns(DeprecationWarning) as caught:
        line = old() or sys._getframe().f_lineno
    assert (caught[0].filename, caught[0].lineno) == (__file__, line)


def test_an_argument_that_is_dropped_is_freed(either_way):
    class Array:
        pass

    @region
    def consume(array):
        alive = weakref.ref(array)
        del array
        return alive()

    left = consume(Array())
    assert left is None


@pytest.mark.parametrize("tools", [pytest.param("", marks=pytest.mark.no_tool), "timer"])
def test_recursion_goes_as_deep(job, tools):
    source = """
        import pyroctx

        def deepest(mark):
            @mark
            def down(depth):
                try:
                    return down(depth + 1)
                except RecursionError:
                    return depth
            return down(0)

        print(deepest(pyroctx.region) - deepest(lambda function: function))
    """
    assert job.run(source, tools=tools).stdout == "0\n"


def test_a_closure_shares_its_cells_and_attributes_are_copied(heard):
    count = 0

    def bump():
        nonlocal count
        count += 1

    bump.route = "/bump"
    marked = region("bump")(bump)
    marked(), bump()
    assert (count, marked.route) == (2, "/bump")
    assert heard.stream() == ["+bump", "-bump"]  # the function that was passed in stays unmarked


def test_one_function_takes_several_marks(heard):
    first, second = region("first")(plain), region("second")(plain)
    both = region("outer")(first)
    first(1), second(1), both(1)
    assert heard.stream() == [
        *("+first", "-first", "+second", "-second"),
        *("+outer", "+first", "-first", "-outer"),
    ]


def test_a_wrapper_made_with_wraps_is_a_function_of_its_own(heard):
    inner = region("inner")(plain)

    @region("outer")
    @functools.wraps(inner)
    def wrapper():
        return inner(1)

    wrapper()
    assert heard.stream() == ["+outer", "+inner", "-inner", "-outer"]


def test_each_later_session_times_it(calls):
    marked, steps = region("f")(plain), region("g")(generator)
    for _ in range(3):
        marked(1)
        made_before = steps(2)
        with pyroctx.session() as session:
            marked(1), list(steps(2)), list(made_before)
        assert calls(session) == {"f": 1, "g": 2}


def test_a_call_that_tools_come_and_go_in_disturbs_nothing(calls, capsys):
    @region("starts")
    def starts():
        return pyroctx.session().__enter__()

    @region("finishes")
    def finishes(session):
        session.__exit__(None, None, None)

    session = starts()
    with region("between"):
        pass
    finishes(session)
    assert calls(session) == {"between": 1, "finishes": 1}
    with pyroctx.session() as session, region("after"):
        assert (pyroctx.range_push("x"), pyroctx.range_pop()) == (1, 1)
    assert calls(session) == {"after": 1, "after/x": 1}
    assert capsys.readouterr().err.count("pyroctx:") == 1  # for the open call of `finishes`


def test_levels_in_a_decorated_call_are_the_same_on_and_off(either_way):
    @region
    def level():
        return pyroctx.range_push("x"), pyroctx.range_pop()

    assert level() == (0, 0)


def test_an_exception_ends_the_call(heard):
    @region("f")
    def fail():
        pyroctx.range_push("left open")
        raise KeyError

    with pytest.raises(KeyError):
        fail()
    pyroctx.mark("after")
    assert pyroctx.range_pop() == 0  # as with tools off, when nothing sees the call end
    assert heard.stream() == ["+f", "+left open", "-left open", "-f", "!after"]


def test_it_is_freed_at_once_when_nothing_holds_it(either_way):
    gc.disable()
    try:
        alive = weakref.ref(region(lambda: 0))
        assert alive() is None
    finally:
        gc.enable()


def test_it_can_be_copied_and_its_code_can_be_stored(either_way):
    marked = region(plain)
    assert copy.deepcopy(marked) is marked
    code = marshal.loads(marshal.dumps(marked.__code__))
    assert type(marked)(code, {}, None, (0,))(1, by=2) == [2, 0, (), {}]


@pytest.mark.no_tool
def test_it_pickles_by_name(job):
    job.run("""
        import pickle
        import pyroctx

        @pyroctx.region
        def double(x):
            return 2 * x

        assert pickle.loads(pickle.dumps(double)) is double
    """)
    kernel = pickle.loads(pickle.dumps(pyroctx.kernel("k", "scan", 2)))
    assert kernel.__reduce__()[1] == ("k", "scan", 2)


@pytest.mark.parametrize("sender", ["", "timer"])
def test_the_mark_travels_by_cloudpickle(job, sender):
    job.run(
        """
        import functools, pathlib
        import cloudpickle, pyroctx

        @pyroctx.region("outer")
        @pyroctx.kernel("factorial")
        def factorial(n):
            return n * factorial(n - 1) if n else 1

        @pyroctx.region
        def items():
            yield factorial(1)

        class Model:
            @pyroctx.region
            def fit(self):
                return sum(items())

        partial = pyroctx.region("partial")(functools.partial(pow, 2))
        pathlib.Path("sent").write_bytes(cloudpickle.dumps((Model(), partial)))
        """,
        tools=sender,
    )
    receive = """
        import pathlib, pickle
        model, partial = pickle.loads(pathlib.Path("sent").read_bytes())
        print(model.fit(), partial(3))
    """
    assert job.run(receive).stdout == job.run(receive, tools="timer").stdout == "1 8\n"
    inner = "Model.fit/items/outer/factorial"
    assert job.calls().keys() >= {"partial", f"{inner}/outer/factorial"}
    assert set(job.calls().values()) == {1}


def test_a_tracer_sees_the_same_lines(either_way):
    def work(n):
        total = 0
        for i in range(n):
            try:
                total += 1 // i
            except ZeroDivisionError:
                continue
        return total

    def trace_of(function):
        seen, earlier = [], sys.gettrace()

        def tracer(frame, event, argument):
            seen.append((frame.f_code.co_name, event, frame.f_lineno))
            return tracer

        sys.settrace(tracer)
        function(3)
        sys.settrace(earlier)
        return seen

    assert trace_of(region(work)) == trace_of(work)


def test_threads_call_it_while_sessions_come_and_go(calls):
    marked, steps = region("f")(plain), region("g")(generator)
    stop, results = threading.Event(), []

    def work():
        while not stop.is_set():
            results.append(marked(1)[0] == 2 and sum(steps(3)) == 3)

    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    try:
        for _ in range(15):
            with pyroctx.session() as session:
                marked(1)
            assert {"f"} <= calls(session).keys() <= {"f", "g"}
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    assert results and all(results)


@pytest.mark.parametrize("name", ["", '("named")'])
def test_marked_and_instrumented_is_one_row(job, name):
    script = job.write(
        "both.py",
        f"""
        import pyroctx

        @pyroctx.region{name}
        def items():
            yield helper()
            yield helper()

        def helper():
            pass

        list(items()), list(items())
        """,
    )
    job.cli("run", script)
    label = "named" if name else "items"
    assert job.calls() == {label: 2, f"{label}/__main__.helper": 4}


@pytest.mark.skipif(sys.version_info < (3, 12), reason="needs sys.monitoring")
def test_one_id_of_sys_monitoring_is_taken_and_none_with_tools_off(job):
    source = """
        import sys
        import pyroctx

        @pyroctx.region
        def marked():
            yield from unmarked()

        def unmarked():
            with pyroctx.region("with"):
                yield

        list(marked())
        print([id for id in range(6) if sys.monitoring.get_tool(id)])
    """
    assert job.run(source).stdout == "[]\n"
    assert job.run(source, tools="timer").stdout == "[4]\n"


@pytest.mark.skipif(sys.version_info < (3, 12), reason="needs sys.monitoring")
def test_with_no_id_left_the_program_runs_after_one_warning(job):
    source = """
        import sys
        for id in range(6):
            sys.monitoring.use_tool_id(id, "other")
        import pyroctx
        print(pyroctx.region(lambda: 1)() + pyroctx.region(lambda: 2)())
    """
    done = job.run(source, tools="timer")
    assert done.stdout == "3\n" and done.stderr.count("decorated functions are not timed") == 1
