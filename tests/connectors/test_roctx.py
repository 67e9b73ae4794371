import shutil
from pathlib import Path

import pytest

# Prints each call that reaches the real library, through its own interface for tracers.
WATCH = """
    import ctypes, os, threading

    class Data(ctypes.Structure):
        _fields_ = [("message", ctypes.c_char_p), ("id", ctypes.c_uint64)]

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint32, ctypes.c_uint32, ctypes.POINTER(Data))
    def watch(domain, operation, data):
        call = ["mark", "push", "pop", "start", "stop"][operation]
        detail = data[0].id if call == "stop" else "" if call == "pop" else data[0].message.decode()
        print(call, detail, sep=":", end=" ")
        return 0

    ctypes.CDLL(os.environ["REAL"]).roctxRegisterTracerCallback(watch)
    import pyroctx
    from pyroctx import range_push as push, range_pop as pop, range_start, range_stop, region
"""

# The SDK's library is in no registry, so this stands in where only the choice matters.
STAND_IN = r"""
    #include <stdio.h>
    #define SAY(call) (printf(NAME ":" call " "), fflush(stdout))
    int roctxRangePushA(const char *text) { return SAY("push"); }
    int roctxRangePop(void) { return 0; }
    long roctxRangeStartA(const char *text) { return 1; }
    void roctxRangeStop(long id) {}
    void roctxMarkA(const char *text) {}
    int roctxProfilerPause(long thread) { return thread ? 1 : SAY("pause"); }
    int roctxProfilerResume(long thread) { return thread ? 1 : SAY("resume"); }
"""
SDK = "librocprofiler-sdk-roctx.so.1"


@pytest.fixture
def watched(job, libroctx):
    """No option names the library: the connector must take the copy that is loaded."""
    return lambda source, tools="roctx": job.run(WATCH + source, tools=tools, REAL=libroctx).stdout


@pytest.fixture
def stand_in(job):
    def build(path, name):
        (job.folder / path).parent.mkdir(parents=True, exist_ok=True)
        flags = [f'-DNAME="{name}"', f"-Wl,-soname,{Path(path).name}"]
        return job.compile(job.write("stand_in.c", STAND_IN), path, "-shared", "-fPIC", *flags)

    return build


def test_the_sequence_arrives_exactly_and_returns_the_same_with_the_tool_off(watched):
    source = """
    values = [push("A"), pop(), push("B"), push("C"), x := range_start("X"), pop(), pop()]
    thread = threading.Thread(target=range_stop, args=[x])
    thread.start()
    thread.join()
    values += [push("D"), push("E"), pop(), pop()]
    print(values)
    """
    values = "[0, 0, 0, 1, 1, 1, 0, 0, 1, 1, 0]\n"
    calls = "push:A pop: push:B push:C start:X pop: pop: stop:1 push:D push:E pop: pop: "
    assert watched(source) == calls + values
    assert watched(source, tools="") == values


def test_kernels_and_marks_arrive_and_imbalance_does_not(watched):
    source = """
    pop()
    range_stop(7)
    with pyroctx.kernel("k"):
        pyroctx.mark("m")
    push("open at exit")
    """
    assert watched(source) == "push:k mark:m pop: push:open at exit pop: "


def test_what_can_interleave_becomes_start_and_stop(watched):
    source = """
    import asyncio

    async def task(name):
        with region(name):
            await asyncio.sleep(0)

    async def main():
        await asyncio.gather(task("a"), task("b"))

    def generator():
        with region("g"):
            yield

    asyncio.run(main())
    running = generator()
    with region("outer"):
        next(running)
    list(running)
    """
    # The generator's region is cut where it goes on outside `outer`.
    tasks, generator = "start:a start:b stop:1 stop:2 ", "start:g pop: stop:3 start:g stop:4 "
    assert watched(source) == f"{tasks}push:outer {generator}"


def test_no_pop_comes_from_a_thread_that_did_not_push(watched):
    source = """
    pushed = threading.Event()
    def stay():
        push("daemon")
        pushed.set()
        threading.Event().wait()
    threading.Thread(target=stay, daemon=True).start()
    pushed.wait()
    """
    assert watched(source) == "push:daemon "


def test_tools_beside_it_and_after_it_get_true_times(watched):
    source = """
    import time
    class Check:
        @pyroctx.hookimpl
        def end_region(self, time_ns, elapsed_ns):
            print(elapsed_ns > 9e6, abs(time.monotonic_ns() - time_ns) < 1e10, end=" ")
    with pyroctx.session("roctx"), region("a"):
        with pyroctx.session(Check), region("b"):
            time.sleep(0.01)
    with pyroctx.session(Check), region("c"):
        time.sleep(0.01)
    """
    assert watched(source, tools="") == "push:a push:b True True pop: pop: True True "


def test_labels_past_the_table_keep_their_text(watched):
    source = """
    with pyroctx.session("timer"):
        for number in range(100_000):
            pyroctx.mark(str(number))
    with pyroctx.session("roctx"), region("one too many"):
        pass
    """
    assert watched(source, tools="") == "push:one too many pop: "


PUSH = "import pyroctx; pyroctx.range_push('a'); pyroctx.range_pop()"


def test_the_search_order(job, stand_in):
    def chosen(**variables):
        return job.run(PUSH, tools="roctx", PYTHONPATH=job.folder / "site", **variables).stdout

    stand_in("site/torch/lib/libroctx64.so", "torch")
    assert chosen(PYROCTX_ROCTX_LEGACY=1) == "torch:push "
    stand_in("rocm/lib/libroctx64.so.4", "legacy")
    stand_in(f"rocm/lib/{SDK}", "sdk")
    assert chosen(ROCM_PATH="rocm") == "sdk:push "
    assert chosen(ROCM_PATH="rocm", PYROCTX_ROCTX_LEGACY=1) == "legacy:push "
    stand_in(f"site/_rocm_sdk_core/lib/{SDK}", "wheel")
    assert chosen(ROCM_PATH="rocm") == "wheel:push "
    preloaded = stand_in(f"preloaded/{SDK}", "preloaded")
    assert chosen(LD_PRELOAD=preloaded) == "preloaded:push "
    given = stand_in("given.so", "given")
    assert chosen(LD_PRELOAD=preloaded, PYROCTX_ROCTX_LIBRARY=given) == "given:push "


def test_pause_and_resume_pass_on_where_the_library_has_them(job, stand_in, libroctx):
    source = "import pyroctx; pyroctx.pause(); pyroctx.pause(); pyroctx.resume()"
    done = job.run(source, tools="roctx", PYROCTX_ROCTX_LIBRARY=stand_in(SDK, "sdk"))
    assert done.stdout == "sdk:pause sdk:resume "
    assert job.run(source, tools="roctx", PYROCTX_ROCTX_LIBRARY=libroctx).stderr == ""


@pytest.mark.parametrize(
    ("library", "cause"), [("/no/such.so", "cannot load"), ("libm.so.6", "lacks roctxRangePushA")]
)
def test_a_library_that_the_user_names_fails_loudly(job, library, cause):
    done = job.run(PUSH, tools="roctx", PYROCTX_ROCTX_LIBRARY=library, status=1)
    assert "PYROCTX_ROCTX_LIBRARY" in done.stderr and cause in done.stderr


def test_with_no_library_the_job_goes_on_after_one_warning(job, libroctx):
    if "unpacked" not in libroctx or shutil.which("rocprofv3"):
        pytest.skip("this machine has a rocTX of its own")
    done = job.run(PUSH, tools="roctx,timer")
    [warning] = [line for line in done.stderr.splitlines() if "rocTX" in line]
    assert "ROCM_PATH" in warning and "/opt/rocm/lib" in warning
    assert job.calls() == {"a": 1}
