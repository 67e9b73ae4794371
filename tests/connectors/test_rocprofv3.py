"""pause() and resume() under rocprofv3, on a stand-in that behaves as its source does."""

import collections
import subprocess
import textwrap
from pathlib import Path

import pytest

PRELUDE = """
import ctypes, os, threading
import pyroctx
from pyroctx import pause, resume, region, range_start, range_stop, session

sdk = ctypes.CDLL(os.environ["PYROCTX_ROCTX_LIBRARY"])
launch = sdk.launch
"""
releases = pytest.mark.parametrize("rocm", ["6.2", "7.0"])
selecting = pytest.mark.parametrize("rocm", ["6.2", "7.0", "counted"])


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    built = tmp_path_factory.mktemp("rocprofv3") / "librocprofiler-sdk-roctx.so"
    source = Path(__file__).with_name("rocprofv3.c")
    subprocess.run(["cc", "-O1", "-shared", "-fPIC", source, "-o", built], check=True)
    return built


@pytest.fixture
def profile(job, library, rocm):
    """Runs source, and returns the names of the ranges and kernels in the order of their ends."""

    def profile(source, tools="roctx", **variables):
        variables |= {"PYROCTX_ROCTX_LIBRARY": library, "STANDIN_ROCM": rocm}
        return job.run(PRELUDE + textwrap.dedent(source), tools=tools, **variables).stdout.split()

    return profile


@selecting
@pytest.mark.parametrize("first", ["pass", "pause()"])
def test_selected_regions_are_those_between_resume_and_pause(profile, first):
    source = f"""
        {first}
        for _ in range(2):
            launch(b"hidden")
            resume(), resume()
            with region("step"):
                launch(b"kernel")
            pause(), pause()
        launch(b"hidden")
    """
    assert profile(source, ROCPROF_SELECTED_REGIONS=1) == ["kernel", "step"] * 2


@selecting
def test_what_began_before_the_first_resume_is_not_ended_after_it(job, profile):
    source = """
        with region("early"):
            early = range_start("early_range")
            resume()
            with region("step"):
                range_stop(early)
        with region("late"):
            pass
    """
    assert profile(source, "roctx,timer", ROCPROF_SELECTED_REGIONS=1) == ["step", "late"]
    assert job.calls()["early"] == 1


@selecting
def test_a_program_may_select_its_regions_through_roctx_itself(profile):
    source = """
        sdk.roctxProfilerResume(0)
        with region("step"):
            launch(b"kernel")
        sdk.roctxProfilerPause(0)
    """
    assert profile(source, ROCPROF_SELECTED_REGIONS=1) == ["kernel", "step"]


@releases
def test_other_tools_hear_only_the_calls_that_change_something(job, profile):
    listener = r"""
        #include <pyroctx.h>
        #include <unistd.h>
        static void mark(pyroctx_tool *tool, const pyroctx_event *event) {
            (void)!write(1, "resumed\n", 8);
        }
        const char *pyroctx_tool_open(pyroctx_tool *tool) {
            *tool = (pyroctx_tool){PYROCTX_ABI, PYROCTX_BIT(PYROCTX_RESUME), .mark = mark};
            return NULL;
        }
    """
    tool = job.compile(job.write("listener.c", listener), "listener.so", "-shared", "-fPIC")
    source = "resume(), launch(b'kernel'), pause(), resume(), resume()"
    assert profile(source, f"roctx,{tool}", ROCPROF_SELECTED_REGIONS=1) == ["kernel", "resumed"]


@releases
def test_what_ends_during_a_pause_keeps_its_name(profile):
    source = """
        with region("outer"):
            begun = range_start("range")
            with region("inner"):
                pause()
            launch(b"hidden")
            range_stop(begun)
            launch(b"hidden")
            resume()
            launch(b"kernel")
        pyroctx.range_push("open_at_exit")
        pause()
    """
    names = profile(source, ROCPROF_SELECTED_REGIONS=0)
    assert names == ["inner", "range", "kernel", "outer", "open_at_exit"]


@releases
def test_two_connectors_pause_once(profile):
    source = """
        with session("roctx"):
            pause(), launch(b"hidden"), resume(), launch(b"kernel")
    """
    assert profile(source) == ["kernel"]


@releases
def test_a_resume_that_the_connector_missed_takes_effect_at_the_next_region(profile):
    source = """
        with session("roctx"):
            pause()
        resume()
        with session("roctx"):
            with region("next_session"):
                pass
            pause()
            read, write = os.pipe()
            if not os.fork():
                os.read(read, 1)
                with region("worker"):
                    pass
                os._exit(0)
            resume(), os.write(write, b"x"), os.wait()
    """
    assert profile(source, tools="") == ["next_session", "worker"]


@releases
def test_a_collection_period_is_left_to_the_profiler(profile):
    source = "pause(), resume(), launch(b'before_the_period')"
    assert profile(source, ROCPROF_COLLECTION_PERIOD="5000000000:1000000000:1") == []


@releases
def test_threads_that_pause_and_mark_at_once_keep_it_in_balance(job, profile):
    source = """
        # ctypes lets go of the GIL, so these calls do overlap.
        bus = ctypes.CDLL(pyroctx.hooks._bus.__file__)
        def work(name):
            for _ in range(150):
                bus.pyroctx_resume(), bus.pyroctx_push(name), bus.pyroctx_push(name + b"_inner")
                bus.pyroctx_pause(), bus.pyroctx_pop(), bus.pyroctx_pop()
        threads = [threading.Thread(target=work, args=[name]) for name in (b"a", b"b", b"c")]
        [each.start() for each in threads], [each.join() for each in threads]
        for name in ("unended", "stray_ends"):
            assert ctypes.c_int.in_dll(sdk, name).value == 0, name
        resume()
        with region("last"):
            pass
    """
    heard = collections.Counter(profile(source, "roctx,timer"))
    timed = collections.Counter()
    for path, calls in job.calls().items():
        timed[path.split("/")[-1]] += calls
    # A region that begins just as another thread pauses may reach only the timer.
    assert heard["last"] == 1 and heard <= timed
