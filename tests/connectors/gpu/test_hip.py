"""Event pairs leave HIP as they found it: the thread's last error, and the caches."""

import functools

import pytest


@pytest.fixture(params=[5, 6, 7], ids="HIP {}".format)
def version(request):
    return request.param


@pytest.fixture
def run_hip(run, standins, version):
    return functools.partial(run, PYROCTX_GPU_DRIVER=standins["hip"], STANDIN_HIP=version)


def test_no_error_of_ours_is_left_behind(run_hip, device_times):
    done = run_hip("""
        with region("first"):
            print(gpu.hipGetLastError())
            gpu.launch(b"k", 1000, 0)
        gpu.capture(1)
        with region("captured"):
            print(gpu.hipGetLastError())
        print(gpu.hipGetLastError())
        with region("ends in a capture"):
            gpu.capture(0)
        with region("begins a capture"):
            gpu.capture(1)
        print(gpu.hipGetLastError())
        gpu.capture(0)
    """)
    assert done.stdout.split() == ["0"] * 4
    assert device_times()["first"] == 1000


def test_the_programs_error_stays_and_its_regions_are_timed(run_hip, device_times):
    done = run_hip("""
        with region("fails"):
            gpu.launch(b"k", 1000, 0)
            gpu.hip_return(2)
        with region("unread"):
            gpu.launch(b"k", 2000, 0)
        gpu.capture(1)
        with region("captured"):
            pass
        gpu.capture(0)
        with pyroctx.session("gpu"), region("session"):
            pass
        print(gpu.hipGetLastError(), gpu.hipGetLastError(), variable("violations").value)
    """)
    assert done.stdout == "2 0 0\n"
    assert device_times() == {"fails": 1000, "unread": 2000, "captured": 0, "session": 0}
    assert "no event pair for 1 call" in done.stderr


def test_an_error_from_before_the_first_region(job, run_hip, version):
    done = run_hip("""
        gpu.use_device(1)
        gpu.hip_return(2)
        with region("a"):
            gpu.launch(b"k", 1000, 0)
        print(gpu.hipGetLastError())
    """)
    assert done.stdout == "2\n"
    if version < 7:  # even asking for the thread's device would erase the error
        assert "no event pair for 1 call" in done.stderr
    else:
        assert job.rows()["a"]["device_ns"] == 1000
        assert "gpu.1" in job.report()["metadata"]


def test_events_flush_no_cache_where_hip_has_a_flag_for_that(run_hip, version):
    done = run_hip("""
        from pyroctx.connectors.gpu.driver import drivers, latency
        with region("a"):
            pass
        print(variable("system_fences").value)
        latency.measure(drivers.given(os.environ["PYROCTX_GPU_DRIVER"]), 0, warm=1)
        print(variable("system_fences").value)
    """)
    assert done.stdout.split() == (["0", "0"] if version > 5 else ["2", "8"])
