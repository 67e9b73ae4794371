import sys

import pytest

LIBRARY = """
    import functools
    from colorsys import rgb_to_hls

    def logged(function):
        @functools.wraps(function)
        def wrapper(*args): return function(*args)
        return wrapper

    def helper(a, b=2, *, c=3): return a + b + c

    class Base:
        def inherited(self): pass

    class Solver(Base):
        @logged
        def step(self): return helper(1), rgb_to_hls(0, 0, 0)
        @property
        def size(self): return 1
        @size.setter
        def size(self, value): pass
        @functools.cached_property
        def cached(self): return 1
        @staticmethod
        def static(): pass
        @classmethod
        def make(cls): return cls()
"""
USE = """
    from pkg import Solver
    from pkg._impl import helper
    solver = Solver.make()
    solver.step(), solver.static(), solver.inherited(), solver.cached, solver.cached, helper(1)
    solver.size = solver.size
"""


@pytest.fixture
def package(job):
    job.write("pkg/__init__.py", "from pkg._impl import Solver")
    job.write("pkg/_impl.py", LIBRARY)


@pytest.mark.parametrize("pattern", ["pkg.*", "pkg", " 'pkg._i?pl.*', ;"])
def test_a_wildcard_covers_every_kind_of_function(job, run, package, pattern):
    run(USE, pattern)
    wrapper = "logged.<locals>.wrapper"
    assert {path.replace("pkg._impl.", ""): calls for path, calls in job.calls().items()} == {
        "logged": 1,
        wrapper: 1,
        f"{wrapper}/Solver.step": 1,
        f"{wrapper}/Solver.step/helper": 1,
        "helper": 1,
        "Base.inherited": 1,
        "Solver.size": 2,
        "Solver.cached": 1,
        "Solver.static": 1,
        "Solver.make": 1,
    }


def test_a_function_goes_by_its_public_name_too(job, run, package):
    done = run(USE, "pkg.Solver.step", "pkg:Solver.inherited", "pkg.Solver.size")
    assert job.calls() == {"pkg.Solver.step": 1, "pkg.Solver.inherited": 1, "pkg.Solver.size": 2}
    assert "matched nothing" not in done.stderr


def test_the_variable_covers_modules_imported_before_and_after(job, package):
    source = """
        from pkg._impl import helper
        def early(): return lambda: helper(1)
        closure = early()
        import pyroctx
        from colorsys import yiq_to_rgb
        def late(): yiq_to_rgb(0, 0, 0)
        closure(), late(), early()()
    """
    job.run(source, tools="timer", PYROCTX_INSTRUMENT="pkg._impl.helper;job.*;colorsys.yiq_*")
    assert job.calls() == {
        "__main__.early": 1,
        "__main__.early.<locals>.<lambda>": 2,
        "__main__.early.<locals>.<lambda>/pkg._impl.helper": 2,
        "__main__.late": 1,
        "__main__.late/colorsys.yiq_to_rgb": 1,
    }


def test_a_pattern_that_matched_nothing_is_reported_at_exit(run, package):
    done = run("import pkg", "pkg.Solver.step", "pkg.Solver.stop", "torhc", "Torch")
    assert done.stderr.splitlines()[-3:] == [
        "pyroctx: the pattern 'pkg.Solver.stop' matched nothing in the modules that were imported.",
        "pyroctx: the pattern 'torhc' matched nothing in the modules that were imported."
        " Did you mean 'torch'?",
        "pyroctx: 'torch' matched nothing: the program did not import its framework.",
    ]
    assert "Solver.step" not in done.stderr


def test_functions_stay_themselves(job, run, package):
    source = """
        import inspect, marshal, pickle, sys, types, warnings
        from pkg._impl import Solver, helper
        def where():
            warnings.warn("deprecated", stacklevel=2)
            return sys._getframe().f_code is where.__code__, sys._getframe(1).f_code.co_name
        def references(value): return sys.getrefcount(value)
        with warnings.catch_warnings(record=True) as caught:
            print(where(), caught[0].lineno, references([]))
        print(type(helper), inspect.signature(helper), inspect.getsource(helper), vars(helper))
        print(pickle.loads(pickle.dumps(helper)) is helper, pickle.dumps(Solver()))
        copy = types.FunctionType(marshal.loads(marshal.dumps(helper.__code__)), {})
        print(copy(1, 2, c=3), helper(1))
    """
    assert run(source, "pkg.*", "__main__").stdout == job.run(source).stdout
    assert job.calls()["pkg._impl.helper"] == 1


def test_c_functions_and_ufuncs(job, run):
    source = """
        import math, pickle
        from math import sqrt
        import numpy as np
        for _ in range(500):  # long enough for the interpreter to specialise the calls
            sqrt(2), math.hypot(3, 4), "a b".split(), max(1, 2, key=abs)
        try: sqrt(-1)
        except ValueError: print("raised")
        a = np.arange(4.0)
        print(np.multiply(a, 2, out=a), np.multiply.reduce(a[1:]), type(np.multiply))
        print(pickle.loads(pickle.dumps(np.multiply)) is np.multiply, pickle.dumps(sqrt))
        print(np.linalg.solve(np.eye(2), a[:2]), np.concatenate([a, a]))
    """
    names = ["math.sqrt", "math.hypot", "builtins.str.split", "builtins.max", "numpy.multiply"]
    done = run(source, *names, "numpy.linalg.solve", "numpy.concatenate")
    assert done.stdout == job.run(source).stdout
    calls = job.calls()
    assert (calls["math.sqrt"], calls["math.hypot"], calls["numpy.linalg.solve"]) == (501, 500, 1)
    assert min(calls["builtins.str.split"], calls["builtins.max"]) >= 500
    assert min(calls["numpy.multiply"], calls["numpy.concatenate"]) >= 1


def test_a_generator_is_timed_while_it_runs(job, run):
    run("""
        import time
        def inner():
            try:
                time.sleep(0.05)
                yield
            except KeyError:
                cleanup()
        def outer():
            yield from inner()
            cleanup()
            yield
        def cleanup(): pass
        def consumer(): time.sleep(0.5)
        items = outer()
        next(items), consumer(), items.throw(KeyError), next(items, None)
    """)
    rows = job.rows()
    assert 0.05e9 <= rows["__main__.outer"]["total_ns"] < rows["__main__.consumer"]["total_ns"]
    assert job.calls() == {
        "__main__.outer": 3,
        "__main__.outer/__main__.inner": 1,
        "__main__.outer/__main__.cleanup": 1,
        "__main__.inner": 1,  # a throw goes straight to the innermost generator
        "__main__.inner/__main__.cleanup": 1,
        "__main__.consumer": 1,
    }


def test_a_coroutine_is_one_region_in_its_own_task(job, run):
    done = run("""
        import asyncio, pyroctx
        async def items():
            for item in range(2):
                await asyncio.sleep(0.02)
                yield item
        async def fetch():
            with pyroctx.region("marked"):
                await asyncio.sleep(0.05)
            async for item in items(): use()
        def use(): pass
        async def cancelled(): await asyncio.sleep(60)
        async def main():
            task = asyncio.create_task(cancelled())
            await asyncio.gather(fetch(), fetch())
            task.cancel()
        asyncio.run(main())
    """)
    assert {path.replace("__main__.", ""): calls for path, calls in job.calls().items()} == {
        "main": 1,
        "cancelled": 1,
        "fetch": 2,
        "fetch/marked": 2,
        "fetch/items": 6,
        "fetch/use": 4,
    }
    assert job.rows()["__main__.fetch"]["min_ns"] >= 0.09e9
    assert done.stderr.count("pyroctx:") == 1


def test_coroutines_outside_asyncio_do_not_nest_in_each_other(job, run):
    run("""
        class Pause:
            def __await__(self): yield
        async def first(): await Pause()
        async def second(): await Pause()
        both = [first(), second()]
        for each in both * 2:
            try: each.send(None)
            except StopIteration: pass
    """, "first", "second")  # fmt: skip
    assert job.calls() == {"__main__.first": 2, "__main__.second": 2}


def test_the_programs_own_marks_keep_their_levels(job, run):
    done = run("""
        import pyroctx
        def begin(): return pyroctx.range_push("phase")
        def end(): return pyroctx.range_pop()
        @pyroctx.region("decorated")
        def work(): pass
        print(begin(), work(), end(), end())
    """, "*")  # fmt: skip
    assert done.stdout == "0 None 0 -1\n"
    calls = job.calls()
    assert calls["phase/decorated"] == 1
    assert not [path for path in calls if "pyroctx." in path]


def test_threads_and_deep_recursion(job, run):
    done = run("""
        import sys, threading
        def leaf(): pass
        def loop():
            for _ in range(20_000): leaf()
        threads = [threading.Thread(target=loop) for _ in range(4)]
        [each.start() for each in threads], [each.join() for each in threads]
        def deep(n): return n and 1 + deep(n - 1)
        sys.setrecursionlimit(200_000)
        print(deep(100_000))
    """)
    assert done.stdout == "100000\n"
    calls = job.calls()
    assert calls["__main__.loop/__main__.leaf"] == 80_000
    assert sum(calls.values()) == 80_000 + 4 + 100_001


def test_a_debugger_sees_the_same_events(job, run):
    source = """
        import sys
        def items(n):
            for i in range(n):
                try: yield i
                finally: pass
            yield from [n]
        def fail(n):
            total = sum(items(n))
            if total > 1: raise KeyError
            return total
        def trace(frame, event, argument):
            print(frame.f_code.co_name, event, frame.f_lineno)
            return trace
        sys.settrace(trace)
        try: fail(1), fail(2)
        except KeyError: pass
        sys.settrace(None)
    """
    assert run(source).stdout == job.run(source).stdout
    assert job.calls()["__main__.fail"] == 2


def test_long_functions(job, run):
    """Jumps, constants and handlers that need more than one byte, on both sides of the limit."""
    source = ""
    for size in (*range(10, 70), 300, 9000):
        body = "".join(f"\n   if n == {i}: return (yield from [{i}.5])" for i in range(size))
        source += f"def f(n):\n while True:\n  try:{body}\n   1 / 0\n  except Exception: n -= 1\n"
        source += f"print(list(f({size + 1})), list(f(0)))\n"
    assert run(source).stdout == job.run(source).stdout
    assert job.calls() == {"__main__.f": 62 * 4}


@pytest.mark.parametrize("package", ["cloudpickle", "numba"])
def test_libraries_that_read_bytecode(job, run, package):
    pytest.importorskip(package)
    copy = {"numba": "numba.njit(total)", "cloudpickle": "pickle.loads(cloudpickle.dumps(total))"}
    source = f"""
        import pickle, {package}
        def total(n):
            result = 0
            for i in range(n):
                try: result += 6 // i
                except Exception: result += 100
            return result
        print({copy[package]}(4), total(4))
    """
    assert run(source).stdout == "111 111\n"
    assert job.calls()["__main__.total"] >= 1


def test_a_third_party_adds_an_instrumenter(job, run):
    job.write("site/extra-1.dist-info/METADATA", "Name: extra\nVersion: 1")
    job.write(
        "site/extra-1.dist-info/entry_points.txt",
        "[pyroctx.instrumenters]\nsqlite = extra:instrument",
    )
    job.write(
        "site/extra.py",
        """
        def instrument(program):
            def watch(sqlite3):
                verb = lambda connection, sql: sql.split()[0]
                program.watch(sqlite3.Connection.execute, before=verb)
                program.watch(sqlite3.connect, "connect", after=lambda: 1 / 0)
            program.when_imported("sqlite3", watch)
        """,
    )
    source = """
        import sqlite3
        for _ in range(2):
            print(sqlite3.connect(":memory:").execute("select 1").fetchall())
    """
    done = run(source, "SQLite", PYTHONPATH=job.folder / "site")
    assert done.stdout == "[(1,)]\n" * 2
    assert done.stderr.count("ZeroDivisionError") == 1
    assert job.calls() == {"connect": 2, "select": 2}
    strict = run(source, "sqlite", PYTHONPATH=job.folder / "site", PYROCTX_STRICT=1, status=1)
    assert strict.stdout == ""


@pytest.mark.skipif(sys.version_info < (3, 12), reason="needs sys.monitoring")
def test_other_users_of_sys_monitoring_keep_their_ids(run):
    done = run(
        "import sys\ndef f(): pass\nprint([sys.monitoring.get_tool(i) for i in (0, 1, 2, 5)])"
    )
    assert done.stdout == "[None, None, None, None]\n"
