"""Each kind of finding that one process can show, on two unlike programs with a planted cause.

The programs sleep where they can, so a busy machine changes little. Where a sentence has a figure,
the witness is the program's own clock.
"""

import os
import re
import signal
import sys
import textwrap
import time

import pytest

import pyroctx

# Here the bounds are the rules' own, so a stall shows as a finding too many or too few.
pytestmark = pytest.mark.flaky(reruns=2, only_rerun=["AssertionError", "KeyError", "to unpack"])

HEAD = """
import os, sys, threading, time
import pyroctx
from pyroctx import region
def timed(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began
def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end: pass
"""


@pytest.fixture
def run(job):
    return lambda source, tools="timer": job.run(HEAD + textwrap.dedent(source), tools=tools)


def seconds(text, before):
    """The time that follows these words."""
    number, unit = re.search(rf"{before} ([\d.]+) (m?s)\b", text).groups()
    return float(number) / (1000 if unit == "ms" else 1)


def test_input_bound_a_dataloader(job):
    pytest.importorskip("torch")
    source = """
        import time, torch
        class Slow(torch.utils.data.Dataset):
            def __len__(self): return 10
            def __getitem__(self, index): time.sleep(0.3); return torch.ones(4)
        model = torch.nn.Sequential(torch.nn.Linear(4, 4))
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for batch in torch.utils.data.DataLoader(Slow()):
            model(batch).sum().backward(), optimizer.step(), optimizer.zero_grad()
    """
    done = job.cli(
        "run", "--tools=timer,resources", "--instrument=torch", job.write("a.py", source)
    )
    text = job.findings("input_bound")["step/data"]["text"]
    assert seconds(text, "step/data waits") >= 3 and "num_workers" in text
    assert ("input_bound", text) in done.findings
    assert not [each for kind, each in done.findings if "after start-up" in each]


def test_input_bound_a_queue_marked_by_hand(job, run):
    source = """
        import queue
        batches, waited = queue.Queue(), 0
        def produce():
            for _ in range(4):  # in bursts, as several workers deliver
                time.sleep(0.4), [batches.put(0) for _ in range(4)]
        threading.Thread(target=produce).start()
        for _ in range(16):
            with region("iteration"):
                with region("next batch"): waited += timed(batches.get)
                with region("update"): time.sleep(0.005)
        print(waited)
    """
    waited = float(run(source, "timer,hotspots").stdout)
    text = job.findings("input_bound")["iteration/next batch"]["text"]
    assert seconds(text, "waits") == pytest.approx(waited, rel=0.15)
    assert re.search(r"\d+% of iteration;", text)


def test_a_slow_first_step_does_not_hide_slow_input(job, run):
    source = """
        for step in range(8):
            with region("step"):
                with region("data"): time.sleep(0.15)
                time.sleep(2 * (step == 0))
    """
    run(source)
    assert job.findings("input_bound").keys() == {"step/data"}
    assert job.report()["findings"][0]["kind"] == "warm_up"


def test_warm_up_a_cache_that_the_first_call_fills(job, run):
    source = """
        import functools
        table = functools.cache(lambda: time.sleep(1.5))
        for call in range(8):
            with region("request"), region("look up"):
                print(timed(table)), time.sleep(0.01)
    """
    first = float(run(source, "timer,resources").stdout.split()[0])
    text = job.findings("warm_up")["request/look up"]["text"]
    assert seconds(text, "request/look up takes") == pytest.approx(first, rel=0.15)
    assert "PYROCTX_SKIP=1" in text


def test_warm_up_names_the_compiler_and_its_advice_works(job):
    source = """
        #include <pyroctx.h>
        #include <unistd.h>
        int main(void) {
            pyroctx_initialize();
            for (int step = 0; step < 6; step++) {
                pyroctx_push("step");
                if (!step)
                    pyroctx_push("compile"), usleep(1200000), pyroctx_pop();
                usleep(10000);
                pyroctx_pop();
            }
            pyroctx_finalize();
        }
    """
    program = job.compile(job.write("a.c", source), "program")
    job.command(program, tools="timer")
    assert ", mostly in step/compile," in job.findings("warm_up")["step"]["text"]
    job.command(program, tools="timer", PYROCTX_SKIP=1)
    assert job.findings("warm_up") == {}


def test_tail_a_checkpoint_in_each_tenth_step(job, run):
    source = """
        for step in range(1, 51):
            with region("step"):
                time.sleep(0.002)
                if step % 10 == 0:
                    with region("checkpoint"): time.sleep(0.4)
    """
    run(source, "timer,resources")
    text = job.findings("tail")["step"]["text"]
    assert "of the 50 calls of step" in text and ", mostly in step/checkpoint," in text
    assert seconds(text, "costs") == pytest.approx(
        job.rows()["step/checkpoint"]["total_ns"] / 1e9, rel=0.4
    )


def test_tail_a_service_whose_cache_sometimes_misses(job, run):
    source = """
        import asyncio
        async def serve():
            for request in range(200):
                with region("request"), region("fetch"):
                    await asyncio.sleep(0.5 if request % 50 == 7 else 0)
        asyncio.run(serve())
    """
    run(source, "timer,trace")
    (path, found), *_ = job.findings("tail").items()
    assert path == "request/fetch" and "see in the timeline" in found["text"]


def test_the_one_call_that_does_the_work_is_no_tail(job, run):
    source = """
        for call in range(30):
            with region("dispatch"):
                if call == 20:
                    with region("fit"): time.sleep(0.5)
    """
    run(source)
    assert job.findings("tail") == {}


def test_blocked_on_another_program(job, run):
    source = """
        import subprocess
        with region("main"):
            with region("pool"):
                worker = threading.Thread(target=spin, args=[0.3])
                took = timed(lambda: (worker.start(), worker.join()))
            with region("read"):
                print(timed(lambda: subprocess.run(["sleep", str(1 + 2 * took)])))
    """
    slept = float(run(source, "timer,resources").stdout)
    text = job.findings("blocked")["main/read"]["text"]
    assert seconds(text, "asleep for") == pytest.approx(slept, rel=0.2)
    assert "add the tool hotspots" in text


def test_blocked_on_a_lock_by_samples_alone(job, run):
    source = """
        lock = threading.Lock()
        lock.acquire()
        with region("commit"): lock.acquire(timeout=2)
    """
    run(source, "hotspots")
    assert " at job.py:15 " in job.findings("blocked")["commit"]["text"]


def test_hot_line_in_the_interpreter(job, run):
    """By the wall clock: on a busy machine, a thread loses its core as it reads its CPU time."""
    source = """
        def search(items, end):
            while time.monotonic() < end:
                found = -1 in items
        with region("dedupe"):
            search(list(range(100_000)), time.monotonic() + 1.5)
    """
    run(source, "timer,hotspots")
    text = job.findings("hot_line")["dedupe"]["text"]
    assert " at job.py:15 (search), " in text


def test_hot_line_in_a_library_with_no_marks(job, run):
    source = """
        import zlib
        data, end = os.urandom(10**6), time.monotonic() + 1.5
        while time.monotonic() < end:
            zlib.compress(data, 9)
    """
    run(source, "timer,hotspots")
    assert "outside all regions spends about" in (text := job.findings("hot_line")[""]["text"])
    assert " at job.py:16 " in text and "unmarked" not in str(job.report()["findings"])


@pytest.mark.parametrize(
    "crowd",
    [
        """
        import hashlib
        data = bytes(3 * 10**7)
        def work():  # without the GIL
            with region("crowd"):
                while time.thread_time() < 0.15: hashlib.sha256(data)
        others = [threading.Thread(target=work) for _ in range(5)]
        """,
        """
        import multiprocessing
        def work():
            with region("crowd"): spin(0.15)
        others = [multiprocessing.get_context("fork").Process(target=work) for _ in range(5)]
        """,
    ],
    ids=["threads", "processes"],
)
def test_oversubscribed(job, run, crowd):
    source = f"""
        os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])
        {crowd}
        [each.start() for each in others], [each.join() for each in others]
    """
    run(source, "timer,resources")
    row = job.rows()["crowd"]
    if row["runnable_ns"] is None:
        pytest.skip("this machine has no schedstat")
    text = job.findings("oversubscribed")["crowd"]["text"]
    assert (
        f" {row['runnable_ns'] / row['total_ns']:.0%} of its time; " in text
        and "OMP_NUM_THREADS" in text
    )


ARRAYS = """
    import numpy as np
    with region("weights"):
        weights = [np.empty(10**6, "b") for _ in range(30)]
    history = []
    for step in range(60):
        with region("step"):
            with region("work"): np.empty(10**7, "b"), time.sleep(0.025)
            with region("log"): history.append(np.empty(2 * 10**6, "b"))
        del history[:-KEPT]
"""


@pytest.mark.parametrize("tools", ["memory", "timer,memory"])
def test_leak_of_arrays(job, run, tools):
    run(ARRAYS.replace("KEPT", "100"), tools)
    # The peak comes in the last step, before its array is kept.
    assert job.findings("leak")["step/log"]["text"].startswith("step/log holds 118.00 MB (75%) ")


def test_a_cache_that_levels_off_is_no_leak(job, run):
    run(ARRAYS.replace("KEPT", "12"), "timer,memory")
    assert job.findings("leak") == {}


@pytest.mark.unsanitized
def test_leak_of_python_objects(job, run):
    source = """
        seen = {}
        for request in range(60):
            with region("request"):
                seen[request] = b"x" * (2 * 10**6 + request)
                time.sleep(0.025)
    """
    run(source, "timer,memory")
    text = job.findings("leak")["request"]["text"]
    assert 80 < float(re.search(r"resident memory grew steadily by ([\d.]+) MB", text)[1]) < 140


def test_unmarked_between_the_steps(job, run):
    source = """
        outside = 0
        for _ in range(5):
            with region("step"): time.sleep(0.01)
            outside += timed(lambda: time.sleep(0.3))
        print(outside)
    """
    outside = float(run(source, "timer,hotspots").stdout)
    text = job.findings("unmarked")[""]["text"]
    assert seconds(text, "takes") == pytest.approx(outside, rel=0.25)
    assert "starting at job.py:16 " in text


def test_unmarked_before_the_only_region(job, run):
    run("time.sleep(2)\nwith region('save'): pass")
    text = job.findings("unmarked")[""]["text"]
    assert seconds(text, "takes") >= 2 and "add the tool hotspots" in text


def test_a_frameworks_imports_are_not_unmarked_work(job, run):
    source = """
        with region("configure"): pass
        time.sleep(1.5)
        for _ in range(5):
            with region("step"), region("backward"): time.sleep(0.05)
    """
    run(source)
    assert job.findings("unmarked") == {}


def first_finding(job, process, kind):
    """Of a job that is still running."""
    deadline = time.monotonic() + 120
    while process.poll() is None and time.monotonic() < deadline:
        time.sleep(0.2)
        for each in pyroctx.report(job.output).findings:
            if each["kind"] == kind:
                return each
    raise AssertionError(f"no finding {kind}")


def test_stuck_in_a_deadlock_while_it_runs(job):
    source = """
        lock = threading.Lock()
        with region("serve"):
            for request in range(10):
                with region("request"), region("lock"):
                    request < 9 or print(flush=True)
                    lock.acquire()
                request == 8 or lock.release()
    """
    with job.start(HEAD + textwrap.dedent(source), tools="timer") as process:
        try:
            process.stdout.readline()
            found = first_finding(job, process, "stuck")
        finally:
            process.kill()
    assert found["path"] == ["serve", "request", "lock"] and "rank" not in found
    assert " so far (none of the 9 that ended took over " in found["text"]


def test_stuck_in_its_only_call_until_the_kill(job):
    source = """
        with region("load"): pass
        with region("connect"):
            threading.Timer(3, os.kill, [os.getpid(), 9]).start()
            os.read(os.pipe()[0], 1)
    """
    script = job.write("job.py", HEAD + textwrap.dedent(source))
    job.command(sys.executable, script, tools="timer,hotspots", status=-signal.SIGKILL)
    text = job.findings("stuck")["connect"]["text"]
    assert "before the kill (no call of it ever ended)" in text and "job.py:16 " in text


@pytest.mark.parametrize("size", [20, 200])
def test_the_readmes_solver_is_healthy(job, root, size):
    """A busy machine can give it a tail, or no core. benchmarks/ has the full check."""
    job.command(sys.executable, root / "examples/poisson.py", size, tools="timer,memory,resources")
    assert job.findings("unmarked") == {}


def test_a_short_script_does_not_even_import_the_rules(job):
    source = """
        import sys, pyroctx
        with pyroctx.session("timer") as session:
            with pyroctx.region("a"): pass
        report = session.report()
        print(report.wall_ns, report.findings, *sys.modules)
    """
    wall_ns, findings, *modules = job.run(source).stdout.split()
    assert "numpy" not in modules
    if int(wall_ns) < 250_000_000:
        assert findings == "[]" and "pyroctx.reports.findings.rules" not in modules
