"""PYROCTX_GPU_DUTY and pause() on the stand-in, which aborts at a detach that is not safe.

Programs loop until the stand-in has seen what a test needs, so a slow machine only takes longer.
"""

import json
import textwrap

import pytest

FAST = {"PYROCTX_GPU_DUTY": "50%", "PYROCTX_GPU_WINDOW_MS": 1}
CUPTI_12_4, CUPTI_12_9 = 22, 28

HELPERS = """
def count(name):
    return variable(name).value
@region("step")
def step(seconds=0.001):
    with region("forward"):
        gpu.launch(b"gemm", 1000, 0)
    time.sleep(seconds)
    with region("backward"):
        gpu.launch(b"ones", 10, 0)
        on_thread(lambda: gpu.launch(b"grad", 2000, 0), b"pt_autograd_0")
def until(done, work=step):
    deadline = time.monotonic() + 120
    while not done():
        assert time.monotonic() < deadline
        work()
def cycles(number, work=step):
    number += count("detaches")
    until(lambda: count("detaches") >= number, work)
"""
STEP_NS = 3010


@pytest.fixture
def duty(run):
    def duty(source, **more):
        return run(HELPERS + textwrap.dedent(source), **{"timeout": 200} | FAST | more)

    return duty


def per_call(job):
    rows = job.rows().items()
    return {path: row["device_per_call_ns"] for path, row in rows if row["kind"] != "gpu"}


def only_the_note_on_sampling(job):
    notes = job.report()["notes"]
    assert len(notes) == 1 and notes[0].startswith("gpu was sampled"), notes


def test_most_launches_are_not_slowed_and_steps_have_their_exact_time(job, duty):
    done = duty(
        """
        with region("main"):
            cycles(5)
        print(count("slowed") / count("calls_of_work"), count("waits"))
        """,
        PYROCTX_GPU_DUTY="5 %",
        PYROCTX_GPU_WINDOW_MS="20 ms",
    )
    slowed, waits = done.stdout.split()
    assert float(slowed) < 0.4 and waits == "0"
    times = {"main/step": STEP_NS, "main/step/forward": 1000, "main/step/backward": 2010}
    assert per_call(job) == {"main": None} | times
    row = job.rows()["main/step"]
    assert 5 <= row["covered_calls"] < row["calls"] / 2
    assert row["device_ns"] == pytest.approx(row["calls"] * STEP_NS, rel=1e-3)
    only_the_note_on_sampling(job)


def test_a_step_far_longer_than_a_window_is_covered_whole_beside_a_quick_thread(job, duty):
    duty("""
        def poll():
            while True:
                with region("poll"):
                    time.sleep(0.001)
        threading.Thread(target=poll, daemon=True).start()
        @region("long")
        def long():
            for _ in range(4):
                step(0.05)
        for _ in range(6):
            long()
    """)
    assert per_call(job)["long"] == 4 * STEP_NS


def test_a_short_job_has_figures_without_its_warm_up(job, duty):
    source = """
        with region("load"):
            gpu.copy(70)
        for first in (True, False, False):
            with region("train"):
                gpu.launch(b"k", 9000 if first else 100, 0)
    """
    duty(source, PYROCTX_GPU_DUTY="0.01", PYROCTX_GPU_WINDOW_MS=60_000)
    assert per_call(job) == {"load": 70, "train": 100}


def test_a_new_step_gets_a_window_at_once(job, duty):
    source = """
        cycles(1)
        def other():
            with region("validate"):
                gpu.launch(b"k", 50, 0), time.sleep(0.001)
        cycles(1, other)
    """
    duty(source, PYROCTX_GPU_DUTY="0,000001%", PYROCTX_GPU_WINDOW_MS=300)
    assert per_call(job)["validate"] == 50


def test_an_epoch_is_not_taken_for_a_step(job, duty):
    duty("""
        for _ in range(3):
            with region("epoch"):
                for _ in range(300):
                    step(0)
    """)
    assert per_call(job)["epoch"] is None and per_call(job)["epoch/step"] == STEP_NS


def test_a_program_with_no_regions_gets_windows_by_the_clock_and_stays_attached(job, duty):
    done = duty("""
        def has_windows():
            return any(re.search(r"in \\d\\d+ windows", note) for note in pyroctx.report().notes)
        import re
        until(has_windows, lambda: gpu.launch_many(b"k", 10, 100))
        print(count("detaches"))
    """)
    assert done.stdout == "0\n" and done.stderr.count("stays attached") == 1


def test_regions_that_never_repeat_stand_in_for_steps(job, duty):
    duty("""
        def work():
            with region(f"step {count('calls_of_work')}"):
                gpu.launch(b"k", 10, 0)
            time.sleep(0.002)
        cycles(5, work)
    """)
    assert set(per_call(job).values()) - {None} == {10}


def test_no_detach_while_another_thread_loads_code(duty):
    source = """
        step()
        loader = threading.Thread(target=gpu.load_code)
        loader.start()
        until(lambda: count("loading"), lambda: time.sleep(0.001))
        pyroctx.pause(), pyroctx.resume()
        variable("loaded").value = 1
        loader.join(), pyroctx.pause()
        print(count("detaches"))
    """
    assert duty(source, PYROCTX_GPU_DUTY="100%").stdout == "1\n"


def test_a_window_waits_for_work_that_outlasts_it(job, duty):
    """With one worker. Each new thread takes a buffer, and a long wait would use them all up."""
    duty("""
        from concurrent.futures import ThreadPoolExecutor
        worker = ThreadPoolExecutor(1, initializer=gpu.name_thread, initargs=[b"pt_autograd_0"])
        def on_thread(work, name):
            worker.submit(work).result()
        variable("delay_ns", ctypes.c_uint64).value = 30_000_000
        cycles(3)
    """)
    assert per_call(job)["step"] == STEP_NS
    only_the_note_on_sampling(job)


def test_tasks_that_share_a_region_give_it_no_wrong_figure(job, duty):
    duty("""
        import asyncio
        async def serve():
            while count("detaches") < 10:
                with region("request"):
                    for _ in range(3):
                        with region("token"):
                            gpu.launch(b"k", 100, 0)
                        await asyncio.sleep(0.0005)
        async def main():
            await asyncio.gather(serve(), serve(), serve())
        asyncio.run(main())
    """)
    assert per_call(job)["request/token"] == 100 and per_call(job)["request"] in (None, 300)


@pytest.mark.parametrize("filters", [{"PYROCTX_EVERY": 3}, {"PYROCTX_GPU_EXCLUDE": "forward"}])
def test_filters_leave_a_steps_figure_right(job, duty, filters):
    duty("cycles(10)", **filters)
    assert per_call(job)["step"] == STEP_NS


def test_a_thousand_cycles_with_threads_streams_graphs_and_captures(job, duty):
    source = """
        def work(stream):
            with region(f"job {stream}"):
                if stream == 1:
                    gpu.launch_graph(3, 10)
                gpu.launch(b"k", 100, stream), gpu.fill(4)
                time.sleep(0.0005)
                gpu.launch(b"k", 100, stream)
        def capture():
            gpu.capture_stream(9)
            for _ in range(3):
                gpu.launch(b"captured", 2, 9), time.sleep(0.0003)
            gpu.capture_stream(0), time.sleep(0.02)
        works = [lambda: work(2), lambda: work(2), capture]
        def done():
            return count("detaches") >= 1000
        work(1)
        threads = [threading.Thread(target=until, args=[done, each]) for each in works]
        [each.start() for each in threads]
        until(done, lambda: work(1))
        [each.join() for each in threads]
    """
    assert "Traceback" not in duty(source, PYROCTX_GPU_DUTY="99%").stderr
    assert per_call(job) == pytest.approx({"job 1": 234, "job 2": 204}, rel=0.02)
    assert "captured" not in job.rows()


def test_no_detach_during_a_capture_that_began_between_windows(job, duty):
    duty("""
        cycles(1)
        until(lambda: not count("attached"))
        gpu.capture_stream(9)
        def work():
            with region("step"):
                gpu.launch(b"captured", 2, 9), time.sleep(0.001)
        until(lambda: count("attached"), work)
        for _ in range(50):
            work()
        gpu.capture_stream(0), cycles(2)
    """)
    only_the_note_on_sampling(job)


@pytest.mark.parametrize(
    ("variables", "reason"),
    [
        ({"STANDIN_CUPTI": CUPTI_12_4}, "before 12.6"),
        ({"PYROCTX_GPU_ALLOCATIONS": 1}, "every allocation"),
    ],
)
def test_where_no_detach_can_be_safe_all_is_measured_and_that_is_said_once(
    job, duty, variables, reason
):
    source = """
        for _ in range(30):
            step(), gpu.launch_graph(1, 5)
        pyroctx.pause(), time.sleep(0.3), pyroctx.resume()
        print(count("detaches"))
    """
    done = duty(source, **variables)
    assert done.stdout == "0\n"
    assert done.stderr.count("stays attached") == done.stderr.count(reason) == 1
    assert job.calls()["node"] == 30 and job.report()["notes"] == []


@pytest.mark.parametrize(
    ("cause", "reason", "cupti"),
    [
        (
            "gpu.launch_graph(1, 5), other.submit(gpu.launch_graph, 1, 5).result()",
            "threads",
            130001,
        ),
        ("gpu.launch_graph(1, 5), other.submit(capture).result()", "threads", CUPTI_12_9),
        ("gpu.use_device(1), step(), gpu.use_device(0)", "several GPUs", 130001),
    ],
)
def test_it_stays_attached_once_a_detach_has_become_unsafe(job, duty, cause, reason, cupti):
    source = f"""
        from concurrent.futures import ThreadPoolExecutor
        other = ThreadPoolExecutor(1)
        def capture():
            gpu.capture_stream(9), gpu.capture_stream(0)
        cycles(2)
        def work():
            {cause}; step()
        def has_said_so():
            return any("stays attached" in note for note in pyroctx.report().notes)
        until(has_said_so, lambda: [work() for _ in range(20)])
        before = count("detaches")
        for _ in range(50):
            work()
        print(count("detaches") - before)
    """
    done = duty(source, STANDIN_CUPTI=cupti)
    assert done.stdout == "0\n"
    [note] = [each for each in job.report()["notes"] if "stays attached between" in each]
    assert reason in note
    assert done.stderr.count("pyroctx: gpu stays attached") == 1
    assert per_call(job)["step"] == STEP_NS


def test_a_profiler_that_takes_cupti_between_windows_keeps_it(job, duty):
    source = """
        own = ctypes.c_void_p()
        until(lambda: gpu.cuptiSubscribe(ctypes.byref(own), gpu.started, None) == 0)
        before, refused = count("detaches"), count("refusals")
        until(lambda: count("refusals") > refused + 3)
        print(count("detaches") - before)
        gpu.cuptiUnsubscribe(own), cycles(2)
    """
    done = duty(source)
    assert done.stdout == "0\n" and done.stderr.count("another profiler holds CUPTI") == 1
    assert per_call(job)["step"] == STEP_NS


def test_a_long_pause_detaches_and_no_work_around_it_is_missed(job, duty):
    source = """
        for _ in range(5):
            step()
            until(lambda: not count("attached"), lambda: (pyroctx.resume(), pyroctx.pause()))
            before = count("slowed")
            step(0.01)
            assert count("slowed") == before
            pyroctx.resume()
        step()
    """
    duty(source, PYROCTX_GPU_DUTY="100%")
    assert job.rows()["step"]["device_ns"] == 6 * STEP_NS and job.report()["notes"] == []


def test_with_no_duty_nothing_detaches(job, duty):
    source = """
        pyroctx.pause(), gpu.use_device(0), pyroctx.resume()
        with pyroctx.session("gpu"):
            step(), pyroctx.pause(), time.sleep(0.3), step(), pyroctx.resume()
        print(count("detaches"), count("slowed") == count("calls_of_work"))
    """
    done = duty(source, PYROCTX_GPU_DUTY=None, use=False)
    assert done.stdout == "0 True\n" and "attached" not in done.stderr


def test_short_pauses_detach_once_at_most(duty):
    source = """
        for _ in range(100):
            step(0), pyroctx.pause(), pyroctx.resume()
        print(count("detaches"))
    """
    assert int(duty(source, PYROCTX_GPU_DUTY="100%", PYROCTX_GPU_WINDOW_MS=60_000).stdout) <= 1


def test_a_pause_does_not_wait_long_for_the_device_and_loses_none_of_its_work(job, duty):
    source = """
        variable("delay_ns", ctypes.c_uint64).value = 4 * 10**9
        step(), pyroctx.pause()
        print(count("detaches"))
        variable("delay_ns", ctypes.c_uint64).value = 0
        step(), pyroctx.resume(), step()
    """
    done = duty(source, PYROCTX_GPU_DUTY="100%")
    assert job.rows()["step"]["device_ns"] == 2 * STEP_NS and done.stdout == "0\n"


@pytest.mark.parametrize("share", ["100%", "5%"])
def test_a_job_that_starts_paused_attaches_at_its_resume(job, duty, share):
    source = """
        pyroctx.pause(), gpu.use_device(0), step(0.01)
        print(count("slowed"))
        pyroctx.resume()
        until(lambda: count("attached"), lambda: time.sleep(0.01))
        step(), pyroctx.pause()
        until(lambda: not count("attached"), lambda: time.sleep(0.01))
    """
    done = duty(source, PYROCTX_GPU_DUTY=share, use=False)
    assert done.stdout == "0\n"
    assert share == "5%" or job.rows()["step"]["device_ns"] == STEP_NS


def test_no_detach_after_a_session_that_left_its_graphs_with_cupti(duty):
    source = """
        for share in ("100%", "50%"):
            os.environ["PYROCTX_GPU_DUTY"] = share
            with pyroctx.session("gpu"):
                for _ in range(20):
                    step(), gpu.launch_graph(1, 5)
            gpu.launch_graph(1, 5)
    """
    assert duty(source, tools=None).stderr.count("an earlier session") == 1


def test_a_session_between_two_windows_has_unknown_times_and_not_zeros(duty):
    source = """
        cycles(1)
        with pyroctx.session("gpu") as session:
            step()
        print({row["device_ns"] for row in session.report()})
    """
    assert duty(source, PYROCTX_GPU_DUTY="1e-9", PYROCTX_GPU_WINDOW_MS=300).stdout == "{None}\n"


def test_sessions_forks_and_exits_in_every_phase(job, duty):
    source = """
        import multiprocessing
        @region("child")
        def marks():
            pyroctx.pause(), pyroctx.resume()
        for steps in range(12):
            with pyroctx.session("gpu") as session:
                for _ in range(steps):
                    step()
                child = multiprocessing.get_context("fork").Process(target=marks)
                child.start(), child.join()
            assert child.exitcode == 0 and not count("attached")
            rows = [row for row in session.report() if row["path"] == ["step"]]
            print([row["device_per_call_ns"] for row in rows])
    """
    lines = duty(source, tools=None).stdout.splitlines()
    assert [*map(json.loads, lines[3:])] == [[STEP_NS]] * 9


@pytest.mark.parametrize("attached", [0, 1])
def test_a_program_with_no_python_exits_in_a_window_or_between_two(job, standins, cuda, attached):
    source = f"""
        #include <pyroctx.h>
        #include <unistd.h>
        void use_device(int), launch(const char *, int, int);
        extern volatile int attached, detaches;
        int main(void) {{
            pyroctx_initialize(), use_device(0);
            while (detaches < 3 || attached != {attached})
                pyroctx_push("solve"), launch("k", 10, 0), usleep(200), pyroctx_pop();
        }}
    """
    host = job.compile(job.write("host.c", source), "host", standins["cuda"], "-fPIC")
    job.command(host, tools="timer,gpu", **cuda, **FAST)
    assert per_call(job) == {"solve": 10}


@pytest.mark.parametrize("text", ["5", "0", "-5%", "101%", "nan", "five", "5%%", "%"])
def test_a_bad_duty_stops_the_job(run, text):
    said = run("", status=1, PYROCTX_GPU_DUTY=text).stderr
    assert f"PYROCTX_GPU_DUTY: bad value {text!r}" in said and "such as 5% or 0.05" in said


@pytest.mark.parametrize(
    ("variables", "says"),
    [
        ({"PYROCTX_GPU_DUTY": " 100 % "}, False),
        ({"PYROCTX_GPU_DUTY": "5%", "PYROCTX_GPU_BACKEND": "events"}, True),
    ],
)
def test_a_full_duty_and_event_pairs_measure_all_the_time(job, run, variables, says):
    done = run("for _ in range(9):\n with region('a'): gpu.launch(b'k', 1000, 0)", **variables)
    assert job.rows()["a"]["device_ns"] == pytest.approx(9000, abs=9)
    assert done.stderr.count("measures all the time") == says and "sampled" not in done.stderr
