"""Native functions: in extensions, in libraries' own threads, and in programs with no Python."""

import os
import re
import shutil
from pathlib import Path

import pytest

from pyroctx.plugins.hotspots import reader_names

SOURCE = Path(__file__).with_name("work.cpp")
SMOOTH, RESTRICT = "void solver::smooth<double>(long)", "restrict_grid(long)"
FUNCTIONS = """
import ctypes
work = ctypes.CDLL("./libwork.so")
def smooth(count): work.call_smooth(count)
def restrict(count): work.call_restrict(count)
"""
# The kernel takes tens of milliseconds to start its samples. Until then none has a native function.
WAIT_FOR_KERNEL = """
while "perf_event" not in open("/proc/self/maps").read():
    time.sleep(0.005)
"""
LOAD = FUNCTIONS + WAIT_FOR_KERNEL


@pytest.fixture
def library(job, native):
    return job.compile(SOURCE, "libwork.so", compiler="c++")


def test_planted_shares_in_an_extension_read_without_it(job, sampled, library):
    source = f"""
with pyroctx.region("cycle"):
    while sum(truth.values()) < 1.5:
        timed({SMOOTH!r}, smooth, 300_000_000)
        timed({RESTRICT!r}, restrict, 100_000_000)
os.remove("libwork.so")
"""
    run = sampled(LOAD + source)
    seen = run.shares("native", path="cycle")
    assert {name: seen[name] for name in run.truth} == pytest.approx(run.true_shares(), abs=0.03)
    assert run.shares("function", native=SMOOTH)["smooth"] > 0.97
    assert run.top("library", native=SMOOTH) == str(library)
    assert "native: solver::smooth<double> [libwork]" in run.said


def test_samples_count_for_their_python_function_before_the_kernel_has_any(sampled, library):
    run = sampled(FUNCTIONS + "with pyroctx.region('first'): smooth(500_000_000)")
    spots = [spot for spot in run.spots if spot["function"] == "smooth"]
    total_ns = run.rows["first"]["total_ns"]
    assert sum(spot["time_ns"] for spot in spots) == pytest.approx(total_ns, rel=0.05)
    assert run.top("native", function="smooth") == SMOOTH


def test_alternating_native_regions_of_50_microseconds(sampled, library):
    source = """
began = time.thread_time()
smooth(10_000_000)
count = round(50e-6 * 10_000_000 / (time.thread_time() - began))
while time.thread_time() < 1.5:
    for _ in range(100):
        with pyroctx.region("a"):
            smooth(count)
        with pyroctx.region("b"):
            restrict(count)
"""
    run = sampled(LOAD + source, PYROCTX_HOTSPOTS_RATE=1999)
    for path, own, other in ("a", SMOOTH, RESTRICT), ("b", RESTRICT, SMOOTH):
        seen = run.shares("native", path=path)
        assert seen[other] < 0.03 and seen[own] > 0.75


def test_a_librarys_threads_count_under_the_region_that_called_it(sampled, library):
    run = sampled(LOAD + "with pyroctx.region('solve'): work.on_workers(150_000_000)")
    assert run.shares("path", native=RESTRICT)["solve"] > 0.97
    assert run.top("function", other_thread=True) == RESTRICT
    assert run.top("waiting", path="solve", other_thread=False) is True
    assert re.search(r"other threads ran for .*\n.* \d+%  restrict_grid \[libwork\]", run.said)


def test_a_stripped_function_gets_its_offset_and_not_its_neighbours_name(job, sampled, library):
    symbols = job.command("nm", library).stdout
    offset = int(re.search(r"(\w+) t _ZL13restrict_gridl", symbols)[1], 16)
    job.command("strip", library)
    run = sampled(LOAD + "with pyroctx.region('r'): restrict(200_000_000)")
    assert run.top("native", path="r") == f"libwork.so+{offset:#x}"


@pytest.mark.unsanitized
def test_numpy_and_blas_are_named_and_the_interpreter_is_not(sampled, native):
    source = """
        import numpy as np
        a = np.ones((400, 400))
        with pyroctx.region("product"):
            end = now() + 0.5
            while now() < end:
                a @ a
        with pyroctx.region("python"):
            spin(0.2)
    """
    run = sampled(source, OPENBLAS_NUM_THREADS=1, MKL_NUM_THREADS=1)
    assert re.search("blas|mkl", run.top("library", path="product").lower())
    assert run.top("native", path="python") is None
    assert not [name for name in run.samples("native", path="python") if "PyEval" in str(name)]


def test_time_in_the_kernel_is_named(sampled, native):
    source = """
block, end = bytearray(50_000_000), now() + 0.7
with open("/dev/urandom", "rb", buffering=0) as file, pyroctx.region("r"):
    while now() < end:
        file.readinto(block)
"""
    assert sampled(WAIT_FOR_KERNEL + source).shares("native", path="r")["(kernel)"] > 0.8


@pytest.mark.unsanitized
def test_on_a_core_shared_with_the_sampler_computing_is_not_kernel_time(sampled, library):
    # The run is long, because on one slow core the sampler looks under 100 times a second.
    source = """
with pyroctx.region("long"):
    while sum(truth.values()) < 4:
        timed("smooth", smooth, 100_000_000)
file, began = open("/dev/urandom", "rb", buffering=0), time.thread_time()
file.read(10**6)
block = bytearray(round(100e-6 * 10**6 / (time.thread_time() - began)))
began = time.thread_time()
smooth(10**7)
count, end = round(100e-6 * 10**7 / (time.thread_time() - began)), now() + 10
while now() < end:
    with pyroctx.region("read"):
        file.readinto(block)
    with pyroctx.region("short"):
        smooth(count)
"""
    run = sampled(LOAD + source, before=["taskset", "-c", max(os.sched_getaffinity(0))])
    assert run.top("native", path="long") == SMOOTH
    assert run.shares("native", path="long")["(kernel)"] < 0.03
    assert run.shares("native", path="short")["(kernel)"] < 0.12


def test_a_program_with_no_python(job, sampled, native):
    program = job.compile(SOURCE, "host", "-DHOST", compiler="c++")
    run = sampled.of(job.command(program, tools="timer,hotspots"))
    seen = run.shares("function", path="cycle")
    assert {name: seen[name] for name in run.truth} == pytest.approx(run.true_shares(), abs=0.03)
    assert run.top("file", path="cycle") == str(program)
    assert run.top("native", path="") == "sleep"
    assert run.notes == []
    assert "%  solver::smooth<double> [host]" in run.said


@pytest.mark.skipif(not shutil.which("setpriv"), reason="this machine has no setpriv")
def test_it_needs_no_capability(sampled, library):
    without = "setpriv", "--no-new-privs", "--inh-caps=-all"
    root = Path("/proc/self").stat().st_uid == 0
    source = LOAD + "truth['capabilities'] = open('/proc/self/status').read(); smooth(200_000_000)"
    run = sampled(source, before=without + ("--bounding-set=-all",) * root)
    assert re.search(r"CapEff:\s0+\n", run.truth["capabilities"])
    assert run.top("native", function="smooth") == SMOOTH


@pytest.mark.parametrize(
    ("symbol", "short"),
    [
        ("dgemm_kernel_HASWELL", "dgemm_kernel_HASWELL"),
        ("solve.constprop.0", "solve"),
        ("_ZNSt6vectorIiSaIiEE9push_backERKi", "std::vector<int>::push_back"),
        ("_ZN4mesh4GridltERKS0_", "Grid::operator<"),
        ("_ZN12_GLOBAL__N_14stepEv", "step"),
        ("_Zbroken", "_Zbroken"),
        ("_ZL25__pyx_f_4mesh_refine_cellP7_object", "mesh.refine_cell"),
        ("_ZN6polars4sort14Top$LT$u32$GT$4push17h0123456789abcdefE", "sort::Top<u32>::push"),
        (
            "_ZNK6Kokkos4Impl11ParallelForIZ4mainEUliE_NS_11RangePolicyIJEEENS_6OpenMPEE7executeEv",
            "lambda in main",
        ),
        (
            "_ZNK6Kokkos4Impl11ParallelForIN4mesh5SweepEiE7executeEv",
            "Impl::ParallelFor<mesh::Sweep>::execute",
        ),
        ("_Z4loopIZN2at10add_kernelIfEEvPT_EUlvE_Evi", "lambda in at::add_kernel"),
        ("_ZN3c104loopIN2at10add_kernelE" + "S1_" * 400 + "EEv", "add_kernel"),
        ("__pyx_f_7sklearn_4tree_9_splitter_node_split_best", "_splitter.node_split_best"),
        ("__pyx_fuse_1__pyx_pw_4mesh_4Grid_3refine", "Grid.refine"),
    ],
)
def test_names_in_the_table(symbol, short):
    assert reader_names.short_native(reader_names.native(symbol, "lib.so")) == short
