"""Real Kokkos programs feed our tools: one of ours on Debian's Kokkos, and two from PyPI."""

import importlib.metadata
import json
from pathlib import Path

import pytest

from pyroctx.connectors.kokkos.source import LIBRARY

HERE = Path(__file__).parent
CALLS = {
    "solve": 1,
    "solve/Kokkos::View::initialization [x]": 1,
    "solve/Kokkos::View::initialization [y]": 1,
    "solve/axpy": 5,
    "solve/dot": 5,
    "solve/prefix": 1,
    "solve/solve::{lambda(int)#4}": 1,
    "solve/Smooth/Smooth::Odd": 1,
    "solve/y": 1,
    "solve/wait": 1,
    "section": 5,
}
EXTENSION = """
import ctypes, os, sys
def run_kokkos():
    kokkos = ctypes.CDLL(sys.argv[1])
    kokkos.start()
    kokkos.solve(5)
    kokkos.stop()
"""
PECLET = """
import numpy as np, pyroctx
from peclet import pnm
grid = np.indices((12, 12, 12)) - 5.5
with pyroctx.region("pores"):
    pnm.extract_pore_network((4 - np.sqrt((grid**2).sum(0))).astype("f4"), (0, 0, 0), (1, 1, 1))
"""


@pytest.fixture
def strict(job):
    source = HERE / "kokkos_strict_tool.c"
    return job.compile(source, "strict.so", '-DNAME="strict"', "-DFIRST_ID=0")


def needs(package):
    """Without importing it, which would start Kokkos in this process."""
    if not list(importlib.metadata.distributions(name=package)):
        pytest.skip(f"{package} is not installed")


def kernels_in_log(job):
    lines = (job.folder / "strict.log").read_text().splitlines()
    return [line.removeprefix("kernel ").rpartition(" on ")[0] for line in lines if " on 0" in line]


@pytest.mark.unsanitized
def test_an_unmodified_program_needs_only_the_two_variables(job, kokkos_program):
    library = job.cli("kokkos-lib").stdout.strip()
    variables = [f"KOKKOS_PROFILE_LIBRARY={library}", "PYROCTX_TOOLS_LIBS=timer,memory"]
    done = job.command("env", "-i", *variables, kokkos_program)
    assert done.stdout == "10000\n"
    assert "axpy" in done.stderr
    assert "high-water mark" in done.stderr and "unknown free" not in done.stderr
    rows = job.rows()
    assert {path: row["calls"] for path, row in rows.items()} == CALLS
    kinds = [rows[f"solve/{name}"]["kind"] for name in ("axpy", "dot", "prefix", "y", "wait")]
    assert kinds == ["for", "reduce", "scan", "deep_copy", "fence"]
    assert rows["solve/y"]["count.bytes"] == 8 * 1000 and rows["solve/y"]["rate.bytes"]
    assert rows["section"]["kind"] == "range"
    assert job.report()["metadata"]["mesh"] == "fine"


def test_the_peak_is_the_sum_of_what_kokkos_tells_its_own_tool(job, kokkos_program, strict):
    job.command(kokkos_program, tools="memory", KOKKOS_PROFILE_LIBRARY=f"{LIBRARY};{strict}")
    held = peak = 0
    for verb, *words in map(str.split, (job.folder / "strict.log").read_text().splitlines()):
        if verb in ("allocate", "free"):
            held += int(words[-1]) * (1 if verb == "allocate" else -1)
            peak = max(peak, held)
    assert job.rows()["solve"]["peak_bytes"] == peak > 3 << 20


def test_a_python_plugin_watches_a_compiled_program(job, kokkos_program):
    job.write(
        "watch.py",
        """
        import pyroctx
        @pyroctx.hookimpl
        def end_parallel(name, kind, device): print(kind, name, device)
        @pyroctx.hookimpl
        def begin_deep_copy(dst_name, dst_space, src_name, nbytes):
            print(dst_name, dst_space, src_name, nbytes)
        @pyroctx.hookimpl
        def mark(name): print(name)
    """,
    )
    done = job.command(kokkos_program, tools="watch.py", KOKKOS_PROFILE_LIBRARY=LIBRARY)
    assert done.stderr.splitlines()[-7:] == [
        "scan prefix Serial",
        "for solve::{lambda(int)#4} Serial",
        "for Smooth/Smooth::Odd Serial",
        "y Host x 8000",
        "converged",
        "DualView modified on host: field",
        "DualView sync to device: field",
    ]


def test_a_kokkos_tool_listens_to_a_kokkos_program_through_us(job, kokkos_program, strict):
    job.command(kokkos_program, tools=f"timer,{strict}", KOKKOS_PROFILE_LIBRARY=LIBRARY)
    assert kernels_in_log(job).count("dot") == job.calls()["solve/dot"] == 5


def test_with_no_tools_nothing_happens(job, kokkos_program):
    done = job.command(kokkos_program, KOKKOS_PROFILE_LIBRARY=LIBRARY)
    assert (done.stdout, done.stderr, job.output.exists()) == ("10000\n", "", False)


def test_an_extension_reports_under_the_python_region_with_no_second_variable(job, kokkos_program):
    source = "import pyroctx\nwith pyroctx.region('python'): run_kokkos()"
    job.run(EXTENSION + source, f"{kokkos_program}.so", tools="timer")
    assert job.calls()["python/solve/axpy"] == 5


def test_a_session_needs_no_variable_at_all(job, kokkos_program):
    source = (
        "import json, pyroctx\nwith pyroctx.session() as s: run_kokkos()\n"
        "print(json.dumps({'/'.join(row['path']): row['calls'] for row in s.report()}))"
    )
    assert json.loads(job.run(EXTENSION + source, f"{kokkos_program}.so").stdout) == CALLS


def test_kokkos_may_start_before_pyroctx_is_imported(job, kokkos_program):
    source = "run_kokkos()\nimport pyroctx\nwith pyroctx.region('later'): pass"
    arguments = {"tools": "timer", "KOKKOS_PROFILE_LIBRARY": LIBRARY}
    done = job.run(EXTENSION + source, f"{kokkos_program}.so", **arguments)
    assert job.calls() == {**CALLS, "later": 1}
    assert done.stderr.count("pyroctx: 1 process") == 1


def test_a_wrong_choice_stops_a_script_that_never_imports_pyroctx(job, kokkos_program):
    arguments = {"tools": "timr", "KOKKOS_PROFILE_LIBRARY": LIBRARY, "status": 2}
    done = job.run(EXTENSION + "run_kokkos()", f"{kokkos_program}.so", **arguments)
    assert "Did you mean 'timer'?" in done.stderr


def test_a_child_program_joins_the_run(job, kokkos_program):
    source = (
        "import pyroctx, subprocess, sys\nwith pyroctx.region('r'): subprocess.run(sys.argv[1])"
    )
    done = job.run(source, kokkos_program, tools="timer")
    assert job.calls() == {**CALLS, "r": 1}
    assert done.stderr.count("pyroctx: ") == done.stderr.count("pyroctx: 2 processes") == 1


@pytest.mark.parametrize("variable", ["KOKKOS_TOOLS_LIBS", "KOKKOS_PROFILE_LIBRARY"])
def test_the_users_own_tool_hears_what_it_would_without_us(job, kokkos_program, strict, variable):
    job.run(EXTENSION + "run_kokkos()", f"{kokkos_program}.so", KOKKOS_PROFILE_LIBRARY=strict)
    log = job.folder / "strict.log"
    alone = log.read_text()
    log.unlink()
    source = EXTENSION + "import pyroctx; run_kokkos()"
    job.run(source, f"{kokkos_program}.so", tools="timer", **{variable: strict})
    assert log.read_text() == alone.replace("init 0", "init 1")
    assert job.calls() == CALLS


def test_peclet_counts_equal_those_of_a_tool_that_kokkos_loads_itself(job, strict):
    needs("peclet-pnm")
    job.run(PECLET, KOKKOS_TOOLS_LIBS=strict)
    expected = kernels_in_log(job)
    assert "unknown free" not in job.run(PECLET, tools="timer,memory").stderr
    rows = job.rows()
    ours = [
        row["path"][-1]
        for row in rows.values()
        for _ in range(row["calls"] * (row["kind"] in ("for", "reduce")))
    ]
    assert len(expected) > 10
    assert sorted(ours) == sorted(expected)
    assert {"for", "scan", "deep_copy", "fence"} <= {
        row["kind"] for row in rows.values() if row["path"][0] == "pores"
    }
    assert not [path for path in rows if "Kokkos::Tools::" in path]


def test_a_program_may_set_the_variable_after_importing_us(job, strict):
    needs("peclet-pnm")
    source = f"import os, pyroctx\nos.environ['KOKKOS_TOOLS_LIBS'] = '{strict}'\n{PECLET}"
    job.run(source, tools="timer")
    assert kernels_in_log(job)
    assert "for" in {row["kind"] for row in job.rows().values()}


def test_only_the_kernels_that_are_timed_are_fenced(job):
    needs("peclet-pnm")
    quiet = ['-DNAME="strict"', "-DFIRST_ID=0", "-DNO_FENCES"]
    tool = job.compile(HERE / "kokkos_strict_tool.c", "strict.so", *quiet)

    def fences(**variables):
        job.run(PECLET, tools="timer", KOKKOS_TOOLS_LIBS=tool, **variables)
        log = job.folder / "strict.log"
        count = log.read_text().count("fence Kokkos::Tools::")
        log.unlink()
        return count

    assert fences() > fences(PYROCTX_INCLUDE="initialization") > 0
    assert fences(PYROCTX_INCLUDE="^pores$") == 0


def test_lightning_kokkos_outlives_python(job):
    needs("pennylane-lightning-kokkos")
    source = """
        import pyroctx, pennylane as qml
        @qml.qnode(qml.device("lightning.kokkos", wires=4))
        def circuit():
            qml.Hadamard(0)
            return qml.expval(qml.PauliZ(0))
        with pyroctx.region("circuit"):
            circuit()
    """
    done = job.run(source, tools="timer,memory,logger")
    assert "begin for" in done.stderr and "unknown free" not in done.stderr
    kinds = {row["kind"] for row in job.rows().values() if row["path"][0] == "circuit"}
    assert {"for", "reduce"} <= kinds


CALLER = """
import ctypes, sys, pyroctx
ours = ctypes.CDLL(sys.argv[1])
def kernel(name, device=0):
    ours.kokkosp_begin_parallel_for(name, device, ctypes.byref(ctypes.c_uint64()))
    ours.kokkosp_end_parallel_for(0)
ours.kokkosp_init_library(0, 20240906, 0, None)
"""
ASK_FOR_FENCES = """
settings = (ctypes.c_bool * 256)(True)
ours.kokkosp_request_tool_settings(1, settings)
print(settings[0])
"""


@pytest.mark.parametrize(
    ("tools", "setting", "fences"),
    [
        ("timer", "", True),
        ("memory", "auto", False),
        ("", "", False),
        ("timer", " Off", False),
        ("memory", "yes", True),
    ],
)
def test_fencing_follows_the_tools_and_can_be_set(job, tools, setting, fences):
    done = job.run(CALLER + ASK_FOR_FENCES, LIBRARY, tools=tools, PYROCTX_KOKKOS_FENCE=setting)
    assert done.stdout == f"{fences}\n"


def test_a_bad_fence_setting_fails_at_start_up(job, kokkos_program):
    variables = {"KOKKOS_PROFILE_LIBRARY": LIBRARY, "PYROCTX_KOKKOS_FENCE": "often"}
    done = job.command(kokkos_program, tools="timer", status=2, **variables)
    assert "PYROCTX_KOKKOS_FENCE: bad value 'often'" in done.stderr


def test_sessions_and_samplers_fence_just_around_what_they_time(job):
    source = """
        fences = []
        fence = ctypes.CFUNCTYPE(None, ctypes.c_uint32)(fences.append)
        class Actions(ctypes.Structure):
            _fields_ = [("fence", type(fence)), ("unused", ctypes.c_void_p * 31)]
        ours.kokkosp_provide_tool_programming_interface(1, Actions(fence))
        with pyroctx.session("timer"):
            for _ in range(6):
                kernel(b"k")
                print(len(fences), end=" ")
        kernel(b"k")
        print(len(fences))
    """.replace("\n        ", "\n")
    done = job.run(CALLER + ASK_FOR_FENCES + source, LIBRARY, PYROCTX_EVERY=3)
    assert done.stdout == "False\n2 2 2 4 4 4 4\n"


def test_names_and_devices(job):
    names = {
        "Z4mainEUliE2_": "main::{lambda(int)#4}",
        "*N2cg4SpmvIdEE/3Tag": "cg::Spmv<double>/3Tag",
        "3FooIiE": "Foo<int>",
        **{name: name for name in ("", "f", "2nd", "3way", "Norm2", "Stage1", "a/b/", "x" * 5000)},
    }
    source = f"""
        class Watch:
            @pyroctx.hookimpl
            def begin_parallel(self, name, device): print(name, device)
        with pyroctx.session(Watch):
            for name in {list(names)} * 2:
                kernel(name.encode(), 1 << 24)
            kernel(b"on a GPU", 3 << 24 | 5 << 17 | 1)
    """.replace("\n        ", "\n")
    lines = job.run(CALLER + source, LIBRARY).stdout.splitlines()
    assert lines == [f"{name} OpenMP" for name in names.values()] * 2 + ["on a GPU 5"]


def test_an_extra_pop_from_kokkos_ends_no_python_region(job):
    source = "pyroctx.range_push('p'); ours.kokkosp_pop_profile_region(); kernel(b'k')\n"
    done = job.run(CALLER + source + "pyroctx.range_pop()", LIBRARY, tools="timer")
    assert job.calls() == {"p": 1, "p/k": 1}
    assert "dropped 1 extra pop" in done.stderr


def test_kernels_that_a_filter_leaves_out_take_no_room(job):
    source = "for i in range(110_000): kernel(b'7K%06d' % i)"
    done = job.run(CALLER + source, LIBRARY, tools="timer", PYROCTX_INCLUDE="K10|K0000")
    assert sum(job.calls().values()) == 10_100
    assert "overflow" not in done.stderr


def test_the_names_of_views_that_no_tool_hears_leave_room_in_the_table(job):
    source = """
        class Space(ctypes.Structure):
            _fields_ = [("name", ctypes.c_char * 64)]
        for i in range(110_000):
            view = Space(b"Host"), b"view %d" % i, ctypes.c_void_p(4096), ctypes.c_uint64(8)
            ours.kokkosp_allocate_data(*view), ours.kokkosp_deallocate_data(*view)
        kernel(b"after")
    """.replace("\n        ", "\n")
    job.run(CALLER + source, LIBRARY, tools="timer")
    assert job.calls() == {"after": 1}
