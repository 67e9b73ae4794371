"""NVIDIA's real NVTX library, watched through an injection library."""

from pathlib import Path

import pytest

from pyroctx.connectors.nvtx import Nvtx
from pyroctx.hooks import Unavailable


@pytest.fixture
def library():
    try:
        return Nvtx().pyroctx_native({"library": ""}).settings["library"]
    except Unavailable:
        pytest.skip("needs the nvidia-nvtx package")


@pytest.fixture
def heard(job, library):
    injection = job.compile(Path(__file__).with_name("nvtx_injection.c"), "injection.so")
    return lambda source: job.run(
        source, tools="nvtx", NVTX_INJECTION64_PATH=injection
    ).stdout.splitlines()


def test_regions_ranges_and_marks_reach_the_profiler(heard):
    assert heard("""
        import pyroctx
        with pyroctx.region("solve é"):
            io = pyroctx.range_start("io")
            with pyroctx.kernel("axpy"):
                pyroctx.mark("half")
        pyroctx.range_stop(io)
    """) == ["push solve é", "start io", "push axpy", "mark half", "pop", "pop", "end 101"]


def test_tasks_that_interleave_use_start_and_end(heard):
    assert heard("""
        import asyncio, pyroctx
        async def work(name):
            with pyroctx.region(name):
                await asyncio.sleep(0)
        async def main():
            await asyncio.gather(work("a"), work("b"))
        asyncio.run(main())
    """) == ["start a", "start b", "end 101", "end 102"]


def test_the_profiler_sees_balanced_calls_whatever_the_program_does(heard):
    assert heard("""
        import pyroctx
        pyroctx.range_pop()
        pyroctx.range_stop(7)
        pyroctx.range_push("left open")
    """) == ["push left open", "pop"]


def test_levels_are_ours_with_no_profiler_attached(job, library):
    source = """
        from pyroctx import range_push, range_pop, range_start
        print(range_push("a"), range_push("b"), range_pop(), range_pop(), range_start("c"))
    """
    assert job.run(source, tools="nvtx").stdout == "0 1 1 0 1\n"


def test_a_library_without_nvtx_is_an_error(job):
    done = job.run("import pyroctx", tools="nvtx", status=1, PYROCTX_NVTX_LIBRARY="libm.so.6")
    assert "PYROCTX_NVTX_LIBRARY: 'libm.so.6' lacks nvtxRangePushA" in done.stderr
