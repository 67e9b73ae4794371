"""Kokkos tools as listeners. The strict tool aborts on any stream that upstream's cannot take."""

from collections import Counter
from pathlib import Path

import pytest

STRICT = Path(__file__).with_name("kokkos_strict_tool.c")


def build(job, name="strict", *flags, first_id=100):
    return job.compile(STRICT, f"{name}.so", f'-DNAME="{name}"', f"-DFIRST_ID={first_id}", *flags)


def log(job, name="strict"):
    return (job.folder / f"{name}.log").read_text().splitlines()


def test_a_tool_hears_every_kind_of_event(job):
    source = """
        import pyroctx
        from pyroctx.hooks._bus import copy_scope
        pyroctx.declare_metadata("mesh", "fine")
        with pyroctx.region("solve"):
            io = pyroctx.range_start("io")
            pyroctx.allocate("x", 0x1000, 64)
            with pyroctx.kernel("axpy", device=1): pass
            with pyroctx.kernel("", kind="reduce", device="hip:2"): pass
            with copy_scope("y", "cuda:0", "x", "NumPy", 64): pass
            pyroctx.fence("wait")
            pyroctx.deallocate("x", 0x1000, 64)
            pyroctx.mark("done")
        pyroctx.range_stop(io)
    """
    done = job.run(source, tools=build(job), PYROCTX_STRICT_ARGS="-v  10")
    assert done.stderr == ""
    assert log(job) == [
        *("init 0", "argument -v", "argument 10", "metadata mesh=fine", "push solve"),
        *("section io is 70", "start 70", "allocate Host x 64"),
        *("kernel axpy on 0x2020000", "end 102", "kernel (unnamed) on 0x3040000", "end 103"),
        *("copy Cuda y from Host x 64", "fence wait", "free Host x 64", "mark done", "pop"),
        *("stop 70", "destroy 70", "finalize"),
    ]


def test_several_tools_run_at_once_each_with_its_own_kernel_ids(job):
    tools = f"{build(job, 'a')};timer;{build(job, 'b', first_id=500)}"
    job.run("import pyroctx\nwith pyroctx.kernel('k'): pass", tools=tools)
    assert (log(job, "a")[2], log(job, "b")[2]) == ("end 101", "end 501")
    assert job.calls() == {"k": 1}


def test_threads_and_tasks_are_serialised_balanced_and_counted_once(job):
    source = """
        import asyncio, threading, time, pyroctx
        def work():
            for _ in range(200):
                with pyroctx.region("outer"), pyroctx.kernel("k"):
                    time.sleep(0)
        async def task(delay):
            with pyroctx.region("task"):
                await asyncio.sleep(delay)
        async def tasks():
            await asyncio.gather(task(0), task(0.01), task(0.005))
        threads = [threading.Thread(target=work) for _ in range(4)]
        [each.start() for each in threads]
        asyncio.run(tasks())
        [each.join() for each in threads]
    """
    done = job.run(source, tools=build(job))
    counts = Counter(log(job))
    assert (counts["push outer"], counts["kernel k on 0"], counts["push task"]) == (800, 800, 3)
    assert counts["pop"] == 803
    assert "strict.so cannot take overlap" in done.stderr


def test_imbalance_nested_kernels_and_depth_do_not_reach_the_tool(job):
    source = """
        import pyroctx
        pyroctx.range_pop()
        with pyroctx.kernel("outer"), pyroctx.kernel("inner"): pass
        for _ in range(600):
            pyroctx.range_push("deep")
    """
    job.run(source, tools=build(job))
    lines = log(job)
    assert lines[1:5] == ["kernel outer on 0", "end 101", "kernel inner on 0", "end 102"]
    assert lines.count("push deep") == lines.count("pop") == 600
    assert lines[-1] == "finalize"


def test_one_address_in_two_spaces_that_the_tool_takes_for_one(job):
    source = """
        import pyroctx
        pyroctx.allocate("a", 16, 8, "pool"); pyroctx.allocate("b", 16, 8, "arena")
        pyroctx.deallocate("b", 16, 8, "arena"); pyroctx.mark("between")
        pyroctx.deallocate("a", 16, 8, "pool")
    """
    job.run(source, tools=build(job))
    assert log(job)[1:-1] == ["allocate Host a 8", "mark between", "free Host a 8"]


def test_a_forked_child_leaves_the_tool_alone(job):
    source = """
        import os, sys, pyroctx
        if not os.fork():
            pyroctx.mark("child")
            sys.exit()
        os.wait()
    """
    job.run(source, tools=build(job))
    assert log(job) == ["init 0", "finalize"]


def test_a_tool_keeps_its_own_functions_beside_the_one_that_kokkos_loaded(job):
    source = """
        import ctypes, sys, pyroctx
        ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)
        with pyroctx.session(sys.argv[2]), pyroctx.kernel("dot", kind="reduce"): pass
    """
    job.run(source, job.cli("kokkos-lib").stdout.strip(), build(job, "strict", "-Wl,-z,now"))
    assert log(job) == ["init 0", "kernel dot on 0", "end 101", "finalize"]


def test_filters_apply_and_sampling_is_said(job):
    source = """
        import pyroctx
        for _ in range(10):
            with pyroctx.region("a"), pyroctx.region("b"): pass
    """
    done = job.run(source, tools=build(job), PYROCTX_STRICT_EXCLUDE="b", PYROCTX_STRICT_EVERY=5)
    assert log(job)[1:-1] == ["push a", "pop"] * 2
    assert "strict.so was sampled" in done.stderr


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("missing.so", "no file 'missing.so'"),
        ("text.so", "not a shared library that can be loaded"),
        ("other.so", "exports no kokkosp_* function"),
        ("needy.so", "undefined symbol: MPI_Init"),
    ],
)
def test_a_wrong_library_fails_at_start_up(job, name, cause):
    job.write("text.so", "not a library " * 100)
    job.compile(job.write("other.c", "int answer = 42;"), "other.so")
    needy = "int MPI_Init(void); void kokkosp_finalize_library(void) { MPI_Init(); }"
    job.compile(job.write("needy.c", needy), "needy.so")
    done = job.run("import pyroctx; print('ran')", tools=name, status=1)
    assert cause in done.stderr
    assert name in done.stderr
    assert done.stdout == ""


def test_a_library_in_the_wrong_place_or_in_two_is_refused(job):
    tool, ours = build(job), job.cli("kokkos-lib").stdout.strip()
    assert "Put it in KOKKOS_TOOLS_LIBS" in job.run("import pyroctx", tools=ours, status=1).stderr
    both = job.run("import pyroctx", tools=tool, KOKKOS_TOOLS_LIBS=tool, status=1)
    assert "would get kernels twice" in both.stderr
    again = job.run("import pyroctx\nwith pyroctx.session('strict.so'): pass", tools=tool, status=1)
    assert "is running already" in again.stderr
