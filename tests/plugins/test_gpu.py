"""The gpu tool, the nvtx connector and `pyroctx devices` on a real NVIDIA GPU."""

import importlib.util
import json
import os
import shutil
import sys
import textwrap

import pytest

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not os.path.exists("/dev/nvidiactl"), reason="needs an NVIDIA GPU"),
]

CUDA_HOST = r"""
#include <cstdlib>
#include <pyroctx.h>
__global__ void spin(long cycles) { for (long began = clock64(); clock64() - began < cycles;); }
int main(int count, char **) {
    pyroctx_initialize();
    cudaFree(nullptr);
    pyroctx_push("solve");
    for (int i = 0; i < 5; i++)
        spin<<<1, 1>>>(100000000);
    pyroctx_pop();
    if (count == 1)
        pyroctx_finalize();
}
"""


@pytest.fixture
def run(job):
    """Source with these modules imported, after pyroctx."""

    def run(modules, source, tools="timer,gpu", **keywords):
        for name in modules.split(", "):
            if not importlib.util.find_spec(name):
                pytest.skip(f"needs {name}")
        head = f"import pyroctx\nfrom pyroctx import region\nimport {modules}\n"
        return job.run(head + textwrap.dedent(source), tools=tools, timeout=120, **keywords)

    return run


def launches(rows, region, name=""):
    """Of the work right below a region that has `name` in its name."""
    below = (row for row in rows if row["kind"] == "gpu" and row["path"][:-1] == region.split())
    return sum(row["calls"] for row in below if name in row["path"][-1])


def whole_rows(job):
    report = job.report()
    assert report["notes"] == []
    return report["rows"]


def test_device_time_is_the_kernels_and_nothing_waits_for_it(job, run):
    done = run(
        "torch",
        """
        torch.cuda._sleep(1), torch.cuda.synchronize()
        begin, end = (torch.cuda.Event(enable_timing=True) for _ in "ab")
        begin.record()
        with region("sleep"):
            torch.cuda._sleep(400_000_000)
        end.record(), end.synchronize()
        print(begin.elapsed_time(end), torch.cuda.get_device_name(), sep="\\n")
        with region("running at exit"):
            torch.cuda._sleep(1_000_000_000)
    """,
    )
    ms, name = done.stdout.splitlines()
    row = job.rows()["sleep"]
    assert row["device_ns"] == pytest.approx(float(ms) * 1e6, rel=0.03)
    assert row["total_ns"] < row["device_ns"] / 10
    assert job.rows()["running at exit"]["device_ns"] > row["device_ns"]
    assert job.report()["metadata"]["gpu.0"] == name


def test_backward_belongs_to_the_thread_that_waits_for_it(job, run):
    run(
        "torch, threading",
        """
        def train(name, count):
            with torch.cuda.stream(torch.cuda.Stream()), region(name):
                x = torch.ones(1000, device="cuda", requires_grad=True)
                for _ in range(count):
                    loss = torch.nn.functional.gelu(x).sum()
                    with region("backward"):
                        loss.backward()
        threads = [threading.Thread(target=train, args=each) for each in (("a", 200), ("b", 300))]
        [each.start() for each in threads], [each.join() for each in threads]
    """,
    )
    rows = whole_rows(job)
    assert [launches(rows, f"{name} backward", "GeluBackward") for name in "ab"] == [200, 300]
    assert launches(rows, "") == 0


def test_copies_memsets_and_streams_reach_a_plugin(run):
    done = run(
        "cupy, numpy, json, time",
        """
        heard = []
        class Listener:
            @pyroctx.hookimpl
            def device_work(self, name, stream, nbytes, time_ns, elapsed_ns):
                heard.append([name, stream, nbytes, time_ns, elapsed_ns])
        kernel = cupy.RawKernel('extern "C" __global__ void touch() {}', "touch")
        x = cupy.empty(1000, "u1")
        with pyroctx.session("gpu", Listener()):
            began = time.monotonic_ns()
            x.set(numpy.zeros(1000, "u1")), x.data.memset(1, 500), x.get()
            for stream in [cupy.cuda.Stream() for _ in range(3)]:
                kernel((1,), (1,), (), stream=stream)
            cupy.cuda.Device().synchronize()
            ended = time.monotonic_ns()
        print(json.dumps([began, ended, sorted(heard)]))
    """,
        tools=None,
    )
    began, ended, heard = json.loads(done.stdout)
    assert [(name, nbytes) for name, _, nbytes, *_ in heard] == [
        *(("Memcpy DtoH", 1000), ("Memcpy HtoD", 1000), ("Memset", 500)),
        *[("touch", 0)] * 3,
    ]
    assert len({stream for _, stream, *_ in heard}) == 4
    assert all(began < start < start + elapsed < ended + 50_000 for *_, start, elapsed in heard)


@pytest.mark.parametrize("in_session", [False, True])
def test_a_plugin_that_asks_for_the_source_needs_no_gpu_tool(job, run, in_session):
    plugin = """
        import pyroctx
        pyroctx_sources = ("gpu",)
        @pyroctx.hookimpl
        def device_work(name, elapsed_ns): print("spin" in name, elapsed_ns > 10**7)
    """
    job.write("own.py", plugin)
    source = f"""
        with pyroctx.session("own.py") if {in_session} else contextlib.nullcontext():
            for _ in range(3):
                torch.cuda._sleep(100_000_000)
    """
    done = run("torch, contextlib", source, tools=None if in_session else "own.py")
    assert done.stdout == "True True\n" * 3
    assert not list(job.output.glob("*/gpu.*"))


@pytest.mark.parametrize("backend", ["cupti", "events"])
def test_a_session_inside_process_wide_tools(job, run, backend):
    source = """
        torch.cuda._sleep(1), torch.cuda.synchronize()
        with region("around"):
            with region("before"):
                torch.cuda._sleep(200_000_000), torch.cuda.synchronize()
            with pyroctx.session("gpu") as session:
                pyroctx.range_push("left open")
                torch.cuda._sleep(200_000_000)
            pyroctx.range_pop()
        print(*(row["device_ns"] for row in session.report() if row["path"][-1] == "left open"))
        print(any(row["path"][-1] == "before" for row in session.report()))
    """
    inner, has_before = run("torch", source, PYROCTX_GPU_BACKEND=backend).stdout.split()
    one = job.rows()["around/before"]["device_ns"]
    assert int(inner) == pytest.approx(one, rel=0.2)
    assert has_before == "False"
    assert one * 0.9 < job.rows()["around/left open"]["device_ns"] < one * 1.9


def test_jax(job, run):
    run(
        "jax, numpy",
        """
        square = jax.jit(lambda x: jax.numpy.sin(x @ x))
        x = jax.numpy.ones((256, 256))
        square(x).block_until_ready()
        with region("jax"):
            for _ in range(20):
                square(x).block_until_ready()
        with region("chain"):
            for _ in range(20):
                x = square(x)
            x.block_until_ready()
        with region("put"):
            jax.device_put(numpy.ones(10**6, "f4")).block_until_ready()
    """,
        XLA_PYTHON_CLIENT_PREALLOCATE="false",
    )
    rows = whole_rows(job)
    assert launches(rows, "jax") >= 20 and launches(rows, "jax") % 20 == 0
    assert launches(rows, "chain") == launches(rows, "jax")
    assert launches(rows, "put", "Memcpy HtoD") == 1


def test_a_copy_counts_its_bytes_and_a_count_waits_for_nothing(job, run):
    run(
        "torch",
        """
        host = torch.ones(25_000_000).pin_memory()
        x = host.cuda()
        total = x.sum()
        torch.cuda._sleep(1), torch.cuda.synchronize()
        with region("put"):
            for _ in range(3):
                x.copy_(host)
        with region("queue"):
            torch.cuda._sleep(2_000_000_000)
            pyroctx.count("tokens", x.numel())
            try:
                pyroctx.count("tokens", total)
            except TypeError:
                assert not torch.cuda.current_stream().query()
        torch.cuda.synchronize()
    """,
    )
    rows = job.rows()
    copy = rows["put/Memcpy HtoD"]
    assert copy["count.bytes"] == 300_000_000 and 1e9 < copy["rate.bytes"] < 1e12
    assert copy["min_ns"] <= copy["p50_ns"] <= copy["max_ns"]
    assert rows["queue"]["count.tokens"] == 25_000_000
    assert "by the device's time" in job.cli("report").stdout


def test_triton(job, run):
    run(
        "torch, triton",
        """
        import triton.language as tl
        @triton.jit
        def fill_ones(x):
            tl.store(x + tl.arange(0, 128), 1.0)
        x = torch.empty(128, device="cuda")
        with region("triton"):
            for _ in range(7):
                fill_ones[(1,)](x)
    """,
    )
    assert launches(whole_rows(job), "triton", "fill_ones") == 7


GRAPH = """
    x = torch.zeros(1000, device="cuda").add_(1)
    graph = torch.cuda.CUDAGraph()
    with region("before"):
        torch.cuda._sleep(1000)
    with torch.cuda.graph(graph), region("capture"):
        for _ in range(50):
            x.add_(1)
        time.sleep(0.7)
    with region("replay"):
        for _ in range(4000):
            graph.replay()
    assert x[0] == 200_001
"""


def test_a_graphs_kernels_belong_to_the_replay(job, run):
    run("torch, time", GRAPH)
    rows = whole_rows(job)
    assert (launches(rows, "capture", "add"), launches(rows, "replay", "add")) == (0, 200_000)


def test_event_pairs_do_not_break_a_capture(job, run):
    run("torch, time", GRAPH, PYROCTX_GPU_BACKEND="events")
    assert job.rows()["replay"]["device_ns"] > 200_000 * 500


def test_event_pairs_agree_with_cupti(run):
    done = run(
        "torch, os",
        """
        torch.cuda._sleep(1), torch.cuda.synchronize()
        with pyroctx.session("gpu") as cupti:
            os.environ["PYROCTX_GPU_BACKEND"] = "events"
            with pyroctx.session("timer", "gpu") as events, region("outer"):
                for _ in range(5):
                    with region("inner"):
                        torch.cuda._sleep(100_000_000)
        print(cupti.report()[0]["device_ns"], *(row["device_ns"] for row in events.report()))
        print(events.report()[0]["total_ns"], len(events.report().metadata))
    """,
        tools=None,
    )
    true, outer, inner, host, devices = map(int, done.stdout.split())
    assert outer >= inner == pytest.approx(true, rel=0.03)
    assert outer == pytest.approx(true, rel=0.05)
    assert host < true / 10
    assert devices == 1


@pytest.mark.parametrize("backend", ["cupti", "events"])
def test_no_driver_is_started_and_forks_work(job, run, backend):
    run(
        "cupy, ctypes, multiprocessing",
        """
        def fork(work):
            process = multiprocessing.get_context("fork").Process(target=work)
            process.start(), process.join()
            assert process.exitcode == 0
        def compute(name):
            x = cupy.ones(100)
            with region(name):
                assert x.sum() == 100
        with region("idle"):
            pass
        assert ctypes.CDLL("libcuda.so.1").cuCtxGetCurrent(ctypes.byref(ctypes.c_void_p())) == 3
        fork(lambda: compute("child"))
        compute("parent")
        fork(region("late child")(lambda: None))
        compute("parent")
    """,
        PYROCTX_GPU_BACKEND=backend,
    )
    rows = job.rows()
    assert rows["child"]["device_ns"] > 0 and rows["parent"]["device_ns"] > 0
    assert (rows["late child"]["calls"], rows["late child"]["device_ns"]) == (1, 0)


def test_a_compiled_model_fed_by_forked_workers(job, run):
    source = """
        model = torch.compile(lambda x: torch.nn.functional.gelu(x) * 2, fullgraph=True)
        model(torch.ones(4, 8, device="cuda"))
        data = torch.utils.data.DataLoader(
            torch.ones(40, 8), 4, num_workers=2, pin_memory=True, multiprocessing_context="fork"
        )
        for batch in data:
            with region("step"):
                model(batch.cuda(non_blocking=True))
    """
    run("torch", source, TORCHINDUCTOR_COMPILE_THREADS=1)
    rows = job.report()["rows"]
    assert launches(rows, "step", "triton") == launches(rows, "step", "Memcpy HtoD") == 10


@pytest.mark.parametrize(
    "allocator", ["backend:native", "backend:cudaMallocAsync", "expandable_segments:True"]
)
def test_device_allocations(run, allocator):
    done = run(
        "torch",
        """
        held = {}
        class Listener:
            @pyroctx.hookimpl
            def allocate(self, space, address, nbytes):
                held[space, address] = nbytes
            @pyroctx.hookimpl
            def deallocate(self, space, address):
                print(space, held.pop((space, address)))
        torch.cuda.init()
        with pyroctx.session("gpu", Listener()):
            torch.empty(200 << 20, dtype=torch.uint8, device="cuda")
            torch.cuda.empty_cache()
    """,
        tools=None,
        PYROCTX_GPU_ALLOCATIONS=1,
        PYTORCH_CUDA_ALLOC_CONF=allocator,
    )
    freed = [line.rsplit(" ", 1) for line in done.stdout.splitlines()]
    assert {space for space, _ in freed} == {"GPU 0"}
    assert sum(int(nbytes) for _, nbytes in freed) == pytest.approx(200 << 20, rel=0.01)


def test_sessions_and_torch_profiler_take_turns(run):
    done = run(
        "torch",
        """
        def work():
            torch.cuda._sleep(100_000_000), torch.cuda.synchronize()
        work()
        for _ in range(3):
            with pyroctx.session("gpu") as session:
                work()
            print(session.report()[0]["device_ns"])
        with torch.profiler.profile() as profile:
            with pyroctx.session("gpu", "timer"):
                work()
        print(next(1e3 * each.device_time for each in profile.events() if "spin" in each.name))
    """,
        tools=None,
    )
    first, *others = map(float, done.stdout.split())
    assert others == pytest.approx([first] * 3, rel=0.2)
    assert done.stderr.count("another profiler holds CUPTI") == 1


def test_torch_profiler_does_no_harm_while_we_hold_cupti(job, run):
    run(
        "torch",
        """
        torch.cuda._sleep(1000)
        with torch.profiler.profile(), region("inside"):
            torch.cuda._sleep(1000), torch.cuda.synchronize()
        with region("after"):
            torch.cuda._sleep(1000)
    """,
    )
    rows = whole_rows(job)
    assert launches(rows, "inside") == launches(rows, "after") == 1


def test_a_faulted_device_is_not_waited_for(run):
    source = """
        fault = cupy.RawKernel('extern "C" __global__ void fault() { __trap(); }', "fault")
        with pyroctx.session("gpu") as session:
            fault((1,), (1,), ())
            with contextlib.suppress(cupy.cuda.runtime.CUDARuntimeError):
                cupy.cuda.Device().synchronize()
            began = time.monotonic()
        print(time.monotonic() - began < 9, *session.report().notes)
    """
    done = run("cupy, contextlib, time", source, tools=None)
    assert done.stdout.startswith("True gpu lost 1 record")


def test_hidden_devices_get_one_warning(job, run):
    source = "with region('a'): assert not torch.cuda.is_available()"
    done = run("torch", source, CUDA_VISIBLE_DEVICES="")
    assert done.stderr.count("CUDA_VISIBLE_DEVICES='' hides every device") == 1
    assert job.calls() == {"a": 1}


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize("arguments", [[], ["exit without finalize"]])
def test_a_cuda_program_with_no_python(job, arguments):
    import pyroctx.hooks

    hooks = os.path.dirname(pyroctx.hooks.__file__)
    bus = [f"-I{hooks}/include", f"-L{hooks}", f"-Xlinker=-rpath={hooks}", "-lpyroctx"]
    job.command("nvcc", "-arch=native", job.write("host.cu", CUDA_HOST), "-o", "host", *bus)
    job.command("./host", *arguments, tools="timer,gpu", timeout=60)
    assert launches(whole_rows(job), "solve", "spin(long)") == 5
    job.command("./host", *arguments, tools="gpu", timeout=60, PYROCTX_GPU_BACKEND="events")
    assert job.rows()["solve"]["device_ns"] > 10**8


@pytest.mark.skipif(not shutil.which("ncu"), reason="needs Nsight Compute")
def test_nsight_compute_picks_kernels_by_region(job):
    pytest.importorskip("cupy")
    script = job.write(
        "job.py",
        """
        import pyroctx, cupy
        def launch(name):
            cupy.RawKernel(f'extern "C" __global__ void {name}() {{}}', name)((1,), (1,), ())
        launch("unwanted")
        with pyroctx.region("solve"), pyroctx.region("axpy"):
            launch("chosen")
    """,
    )
    ncu = ["ncu", "--clock-control", "none", "--metrics", "gpu__time_duration.sum", "--nvtx"]
    done = job.command(
        *ncu, "--nvtx-include", "solve/axpy/", sys.executable, script, tools="nvtx,gpu", timeout=120
    )
    assert "chosen" in done.stdout and "axpy" in done.stdout and "unwanted" not in done.stdout
    assert (done.stdout + done.stderr).count("another profiler holds CUPTI") == 1


def test_devices_agrees_with_the_cuda_runtime(job):
    theirs = pytest.importorskip("cupy").cuda.runtime.getDeviceProperties(0)
    done = job.cli("devices", "--latency", "--format", "json")
    ours = json.loads(done.stdout)["devices"][0]
    latency = ours.pop("latency")
    assert ours.pop("clock_khz") > 100_000
    assert ours == {
        "api": "CUDA",
        "index": 0,
        "name": theirs["name"].decode(),
        "architecture": f"{theirs['major']}.{theirs['minor']}",
        "memory_bytes": theirs["totalGlobalMem"],
        "l2_bytes": theirs["l2CacheSize"],
        "registers_per_block": theirs["regsPerBlock"],
        "shared_bytes_per_block": theirs["sharedMemPerBlock"],
        "multiprocessors": theirs["multiProcessorCount"],
        "threads_per_multiprocessor": theirs["maxThreadsPerMultiProcessor"],
        "threads_per_block": theirs["maxThreadsPerBlock"],
        "warp_size": theirs["warpSize"],
        "max_block": list(theirs["maxThreadsDim"]),
        "max_grid": list(theirs["maxGridSize"]),
    }
    assert 0 < latency["device_record"]["median_ns"] < latency["event_pair"]["median_ns"]
