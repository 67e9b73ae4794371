"""The source `gpu` on event pairs, on stand-ins for CUDA and for HIP."""

import functools

import pytest


@pytest.fixture(params=["cuda", "hip"])
def run_pairs(run, standins, request):
    backend = "events" if request.param == "cuda" else "auto"
    return functools.partial(
        run, PYROCTX_GPU_DRIVER=standins[request.param], PYROCTX_GPU_BACKEND=backend
    )


def test_event_pairs_time_nested_regions_without_waiting(job, run_pairs, device_times):
    done = run_pairs("""
        variable("delay_ns", ctypes.c_uint64).value = 3 * 10**8
        for _ in range(3):
            with region("step"):
                gpu.launch(b"k", 1000, 0)
                with region("inner"):
                    gpu.launch(b"k", 20_000, 0)
        print(variable("waits").value)
    """)
    assert device_times() == {"step": 63_000, "step/inner": 60_000}
    assert done.stdout == "0\n"
    assert "from event pairs" in done.stderr
    assert job.report()["metadata"]["gpu.0"] == "Stand-in 0"


def test_event_pairs_start_no_driver_and_survive_forks(run_pairs, device_times, forks):
    done = run_pairs(forks, use=False)
    times = device_times()
    assert (times["idle"], times["child"], times["parent"]) == (0, 1000, 2000)
    assert "no event pair for 1 call" in done.stderr


def test_event_pairs_make_no_context_in_a_started_driver(run_pairs, device_times):
    done = run_pairs(
        """
        (getattr(gpu, "hipInit", None) or gpu.cuInit)(0)
        with region("a"):
            gpu.launch(b"k", 2, 0)
    """,
        use=False,
    )
    assert device_times() == {"a": 0}
    assert "event pair" not in done.stderr


def test_event_pairs_leave_a_capture_alone(run_pairs):
    done = run_pairs("""
        with region("before"):
            pass
        gpu.capture(1)
        with region("captured"):
            time.sleep(0.1)
        gpu.capture(0)
        print(variable("violations").value)
    """)
    assert done.stdout == "0\n"
    assert "no event pair for 1 call" in done.stderr


def test_event_pairs_are_bounded(run_pairs, device_times):
    done = run_pairs("""
        variable("delay_ns", ctypes.c_uint64).value = 2 * 10**9
        for _ in range(20_000):
            with region("a"):
                gpu.launch(b"k", 1000, 0)
    """)
    assert device_times() == {"a": 16_384 * 1000}
    assert "no event pair for 3,616 calls" in done.stderr


def test_a_session_inside_process_wide_tools_gets_its_own_calls_once(run_pairs, device_times):
    done = run_pairs(
        """
        with region("no context yet"):
            gpu.use_device(0)
        with region("around"):
            gpu.launch(b"k", 1000, 0)
            pyroctx.range_push("begun before")
            with pyroctx.session("gpu") as session:
                gpu.launch(b"k", 2000, 0)
                pyroctx.range_pop()
                with region("inside"):
                    gpu.launch(b"k", 4000, 0)
                late = pyroctx.range_start("left open")
                gpu.launch(b"k", 8000, 0)
            gpu.launch(b"k", 16_000, 0)
            pyroctx.range_stop(late)
        rows = [row for row in session.report() if row["calls"]]
        print(sorted((row["path"][-1], row["device_ns"]) for row in rows))
        print([note for note in session.report().notes if "no event pair" in note])
    """,
        use=False,
    )
    assert done.stdout == "[('inside', 4000), ('left open', 8000)]\n[]\n"
    assert device_times() == {
        "no context yet": 0,
        "around": 31_000,
        "around/begun before": 2000,
        "around/inside": 4000,
        "left open": 24_000,
    }
    assert "no event pair for 1 call" in done.stderr


def test_a_region_that_is_open_at_the_end_keeps_its_time(run_pairs, device_times):
    done = run_pairs("pyroctx.range_push('a'), gpu.launch(b'k', 3000, 0)")
    assert device_times() == {"a": 3000}
    assert "no event pair" not in done.stderr


def test_only_the_sampled_calls_get_a_pair(job, run_pairs):
    source = "for _ in range(6):\n with region('a'): gpu.launch(b'k', 1000, 0)"
    run_pairs(source, PYROCTX_GPU_EVERY=3)
    assert (job.calls()["a"], job.rows()["a"]["device_ns"]) == (6, 2000)
