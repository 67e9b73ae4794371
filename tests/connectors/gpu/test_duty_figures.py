"""What reports make of a duty's windows, on work with planted times."""

import json

import pytest

MS = 10**6

# Each of 40 steps has 3 ms of work, of which the last 1 ms runs on after its end. A window covers
# steps 10 to 13 whole, and the start of 14. `save` is called 4 times, once in the window.
STEPS = """
    import contextlib
    calls = []
    @contextlib.contextmanager
    def noted(name):
        began = time.monotonic_ns()
        with region(name):
            path = source.current_path()
            yield
        calls.append((name, path, began, time.monotonic_ns()))
    with noted("setup"):
        pass
    with noted("train"):
        for step in range(40):
            with noted("step"):
                with noted("data"):
                    time.sleep(0.003)
                with noted("forward"):
                    time.sleep(0.003)
                if step % 10 == 2:
                    with noted("save"):
                        pass
    def spans(name):
        return [each[1:] for each in calls if each[0] == name]
    steps, forwards, (train, *_) = spans("step"), spans("forward"), spans("train")[0]
    began, ended = steps[10][1], steps[14][1]
    source.window(began, ended)
    for _, path, start, end in calls:
        if began <= start and end <= ended:
            source.covered(path, start, end)
    scale = int(os.environ.get("SCALE", 1))
    for (path, start, _), (_, next_step, _) in zip(forwards[10:14], steps[11:]):
        source.work(b"gemm", start, start + 2 * 10**6 * scale, 0, path, train)
        source.work(b"gemm", next_step, next_step + 10**6, 0, path, train)
    source.work(b"gemm", ended, ended + 7, 0, path, path)
    source.work(b"copy", start, start + 1000, 0, spans("save")[1][0], train)
    source.work(b"log", start, start + 500, 0, train, train)
    source.caught_up(ended)
    waits = zip(steps[10:14], spans("data")[10:])
    print(sum(max(0, end - max(start, step + 10**6)) for (_, step, _), (_, start, end) in waits))
"""


@pytest.mark.parametrize("tools", ["timer,gpu", "gpu"])
def test_figures_are_those_of_the_calls_that_were_covered_whole(job, planted, tools):
    done = planted(STEPS, tools=tools)
    report, rows = job.report(), job.rows()
    keys = ("calls", "covered_calls", "device_per_call_ns", "device_ns")
    assert {path: [row[key] for key in keys] for path, row in rows.items()} == {
        "setup": [1, 0, None, None],
        "train": [1, 0, None, None],
        "train/log": [None, 1, 500, None],
        "train/step": [40, 4, 3 * MS + 100, 120 * MS + 4000],
        "train/step/data": [40, 4, 0, 0],
        "train/step/forward": [40, 4, 3 * MS, 120 * MS],
        "train/step/forward/gemm": [80, 8, 1.5 * MS, 120 * MS],
        "train/step/save": [4, 1, 1000, 4000],
        "train/step/save/copy": [4, 1, 1000, 4000],
    }
    assert all(row["sampled"] for row in report["rows"]) and report["gpu"]["sampled"]
    assert rows["train"]["device_idle_ns"] is None
    # The first step of the window too is taken to begin with 1 ms of the last one's work.
    assert (
        10 * 4 * 1.9 * MS < rows["train/step/data"]["device_idle_ns"] < 10 * int(done.stdout) + MS
    )
    if "timer" in tools:
        gemm = rows["train/step/forward/gemm"]
        timed = [gemm[key] for key in ("total_ns", "min_ns", "max_ns", "stddev_ns")]
        assert timed == [120 * MS, MS, 2 * MS, MS / 2]
        assert rows["train/log"]["total_ns"] is None
    for text in ("device*", "device per call*", "covered calls", "in 1 window.", "sampled, idle"):
        assert text in done.stderr
    flat = job.rows("--flat")
    assert [flat["forward"][key] for key in keys] == [40, 4, 3 * MS, 120 * MS]


def test_a_process_that_covered_no_call_does_not_lower_the_figure(job, planted):
    source = """
        began = time.monotonic_ns()
        for _ in range(10):
            with region("step"):
                path = source.current_path()
        source.window(began, ended := time.monotonic_ns())
        if os.environ["OMPI_COMM_WORLD_RANK"] == "0":
            source.covered(path, began, ended), source.work(b"k", began, began + 100, 0, path, 0)
        else:
            source.work(b"k", began, began + 10, 0, path, path)
    """
    for rank in (0, 1):
        planted(source, OMPI_COMM_WORLD_RANK=rank, OMPI_COMM_WORLD_SIZE=2, PYROCTX_RUN_ID="both")
    step = job.rows()["step"]
    assert (step["calls"], step["device_per_call_ns"], step["device_ns"]) == (20, 100, 2000)


def test_diff_compares_the_time_for_each_call_and_marks_it(job, planted):
    planted(STEPS, PYROCTX_OUTPUT_DIR="before")
    planted(STEPS, PYROCTX_OUTPUT_DIR="after", SCALE=2)
    found = json.loads(job.cli("diff", "before", "after", "--format", "json").stdout)
    rows = {row["path"][-1]: row for row in found["rows"]}
    assert (rows["step"]["device_per_call_change_ns"], rows["step"]["sampled"]) == (2 * MS, True)
    assert rows["train"]["device_per_call_change_ns"] is None
    assert "sampled device per call" in job.cli("diff", "before", "after").stdout


def test_a_real_duty_gives_each_step_its_device_time_and_its_idle_time(job, run):
    source = """
        def enough():
            return any((row.get("covered_calls") or 0) >= 12 for row in pyroctx.report())
        with region("train"):
            while not enough():
                for _ in range(20):
                    with region("step"):
                        with region("data"):
                            time.sleep(0.004)
                        with region("forward"):
                            gpu.launch(b"k", 1000, 0), time.sleep(0.001)
    """
    run(source, PYROCTX_GPU_DUTY="50%", PYROCTX_GPU_WINDOW_MS=50, timeout=120)
    rows = job.rows()
    step, data = rows["train/step"], rows["train/step/data"]
    assert (step["device_per_call_ns"], step["device_ns"]) == (1000, 1000 * step["calls"])
    assert 0 < step["covered_calls"] < step["calls"]
    per_call = data["device_idle_ns"] / data["calls"]
    assert 0.75 * data["min_ns"] <= per_call <= 1.01 * data["max_ns"]
    assert rows["train"]["device_ns"] is None


def test_the_window_of_the_set_up_does_not_make_a_device_look_idle(job, planted):
    planted("""
        now = time.monotonic_ns() + 10**6
        for start, length, busy in ((0, 9000, 10), (10_000, 100, 90), (20_000, 100, 70)):
            source.window(now + start, now + start + length)
            source.work(b"k", now + start + 5, now + start + 5 + busy, 0, 0, 0)
            source.caught_up(now + start + length)
    """)
    (device,) = job.report()["gpu"]["devices"]
    assert (device["busy_ns"], device["idle_ns"]) == (160, 40)
