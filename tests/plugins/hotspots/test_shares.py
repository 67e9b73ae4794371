"""What the samples say, against planted truths."""

import textwrap

import pytest

POINTS = 0.03
# An odd rate, as the default is, and a high one, so that a short test has enough samples.
FAST = {"PYROCTX_HOTSPOTS_RATE": 2999}
LOOP = """
def {name}(count):
    total = 0
    for i in range(count):
        total += i * i
"""


def loops(*names):
    return "".join(LOOP.format(name=name) for name in names)


def assert_near(seen, truth):
    assert {name: seen[name] for name in truth} == pytest.approx(truth, abs=POINTS)


def test_planted_shares_of_functions_at_the_default_rate(sampled):
    source = """
with pyroctx.region("solve"):
    for _ in range(3):
        timed("heavy", heavy, 6_000_000)
        timed("middle", middle, 3_000_000)
        timed("light", light, 1_000_000)
"""
    run = sampled(loops("heavy", "middle", "light") + source)
    assert_near(run.shares("function", path="solve"), run.true_shares())
    assert set(run.samples("line", function="heavy")) <= {3, 4, 5, 6}
    assert run.top("line", function="light") in (15, 16)
    assert run.top("file", path="solve").endswith("job.py")
    # The samples add up to the time that the timer measured.
    row = run.rows["solve"]
    assert row["running_ns"] + row["waiting_ns"] == pytest.approx(row["total_ns"], rel=POINTS)
    in_list = sum(spot["time_ns"] for spot in run.spots if spot["path"] == ["solve"])
    assert in_list == row["running_ns"] + row["waiting_ns"]


def test_alternating_regions_of_50_microseconds(sampled):
    source = """
def pace():
    began = time.thread_time()
    first(20_000)
    return (time.thread_time() - began) / 20_000
count = round(50e-6 / min(pace() for _ in range(9)))
while time.thread_time() < 2.5:
    for _ in range(100):
        with pyroctx.region("a"):
            first(count)
        with pyroctx.region("b"):
            second(count)
        with pyroctx.region("b"):
            second(count)
"""
    run = sampled(loops("first", "second") + source, **FAST)
    paths, (a, b) = run.samples("path"), (run.rows[name]["total_ns"] for name in "ab")
    assert paths["a"] / (paths["a"] + paths["b"]) == pytest.approx(a / (a + b), abs=POINTS)
    assert run.shares("function", path="a")["second"] < POINTS
    assert run.shares("function", path="b")["first"] < POINTS
    assert run.shares("function", path="a")["first"] > 0.9


def test_running_is_told_from_waiting(sampled):
    source = """
        reading, writing = os.pipe()
        def read():
            threading.Timer(0.15, os.write, (writing, b"x")).start()
            os.read(reading, 1)
        def nap():
            time.sleep(0.1)
        with pyroctx.region("mixed"):
            for _ in range(3):
                timed("spin", spin, 0.15)
                timed("nap", nap)
                timed("read", read)
    """
    run = sampled(source)
    truth = run.true_shares()
    assert_near(run.shares("function", path="mixed"), {"nap": truth["nap"], "spin": truth["spin"]})
    assert run.shares("waiting", path="mixed")[False] == pytest.approx(truth["spin"], abs=POINTS)
    row = run.rows["mixed"]
    assert row["running_ns"] / row["total_ns"] == pytest.approx(truth["spin"], abs=POINTS)
    assert [run.top("native", function=name) for name in ("nap", "read")] == ["sleep", "read"]
    assert "waiting in read: read  job.py:6" in run.said


def test_time_outside_all_regions(sampled):
    source = """
        def wait_for_input():
            time.sleep(0.5)
        wait_for_input()
        with pyroctx.region("work"):
            spin(0.05)
    """
    run = sampled(source)
    assert run.top("function", path="") == "wait_for_input"
    assert "waiting in sleep: wait_for_input  job.py:4" in run.said.partition("wall time")[2]


def test_a_program_with_no_marks_and_no_other_tool(sampled):
    run = sampled("spin(0.2)", tools="hotspots")
    assert run.top("function", path="") == "spin"
    assert "%  spin  helpers.py:" in run.said


def test_each_thread_counts_under_its_own_region(sampled):
    source = """
        def marked():
            with pyroctx.region("loader"):
                time.sleep(0.3)
        def unmarked():
            spin(0.2)
        def idle():
            done.wait()
        done = threading.Event()
        threads = [threading.Thread(target=each) for each in (marked, unmarked, idle)]
        with pyroctx.region("main"):
            for each in threads:
                each.start()
            threads[0].join()
            threads[1].join()
            done.set()
    """
    run = sampled(source)
    assert run.top("function", path="loader") == "marked"
    assert run.top("file", path="main").endswith("threading.py")
    assert run.samples("function", path="", other_thread=True, waiting=False)["spin"] > 50
    assert run.samples("function", path="", other_thread=True)["Condition.wait"] > 50
    assert run.shares("path", function="spin")[""] == 1
    assert "other threads ran for" in run.said


def test_tasks_count_under_their_own_regions(sampled):
    source = """
import asyncio, contextlib
@contextlib.contextmanager
def step(name):
    with pyroctx.region(name):
        yield
@pyroctx.region("a")
async def one():
    for _ in range(20):
        first(200_000)
        await asyncio.sleep(0)
async def other():
    with step("b"):
        for _ in range(20):
            with pyroctx.region("inner"):
                second(100_000)
            await asyncio.sleep(0)
            third(100_000)
async def unmarked():
    for _ in range(20):
        fourth(100_000)
        await asyncio.sleep(0)
async def main():
    await asyncio.gather(one(), other(), unmarked())
asyncio.run(main())
"""
    names = "first", "second", "third", "fourth"
    run = sampled(loops(*names) + source)
    for name, path in zip(names, ("a", "b/inner", "b", ""), strict=True):
        assert run.shares("path", function=name)[path] > 0.95, name


@pytest.mark.parametrize("how", ["with", "decorator"])
def test_a_generator_counts_only_while_it_runs(sampled, how):
    body = "for _ in range(20):\n    produce(100_000)\n    with pyroctx.region('decode'):\n"
    body += "        decode(100_000)\n    yield\n"
    head = {
        "with": "def batches():\n  with pyroctx.region('load'):\n",
        "decorator": "@pyroctx.region('load')\ndef batches():\n",
    }
    source = """
items = batches()
with pyroctx.region("peek"):
    next(items)
with pyroctx.region("train"):
    for _ in items:
        consume(100_000)
"""
    generator = head[how] + textwrap.indent(body, "    ")
    run = sampled(loops("produce", "decode", "consume") + generator + source)
    assert run.shares("path", function="produce")["train/load"] > 0.8
    assert run.shares("path", function="decode")["train/load/decode"] > 0.8
    assert run.shares("path", function="consume")["train"] > 0.95


def test_greenlets_count_under_their_own_regions(sampled):
    pytest.importorskip("greenlet")
    source = """
from greenlet import greenlet, getcurrent
main = getcurrent()
def run(name, work):
    with pyroctx.region(name):
        for _ in range(20):
            work(100_000)
            main.switch()
both = [(greenlet(run), "a", first), (greenlet(run), "b", second)]
for _ in range(21):
    for each, *arguments in both:
        each.switch(*arguments)
"""
    run = sampled(loops("first", "second") + source)
    assert run.shares("path", function="first")["a"] > 0.95
    assert run.shares("path", function="second")["b"] > 0.95


def test_lines_and_names_are_those_of_the_source(sampled):
    source = f"""
        class Größe:
            def 測る(self):
                values = [
                    1,
                    2,
                ]{chr(10) * 300}
                for each in values:
                    truth["line"] = sys._getframe().f_lineno; time.sleep(0.1)
        def deep(depth):
            return deep(depth - 1) if depth else Größe().測る()
        with pyroctx.region("r"):
            deep(900)
    """
    run = sampled(source)
    assert run.top("function", path="r") == "Größe.測る"
    assert run.top("line", path="r") == run.truth["line"]


def test_code_that_takes_the_address_of_freed_code_has_its_own_name(sampled):
    source = """
        for number in range(10):
            names = {"time": time}
            exec(f"def made{number}(): time.sleep(0.05)", names)
            timed(f"made{number}", names.pop(f"made{number}"))
    """
    run = sampled(source)
    seen = run.samples("function")
    whole = sum(seen[name] for name in run.truth)
    assert_near({name: seen[name] / whole for name in run.truth}, run.true_shares())


def test_a_long_wait_does_not_keep_the_name_of_freed_code(sampled):
    # The short sleeps make the sampler trust the address, which the next code object then takes.
    source = """
        import types
        def sleeps(count, seconds):
            for _ in range(count):
                time.sleep(seconds)
        def run(name, *arguments):
            code = sleeps.__code__.replace(co_qualname=name)
            timed(name, types.FunctionType(code, globals()), *arguments)
        for _ in range(3):
            run("short", 200, 0.001)
            run("long", 1, 0.5)
    """
    run = sampled(source)
    assert run.shares("function")["long"] == pytest.approx(run.true_shares()["long"], abs=0.1)


def test_nothing_is_sampled_while_paused(sampled):
    run = sampled(
        loops("warm_up", "work")
        + "pyroctx.pause(); warm_up(3_000_000); pyroctx.resume(); work(3_000_000)"
    )
    seen = run.samples("function")
    assert seen["warm_up"] <= 1 < 10 < seen["work"]


def test_an_excluded_region_counts_under_its_parent(sampled):
    source = "with pyroctx.region('outer'), pyroctx.region('noise'): spin(0.1)"
    assert sampled(source, PYROCTX_EXCLUDE="noise").top("path", function="spin") == "outer"


def test_a_stopped_process_is_not_running(sampled):
    source = """
        import subprocess
        script = f"sleep 0.1; kill -STOP {os.getpid()}; sleep 1; kill -CONT {os.getpid()}"
        with pyroctx.region("r"), subprocess.Popen(script, shell=True) as child:
            while child.poll() is None:
                spin(0.01)
    """
    assert sampled(source).rows["r"]["waiting_ns"] > 0.9e9
