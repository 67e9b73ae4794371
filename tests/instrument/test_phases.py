"""`Program.phase`: a region whose ends need not nest with the program's own."""

import asyncio
import contextlib
import random
import time

import pytest

import pyroctx
from pyroctx.instrument import Program


def in_a_task(function):
    async def task():
        function()

    asyncio.run(task())


@pytest.fixture(params=[lambda function: function(), in_a_task], ids=["thread", "task"])
def calls_of(request, calls):
    def calls_of(function):
        with pyroctx.session("timer") as session:
            request.param(lambda: function(Program.phase("phase")))
        return calls(session)

    return calls_of


def pushed(name, function):
    pyroctx.range_push(name)
    function()
    pyroctx.range_pop()


def entered(name, function):
    with pyroctx.region(name):
        function()


def decorated(name, function):
    pyroctx.region(name)(lambda: function())()


def managed(name, function):
    @contextlib.contextmanager
    def manager():
        with pyroctx.region(name):
            yield

    with manager():
        function()


EACH_WAY = pytest.mark.parametrize("inside", [pushed, entered, decorated, managed])


@EACH_WAY
def test_it_outlasts_the_regions_that_began_in_it(calls_of, inside):
    def program(phase):
        phase.begin()
        inside("outer", lambda: inside("inner", phase.end))
        entered("after", int)

    assert calls_of(program) == dict.fromkeys(
        ["phase", "phase/outer", "phase/outer/inner", "after"], 1
    )


@EACH_WAY
def test_it_learns_to_begin_around_a_region_that_it_outlasts(calls_of, inside):
    def steps(phase):
        for _ in range(3):
            inside("first", lambda: (phase.begin(), entered("work", int)))
            phase.end()

    assert calls_of(lambda phase: entered("all", lambda: steps(phase))) == {
        "all": 1,
        "all/first": 1,
        "all/first/phase": 0,
        "all/first/phase/work": 1,
        "all/phase": 3,
        "all/phase/first": 2,
        "all/phase/first/work": 2,
    }


def test_it_unlearns_that_for_a_region_of_many_calls(calls_of):
    def program(phase):
        entered("epoch", phase.begin)
        phase.end()
        with pyroctx.region("epoch"):
            for _ in range(5):
                phase.begin()
                phase.end()

    calls = calls_of(program)
    assert (calls["epoch"], calls["epoch/phase"]) == (2, 4)


@pytest.mark.parametrize("cpu", ["0", "1"])
def test_a_call_with_a_pause_has_the_duration_of_its_parts(rows, monkeypatch, cpu):
    monkeypatch.setenv("PYROCTX_TIMER_CPU", cpu)
    phase = Program.phase("phase")
    with pyroctx.session("timer") as session:
        phase.begin()
        time.sleep(0.05)
        phase.pause()
        entered("between", int)
        phase.end()
    found = rows(session)
    assert {path: row["calls"] for path, row in found.items()} == {"phase": 1, "between": 1}
    assert min(found["phase"]["min_ns"], found["phase"]["total_ns"]) >= 50e6
    assert found["phase"].get("cpu_ns", 0) < 50e6


@pytest.mark.parametrize("seed", range(5))
def test_in_any_order_regions_end_in_turn_and_levels_stay(heard, seed):
    chance, phases, depth = random.Random(seed), [Program.phase(name) for name in "ab"], 0
    for _ in range(2000):
        action = chance.choice(["push", "pop", "begin", "pause", "end"])
        if action == "push" and depth < 20:
            assert pyroctx.range_push(chance.choice("xyz")) == depth
            depth += 1
        elif action == "pop" and depth:
            depth -= 1
            assert pyroctx.range_pop() == depth
        elif action not in ("push", "pop"):
            getattr(chance.choice(phases), action)()
    for phase in phases:
        phase.end()
    for _ in range(depth):
        pyroctx.range_pop()
    open_names = []
    for event in heard.stream():
        if event[0] == "+":
            open_names.append(event[1:])
        else:
            assert open_names.pop() == event[1:]
    assert open_names == []
    assert heard.stream().count("+a") > 50
