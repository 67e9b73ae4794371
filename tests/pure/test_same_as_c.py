"""The stand-in for the extension does what the extension does while no tool is on."""

import ast
import sys
from pathlib import Path

import pytest

from pyroctx.hooks import _bus
from pyroctx.hooks.pure import bus

HERE = Path(__file__).parent


def both(job, pure, *command):
    with_c, without = (job.command(sys.executable, *command, **each) for each in ({}, pure))
    assert without.stdout.splitlines() == with_c.stdout.splitlines()
    return without.stdout


def test_the_two_builds_are_not_one(job, pure):
    source = "import pyroctx; print(type(pyroctx.mark).__name__)"
    assert job.run(source).stdout == "builtin_function_or_method\n"
    assert job.run(source, **pure).stdout == "function\n"


def test_it_has_each_public_name_and_none_of_its_own(root):
    stub = (root / "hooks/_bus.pyi").read_text().partition("# All below is private")[0]
    public = {getattr(node, "name", "_") for node in ast.parse(stub).body}
    assert {name for name in public if name[0] != "_"} <= set(bus.__all__) <= set(dir(_bus))
    assert len(public) > 10


def test_arguments_get_the_same_results_and_errors(job, pure):
    said = both(job, pure, HERE / "calls.py")
    assert said.count("TypeError") > 500 and said.count("ValueError") > 50


@pytest.mark.parametrize("schedulers", [(), ("greenlet", "trio")], ids=["asyncio", "all"])
def test_generated_programs_get_the_same_levels_and_ids(job, pure, schedulers):
    for name in schedulers:
        pytest.importorskip(name)
    said = both(job, pure, HERE / "programs.py", 100 * len(schedulers), 60, *schedulers)
    assert len(said.splitlines()) == 60 and len(said.split()) > 10_000


def test_a_deep_stack_gives_the_same_levels(job, pure):
    source = """
        from pyroctx import range_pop, range_push, region

        for depth in (4093, 4094, 4095, 9000):
            with region("outer"):
                print([range_push("leak") for _ in range(depth)][-1])
                with region("inner"):
                    print(range_pop(), range_push("leak"))
            print(sum(iter(range_pop, -1)))
    """
    both(job, pure, job.write("deep.py", source))


@pytest.mark.parametrize("sender_is_pure", [True, False])
def test_a_marked_function_travels_between_the_builds(job, pure, sender_is_pure):
    send = """
        import functools, pathlib, cloudpickle, pyroctx

        @pyroctx.region("outer")
        @pyroctx.kernel("inner")
        def double(n):
            return 2 * n

        power = pyroctx.region("power")(functools.partial(pow, 2))
        pathlib.Path("sent").write_bytes(cloudpickle.dumps((double, power)))
    """
    receive = """
        import pathlib, pickle, cloudpickle
        sent = pickle.loads(pathlib.Path("sent").read_bytes())
        pathlib.Path("sent").write_bytes(cloudpickle.dumps(sent))
        print(*(function(3) for function in sent))
    """
    job.run(send, **(pure if sender_is_pure else {}))
    assert job.run(receive, **pure).stdout == job.run(receive, tools="timer").stdout == "6 8\n"
    assert job.calls() == {"outer": 1, "outer/inner": 1, "power": 1}


def test_ended_tasks_and_leaked_pushes_take_no_memory(job, pure):
    source = """
        import asyncio, tracemalloc, pyroctx

        async def request():
            pyroctx.range_push("left open")

        async def serve(requests):
            for _ in range(requests):
                await asyncio.create_task(request())
                pyroctx.range_push("left open")

        asyncio.run(serve(10))
        tracemalloc.start()
        asyncio.run(serve(3000))
        for _ in range(10 * 4095 + 1):
            pyroctx.range_push("left open")
        print(tracemalloc.get_traced_memory()[0])
    """
    assert int(job.run(source, **pure).stdout) < 300_000
