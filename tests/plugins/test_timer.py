import csv
import io
import json
import signal
import statistics
import time

import pytest

import pyroctx
from pyroctx import region

LABELS = [
    *('say "hi", then', "two\nlines\r", "[bold]<b>&</script>", "\x1b[2J\x07", "nul\0nul", ""),
    *("=1+1", " @SUM(A1)", "-2", "héllo 世界", "x" * 1_000_000),
]


def test_figures_equal_those_of_the_events(make_recorder):
    with pyroctx.session("timer", recorder := make_recorder()) as session:
        started = time.monotonic_ns()
        with region("outer"):
            for pause in (0.001, 0.01, 0.004):
                with pyroctx.kernel("inner", kind="reduce"):
                    time.sleep(pause)
        wall = time.monotonic_ns() - started
    times = [each["elapsed_ns"] for hook, each in recorder.events if hook == "end_parallel"]
    outer, inner = session.report()
    assert (inner["path"], inner["kind"], inner["calls"]) == (["outer", "inner"], "reduce", 3)
    assert (inner["total_ns"], inner["min_ns"], inner["max_ns"]) == (
        sum(times),
        min(times),
        max(times),
    )
    assert inner["stddev_ns"] == pytest.approx(statistics.pstdev(times), abs=1)
    assert outer["self_ns"] == outer["total_ns"] - inner["total_ns"]
    assert 15_000_000 <= inner["total_ns"] <= outer["total_ns"] <= wall


def test_cpu_time_is_an_option(job):
    source = """
        import time, pyroctx
        with pyroctx.region("sleep"):
            time.sleep(0.1)
        with pyroctx.region("spin"):
            until = time.thread_time() + 0.1
            while time.thread_time() < until:
                pass
    """
    job.run(source, tools="timer", PYROCTX_TIMER_CPU="yes")
    rows = job.rows()
    assert rows["sleep"]["cpu_ns"] < 50e6 < rows["spin"]["cpu_ns"] <= rows["spin"]["total_ns"]


def test_one_table_on_stderr_and_the_same_again_later(job):
    source = """
        import sys, pyroctx
        with pyroctx.region("solve"), pyroctx.kernel("axpy"):
            print("result")
        sys.exit(3)
    """
    done = job.run(source, tools="timer", status=3)
    assert done.stdout == "result\n"
    assert "\nsolve " in done.stderr and "\n  axpy " in done.stderr
    assert job.cli("report", job.output, tools="timer").stdout == done.stderr
    assert len(list(job.output.iterdir())) == 1
    report = job.report()
    assert report["format_version"] == 1
    keys = ["path", "kind", "calls", "total_ns", "self_ns", "min_ns", "max_ns"]
    assert list(report["rows"][1])[:7] == keys


def test_any_label_stays_text_in_every_output(job):
    job.write("labels.json", json.dumps([*LABELS, "lone \udc80"]))
    source = """
        import json, pyroctx
        for label in json.load(open("labels.json")):
            with pyroctx.region(label):
                pyroctx.mark(label)
    """
    done = job.run(source, tools="timer,logger")
    assert all(line.isprintable() for line in done.stderr.split("\n"))
    assert set(job.calls()) == {*LABELS, "lone \\udc80"}
    csv.field_size_limit(2_000_000)
    cells = [
        row["path"]
        for row in csv.DictReader(io.StringIO(job.cli("report", "--format", "csv").stdout))
    ]
    assert len(cells) == len(LABELS) + 1
    assert {"'=1+1", "' @SUM(A1)", "'-2", 'say "hi", then'} <= set(cells)


def test_a_plugin_gets_the_label_as_it_was_given(heard):
    labels = [*LABELS, "lone \udc81"]
    for label in labels:
        pyroctx.mark(label)
    assert [each["name"] for _, each in heard.events] == labels


def test_past_the_depth_limit_calls_go_to_one_overflow_row(job):
    source = """
        import pyroctx
        for _ in range(10_000):
            pyroctx.range_push("r")
        for _ in range(10_000):
            pyroctx.range_pop()
    """
    assert job.run(source, tools="timer").stderr.count("overflow row") == 1
    rows = job.rows()
    assert len(rows) == 513
    assert rows["(overflow)"]["calls"] == 10_000 - 512
    assert rows["(overflow)"]["total_ns"] <= rows["r"]["total_ns"]


@pytest.mark.unsanitized
def test_five_million_labels_are_counted_in_bounded_memory(job):
    source = """
        import atexit, resource
        peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        import pyroctx
        before = peak()
        for number in range(5_000_000):
            pyroctx.range_push(f"step {number}")
            pyroctx.range_pop()
        atexit._run_exitfuncs()  # prints the table
        print(peak() - before)
    """
    done = job.run(source, tools="timer")
    assert int(done.stdout) < 100e6
    assert done.stderr.count("overflow row") == 1
    calls = job.calls()
    assert sum(calls.values()) == 5_000_000
    assert calls["(overflow)"] == 5_000_000 - 49_998


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("os._exit(4)", 4),
        ("os.kill(os.getpid(), signal.SIGTERM)", -signal.SIGTERM),
        ("os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL),
    ],
)
def test_data_outlives_a_sudden_end(job, ending, status):
    source = f"""
        import os, signal, pyroctx
        with pyroctx.region("open"):
            for _ in range(5):
                with pyroctx.region("done"):
                    pass
            {ending}
    """
    job.run(source, tools="timer", status=status)
    rows = job.rows()
    assert (rows["open/done"]["calls"], rows["open"]["calls"], rows["open"]["open"]) == (5, 0, 1)


def test_the_programs_handlers_and_exceptions_stay_as_they_are(job):
    source = """
        import signal
        handlers = lambda: [signal.getsignal(number) for number in signal.valid_signals()]
        before = handlers()
        import pyroctx
        with pyroctx.region("a"):
            assert handlers() == before
            raise KeyError("mine")
    """
    plain, timed = (job.run(source, tools=tools, status=1).stderr for tools in ("", "timer"))
    assert plain.endswith("KeyError: 'mine'\n") and timed.startswith(plain)


def test_imbalance_is_repaired_counted_and_reported_once(job):
    source = """
        import pyroctx
        for _ in range(3):
            pyroctx.range_pop()
        pyroctx.range_stop(99)
        pyroctx.range_push("never popped")
    """
    for tools in ("logger", "timer,logger"):
        said = job.run(source, tools=tools).stderr
        assert (said.count("dropped 4 extra"), said.count("closed 1 unclosed")) == (1, 1)
        assert "end region 'never popped'" in said
    assert job.rows()["never popped"]["unclosed"] == 1
