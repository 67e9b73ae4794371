"""The source `gpu` on a stand-in for CUPTI, and what the gpu tool makes of its events."""

import json
import shutil
import signal
from pathlib import Path

import pytest


def test_work_is_tied_to_the_region_that_launched_it(job, run, device_times):
    done = run("""
        gpu.launch(b"loose", 7, 0)
        with region("step"):
            with region("forward"):
                gpu.launch(b"_ZN2at6native4gemmIfEEvPT_", 1000, 0)
                gpu.launch(b"_ZN2at6native4gemmIfEEvPT_", 3001, 5)
                gpu.launch(None, 2, 0)
            gpu.copy(200), gpu.fill(30), gpu.copy_to_peer(4), gpu.launch_graph(3, 10_000)
        print(variable("waits").value)
    """)
    gemm = "step/forward/void at::native::gemm<float>(float*)"
    assert device_times() == {
        "loose": 7,
        "step": 34_235,
        "step/forward": 4001,
        gemm: 4001,
        "step/Memcpy HtoD": 200,
        "step/Memset": 30,
        "step/Memcpy PtoP": 4,
        "step/node": 30_000,
    }
    row = job.rows()[gemm]
    keys = ("kind", "calls", "total_ns", "self_ns", "min_ns", "max_ns", "stddev_ns")
    assert [row[key] for key in keys] == ["gpu", 2, 4001, 4001, 1000, 3001, 1000]
    assert job.calls()["step"] == 1
    assert job.report()["notes"] == []
    assert job.report()["metadata"]["gpu.0"] == "Stand-in 0"
    assert "gpu.1" not in job.report()["metadata"]
    assert done.stdout == "0\n"
    assert "gemm<float>" in done.stderr and "at::native" not in done.stderr


@pytest.mark.parametrize("tools", ["gpu", "timer,gpu"])
@pytest.mark.parametrize("own", ["pass", "pyroctx.count('bytes', 7)"])
def test_device_copies_count_their_bytes(job, run, tools, own):
    run(f"with region('a'):\n gpu.copy(200), gpu.copy(50), gpu.launch(b'k', 9, 0); {own}", tools)
    rows = job.rows()
    copy = rows["a/Memcpy HtoD"]
    assert (copy["count.bytes"], copy["rate.bytes"]) == (8 * 250, 8e9)
    assert rows["a/k"]["count.bytes"] is rows["a/k"]["rate.bytes"] is None
    assert rows["a"]["count.bytes"] == (7 if "count" in own and "timer" in tools else None)
    assert "8.00 GB/s" in job.cli("report").stdout


def test_kernels_have_percentiles_and_a_rate_that_ignores_the_device_says_so(job, run):
    done = run("""
        with region("launch"):
            pyroctx.count("flops", 1e12)
            for seconds in (100, 200, 300, 400, 5000):
                gpu.launch(b"k", seconds * 10**5, 0)
    """)
    rows = job.rows()
    found = [rows["launch/k"][f"p{percent}_ns"] for percent in (50, 90, 99)]
    assert found == pytest.approx([300e5, 3160e5, 4816e5], rel=0.03)
    times = rows["launch"]["device_ns"] / rows["launch"]["total_ns"]
    assert f"its rates are {times:,.1f} times lower" in done.stderr


def test_without_the_timer_regions_keep_their_calls(job, run):
    run("for _ in range(3):\n with region('a'): gpu.launch_many(b'k', 10, 2)", tools="gpu")
    assert job.calls() == {"a": 3, "a/k": 6}


def test_a_plugin_hears_device_work(run):
    done = run(
        """
        class Listener:
            @pyroctx.hookimpl
            def device_work(self, name, device, stream, nbytes, time_ns, thread_id, elapsed_ns):
                print(name, device, stream, nbytes, elapsed_ns,
                      thread_id == os.getpid(), began <= time_ns <= time.monotonic_ns())
        began = time.monotonic_ns()
        with pyroctx.session("gpu", Listener()):
            gpu.launch(b"k", 10, 7)
            gpu.use_device(1)
            gpu.copy(5)
    """,
        tools=None,
    )
    assert done.stdout.splitlines() == ["k 0 7 0 10 True True", "Memcpy HtoD 1 0 40 5 True True"]


def test_a_librarys_worker_takes_the_region_of_the_thread_that_waits(run, device_times):
    run("""
        def backward():
            gpu.launch(b"grad", 10, 3), gpu.fill(2)
        with region("backward"):
            gpu.launch(b"ones", 1, 3)
            on_thread(backward, b"pt_autograd_0")
            on_thread(lambda: gpu.launch(b"prefetch", 100, 3), b"loader")
        with region("dispatch"):
            gpu.copy_on_pool(4)
        on_thread(backward, b"pt_autograd_0")
    """)
    assert device_times() == {
        "backward": 13,
        "backward/ones": 1,
        "backward/grad": 10,
        "backward/Memset": 2,
        "dispatch": 4,
        "dispatch/Memcpy HtoD": 4,
        "prefetch": 100,
        "grad": 10,
        "Memset": 2,
    }


def test_a_worker_tells_waiting_threads_apart(job, run):
    run("""
        from concurrent.futures import ThreadPoolExecutor
        worker = ThreadPoolExecutor(1, initializer=gpu.name_thread, initargs=[b"pt_autograd_0"])
        def backward(name, stream):
            worker.submit(gpu.launch, name, 10, stream).result()
        @region("other")
        def other():
            gpu.launch(b"ones", 1, 2)
            backward(b"of other", 2)
            gpu.launch(b"log", 1, 1)
            backward(b"of main", 1)
        with region("main"):
            gpu.launch(b"ones", 1, 1)
            backward(b"of main", 1)
            on_thread(other)
    """)
    calls = job.calls()
    assert (calls["main/of main"], calls["other/of other"]) == (2, 1)


def test_many_threads_launch_while_ids_wrap_around(job, run):
    run("""
        variable("next_id", ctypes.c_uint32).value = 2**32 - 300_000
        def work(name):
            with region(name):
                gpu.launch_many(b"k", 2, 60_000)
        threads = [threading.Thread(target=work, args=[name]) for name in "abcd"]
        [each.start() for each in threads], [each.join() for each in threads]
    """)
    assert job.calls() == {
        path: n for name in "abcd" for path, n in ((name, 1), (f"{name}/k", 60_000))
    }
    assert job.report()["notes"] == []


def test_a_long_kernel_keeps_its_region_and_is_waited_for(run, device_times):
    run("""
        delay = variable("delay_ns", ctypes.c_uint64)
        @region("long")
        def long():
            delay.value = 2 * 10**9
            gpu.launch(b"k", 50, 1)
            delay.value = 0
        on_thread(long)
        with region("short"):
            for _ in range(20):
                gpu.launch_many(b"k", 2, 10_000)
                variable("next_id", ctypes.c_uint32).value += 10**7
                time.sleep(0.03)
    """)
    assert device_times() == {"long": 50, "long/k": 50, "short": 400_000, "short/k": 400_000}


@pytest.mark.parametrize("fault", ["to_drop", "to_swallow", "to_leave_untimed"])
def test_lost_records_are_counted(job, run, fault):
    done = run(f"""
        variable({fault!r}).value = 3
        gpu.launch_many(b"k", 2, 10)
    """)
    assert job.calls() == {"k": 7}
    assert done.stderr.count("gpu lost 3 records of device work") == 1


def test_work_with_no_launch_is_counted_and_kept(run, device_times):
    done = run("with region('a'): gpu.launch_unseen(b'k', 5)")
    assert device_times() == {"a": 0, "k": 5}
    assert "saw no launch for 1 record" in done.stderr


def test_a_capture_and_a_pause_record_nothing_and_lose_nothing(job, run):
    run("""
        gpu.capture(1), gpu.launch(b"captured", 2, 1), gpu.capture(0)
        gpu.launch(b"before", 2, 0)
        pyroctx.pause(), gpu.launch(b"paused", 2, 0), time.sleep(0.3), pyroctx.resume()
        gpu.launch(b"after", 2, 0)
    """)
    assert job.calls() == {"before": 1, "after": 1}
    assert job.report()["notes"] == []


def test_a_filter_hides_kernels_and_keeps_their_time(job, run, device_times):
    run("with region('solve'): gpu.launch_many(b'k', 10, 5)", PYROCTX_INCLUDE="solve")
    assert job.calls() == {"solve": 1}
    assert device_times() == {"solve": 50}


def test_sampling_is_said_to_leave_device_times_whole(run, device_times):
    done = run("for _ in range(4):\n with region('a'): gpu.launch(b'k', 10, 0)", PYROCTX_EVERY=2)
    assert device_times()["a"] == 40
    assert "device times and kernels are not sampled" in done.stderr


def test_sessions_follow_and_nest_and_leave_cupti_free(run):
    done = run(
        """
        def kernels(session):
            return sorted(row["path"][-1] for row in session.report())
        with pyroctx.session("gpu") as first:
            gpu.launch(b"a", 2, 0)
        gpu.launch(b"unheard", 2, 0)
        with pyroctx.session("gpu") as outer:
            gpu.launch(b"b", 2, 0)
            with pyroctx.session("gpu") as inner:
                gpu.launch(b"c", 2, 0)
            gpu.launch(b"d", 2, 0)
        print(*map(kernels, (first, outer, inner)))
        print(gpu.cuptiSubscribe(ctypes.byref(ctypes.c_void_p()), gpu.started, None))
    """,
        tools=None,
    )
    assert done.stdout == "['a'] ['b', 'c', 'd'] ['c']\n0\n"


def test_a_killed_job_keeps_its_device_times(run, device_times):
    run(
        """
        with region("a"):
            gpu.launch(b"k", 10, 0)
        while not any(row["device_ns"] for row in pyroctx.report()):
            time.sleep(0.05)
        os.kill(os.getpid(), 9)
    """,
        status=-signal.SIGKILL,
        timeout=60,
    )
    assert device_times()["a"] == 10


def test_cupti_starts_no_driver_and_survives_forks(run, device_times, forks):
    run(forks, use=False)
    times = device_times()
    assert (times["idle"], times["child"], times["parent"]) == (0, 1000, 2000)


def test_allocations_are_sent_on_request(run):
    source = """
        class Listener:
            @pyroctx.hookimpl
            def allocate(self, name, space, address, nbytes):
                print("+", name, space, address, nbytes)
            @pyroctx.hookimpl
            def deallocate(self, address):
                print("-", address)
        with pyroctx.session("gpu", Listener()):
            gpu.allocate(4096, 100), gpu.use_device(1), gpu.release(4096), gpu.release(7)
            gpu.map(1000, 10), gpu.map(1010, 10), gpu.map(1020, 10), gpu.unmap(1000, 20)
    """
    assert run(source, tools=None).stdout == ""
    assert run(source, tools=None, PYROCTX_GPU_ALLOCATIONS=1).stdout.splitlines() == [
        *("+ cuMemAlloc GPU 0 4096 100", "- 4096"),
        *(f"+ cuMemMap GPU 1 {address} 10" for address in (1000, 1010, 1020)),
        *("- 1010", "- 1000"),
    ]


@pytest.mark.parametrize("variable", ["STANDIN_PROFILER", "CUDA_INJECTION64_PATH"])
def test_another_profiler_gets_one_warning(job, run, variable):
    done = run("with region('a'): gpu.launch(b'k', 2, 0)", **{variable: "/opt/nsight.so"})
    assert done.stderr.count("another profiler holds CUPTI") == 1
    assert job.calls() == {"a": 1}


def test_a_session_goes_on_beside_another_profiler(run):
    source = """
        with pyroctx.session("timer", "gpu") as session, region("a"):
            gpu.launch(b"k", 2, 0)
        print([(row["calls"], "device_ns" in row) for row in session.report()])
    """
    done = run(source, tools=None, STANDIN_PROFILER=1)
    assert done.stderr.count("another profiler holds CUPTI") == 1
    assert done.stdout == "[(1, False)]\n"


def test_a_run_with_no_device_work_says_so(run):
    assert "gpu saw no device work" in run("with region('a'): pass", use=False).stderr


def test_the_driver_is_found_if_it_started_without_calling_us(run, device_times):
    source = """
        os.unsetenv("CUDA_INJECTION64_PATH"), gpu.use_device(0)
        with region("a"):
            gpu.launch(b"k", 2, 0)
    """
    run(source, use=False)
    assert device_times()["a"] == 2


@pytest.mark.parametrize("tools", ["gpu", "off"])
def test_a_program_that_inherits_the_drivers_variable_runs(job, run, tools, prelude):
    job.write("child.py", prelude + "gpu.use_device(0), gpu.launch(b'k', 2, 0)")
    source = f"""
        import sys
        assert os.system(f"PYROCTX_TOOLS_LIBS={tools} {{sys.executable}} child.py") == 0
        gpu.use_device(0), gpu.launch(b"k", 2, 0)
        os.system("env | grep CUDA_INJECTION")
    """
    assert run(source, use=False).stdout == ""
    assert job.calls() == {"k": 1 + (tools == "gpu")}


@pytest.mark.parametrize("ending", ["pyroctx_finalize();", ""])
def test_a_program_with_no_python(job, standins, cuda, ending, device_times):
    source = f"""
        #include <pyroctx.h>
        void use_device(int), launch_many(const char *, int, int);
        int main(void) {{
            pyroctx_initialize(), use_device(1);
            pyroctx_push("solve"), launch_many("k", 10, 3), pyroctx_pop();
            {ending}
        }}
    """
    host = job.compile(job.write("host.c", source), "host", standins["cuda"])
    assert "solve" in job.command(host, tools="timer,gpu", **cuda).stderr
    assert device_times() == {"solve": 30, "solve/k": 30}
    job.command(host, tools="gpu", PYROCTX_GPU_BACKEND="events", **cuda)
    assert device_times() == {"solve": 30}


def test_the_trace_has_a_track_for_each_stream(job, run):
    run("gpu.launch(b'a', 2000, 7), gpu.launch(b'b', 2000, 8)", tools="gpu,trace")
    job.cli("export", job.output, "--format", "chrome", "-o", "trace.json")
    events = json.loads((job.folder / "trace.json").read_text())["traceEvents"]
    tracks = {each["tid"]: each["args"]["name"] for each in events if each["name"] == "thread_name"}
    kernels = {each["name"]: tracks[each["tid"]] for each in events if each.get("cat") == "gpu"}
    assert kernels == {"a": "GPU 0 stream 7", "b": "GPU 0 stream 8"}


@pytest.mark.parametrize(("version", "taken"), [(13000, "cu13"), (12080, "cuda_cupti")])
def test_the_cupti_of_the_programs_wheels_is_taken_if_the_driver_suits_it(
    job, standins, version, taken, run
):
    for folder, release in (("cu13", 13), ("cuda_cupti", 12)):
        shutil.copy(standins["cuda"], job.write(f"nvidia/{folder}/lib/libcupti.so.{release}", ""))
    source = "print(open('/proc/self/maps').read())"
    maps = run(source, PYROCTX_GPU_CUPTI=None, STANDIN_VERSION=version).stdout
    loaded = {line.split()[-1] for line in maps.splitlines() if "libcupti" in line}
    assert [Path(each).relative_to(job.folder).parts[1] for each in loaded] == [taken]


def test_an_old_driver_is_named(run):
    done = run("", PYROCTX_GPU_CUPTI=None, STANDIN_VERSION=11080)
    assert "the driver is for CUDA 11" in done.stderr


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"PYROCTX_GPU_DRIVER": "libm.so.6"}, "PYROCTX_GPU_DRIVER: 'libm.so.6' lacks cuInit"),
        ({"PYROCTX_GPU_CUPTI": "/no/such.so"}, "PYROCTX_GPU_CUPTI: cannot load '/no/such.so'"),
        ({"PYROCTX_GPU_BACKEND": "Events", "PYROCTX_GPU_ALLOCATIONS": 1}, "needs CUPTI"),
    ],
)
def test_wrong_options_stop_the_job(run, variables, message):
    assert message in run("", status=1, **variables).stderr


LISTENER = """
    import pyroctx
    pyroctx_sources = ("gpu",)
    @pyroctx.hookimpl
    def device_work(name, elapsed_ns): print("heard", name, elapsed_ns)
"""


def test_a_plugin_that_asks_for_the_source_needs_no_gpu_tool(job, run):
    done = run("gpu.launch(b'_Z4axpyv', 10, 0), gpu.fill(4)", tools=job.write("own.py", LISTENER))
    assert done.stdout.splitlines() == ["heard axpy() 10", "heard Memset 4"]
    assert not list(job.output.glob("*/gpu.*"))


def test_the_source_runs_from_the_first_tool_that_asks_to_the_last(run):
    source = """
        class Listener:
            pyroctx_sources = ("gpu",)
            def __init__(self): self.heard = ""
            @pyroctx.hookimpl
            def device_work(self, name): self.heard += name
        one, two = Listener(), Listener()
        first, second = pyroctx.session(one), pyroctx.session(two)
        first.__enter__(), second.__enter__()
        gpu.launch(b"a", 2, 0)
        first.__exit__(None, None, None)
        gpu.launch(b"b", 2, 0)
        second.__exit__(None, None, None)
        gpu.launch(b"c", 2, 0)
        print(one.heard, two.heard)
        print(gpu.cuptiSubscribe(ctypes.byref(ctypes.c_void_p()), gpu.started, None))
    """
    assert run(source, tools=None).stdout == "a ab\n0\n"


def test_a_native_plugin_hears_the_source_in_a_program_with_no_python(job, standins, cuda):
    tool = """
        #include <pyroctx.h>
        #include <stdio.h>
        static void mark(pyroctx_tool *tool, const pyroctx_event *event) {
            printf("%s %d\\n", event->name->text, (int)event->elapsed_ns);
        }
        const char *pyroctx_tool_open(pyroctx_tool *tool) {
            *tool = (pyroctx_tool){PYROCTX_ABI, PYROCTX_BIT(PYROCTX_GPU), .mark = mark};
            return NULL;
        }
    """
    plugin = """
        from pyroctx.hooks import Native
        pyroctx_sources = ("gpu",)
        def pyroctx_native(options): return Native("tool.so")
    """
    program = """
        #include <pyroctx.h>
        void use_device(int), launch(const char *, int, int);
        int main(void) { pyroctx_initialize(), use_device(0), launch("k", 10, 0); }
    """
    job.compile(job.write("tool.c", tool), "tool.so")
    host = job.compile(job.write("host.c", program), "host", standins["cuda"])
    assert job.command(host, tools=job.write("own.py", plugin), **cuda).stdout == "k 10\n"


def test_a_session_inside_process_wide_tools_gets_its_own_work_once(job, run, device_times):
    done = run("""
        with region("before"):
            gpu.launch(b"k", 2, 0)
            gpu.launch_unseen(b"stray", 8)
        while not any(row["device_ns"] for row in pyroctx.report()):
            time.sleep(0.05)
        with region("unread"):
            gpu.launch(b"k", 4, 0), gpu.launch_unseen(b"stray", 8)
        with pyroctx.session("gpu") as session, region("inside"):
            gpu.launch(b"k", 10, 0)
        report = session.report()
        print([row["device_ns"] for row in report], report.metadata["gpu.0"], report.notes)
    """)
    assert done.stdout == "[10, 10] Stand-in 0 []\n"
    times = {path: ns for path, ns in device_times().items() if "/" not in path}
    assert times == {"before": 2, "unread": 4, "inside": 10, "stray": 16}


def test_an_inner_session_may_choose_other_options(run):
    source = """
        def figures(session):
            return {row["path"][-1]: row["device_ns"] for row in session.report()}
        class Listener:
            @pyroctx.hookimpl
            def allocate(self, nbytes): print(nbytes)
        with pyroctx.session("gpu") as outer:
            os.environ["PYROCTX_GPU_BACKEND"] = "events"
            with pyroctx.session("gpu") as inner, region("a"):
                gpu.launch(b"k", 2000, 0)
            os.environ.update(PYROCTX_GPU_BACKEND="cupti", PYROCTX_GPU_ALLOCATIONS="1")
            with pyroctx.session("gpu", Listener()):
                gpu.allocate(4096, 100), gpu.launch(b"j", 10, 0)
        print(figures(outer) == {"a": 2000, "k": 2000, "j": 10}, outer.report().notes)
        print(figures(inner))
    """
    assert run(source, tools=None).stdout == "100\nTrue []\n{'a': 2000}\n"
