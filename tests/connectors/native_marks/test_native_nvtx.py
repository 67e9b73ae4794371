"""`--instrument nvtx` on C++ that was built with NVIDIA's headers."""

import subprocess
from pathlib import Path

import pytest

from pyroctx.connectors import libraries

HERE = Path(__file__).parent
CALLS = {
    "solve": 1,
    "solve/wide é€😀": 1,
    "solve/aten::mm": 300,
    "solve/aten::mm/aten::empty": 300,
    "solve/XlaPass:#name=dce,module=f#": 2,
    "solve/a, seq = b": 1,
    "solve/refine": 1,
    "solve/in a payload": 1,
    "solve/init": 1,
    "io": 1,
    "inline": 1,
    "worker": 1,
}
HEAD = "import ctypes, os, subprocess, sys, pyroctx\nnative = ctypes.CDLL(sys.argv[1] + '.so')\n"


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    header = next(libraries.in_packages("nvidia/cu13/include/nvtx3/nvtx3.hpp"), None)
    if not header:
        pytest.skip("needs the nvidia-nvtx package")
    folder = tmp_path_factory.mktemp("nvtx")
    source = ["-std=c++17", "-fPIC", f"-I{header.parents[1]}", HERE / "nvtx_program.cpp"]
    link = ["program.o", "-pthread", "-ldl", "-o"]
    for step in (
        ["-c", *source, "-o", "program.o"],
        [*link, "program"],
        ["-shared", *link, "program.so"],
    ):
        subprocess.run(["c++", *step], cwd=folder, check=True)
    return folder / "program"


@pytest.fixture
def run(job, program):
    def run(source, *entries, **keywords):
        script = job.write("job.py", source)
        script.write_text(HEAD + script.read_text())
        return job.cli("run", "--instrument", "nvtx", *entries, script, program, **keywords)

    return run


def test_a_program_with_no_python_gets_rows_and_the_same_return_values(job, program, said):
    done = job.cli("run", "--instrument", "nvtx", "--", program)
    assert done.stdout == job.command(program).stdout == "-2 -2\n"
    assert job.calls() == CALLS
    assert [job.rows()[path]["kind"] for path in ("solve", "io")] == ["region", "range"]
    assert job.report()["notes"] == [] and len(said(done)) == 1
    assert not list(job.output.rglob(".matched"))


def test_every_mark_reaches_roctx_once(job, program, sdk, said):
    command = ["run", "--instrument", "nvtx", "--tools", "roctx", "--", program]
    calls = said(job.cli(*command, PYROCTX_ROCTX_LIBRARY=sdk), "sdk: ")
    assert calls == [
        *("push solve", "push wide é€😀", "mark half", "pop"),
        *["push aten::mm", "push aten::empty", "pop", "pop"] * 300,
        *["push XlaPass:#name=dce,module=f#", "pop"] * 2,
        *("push a, seq = b", "pop", "push refine", "pop", "start io", "push worker", "stop", "pop"),
        *("push in a payload", "pop", "push init", "pop", "start inline", "stop", "mark inline"),
        "pop",
    ]


def test_a_library_and_a_child_report_once_beside_our_own_connectors(job, run, libroctx, said):
    source = """
        with pyroctx.region("python"):
            native.solve()
        subprocess.run(sys.argv[1])
    """
    options = ["--instrument", "roctx", "--tools", "timer,nvtx,roctx"]
    done = run(source, *options, PYROCTX_ROCTX_LIBRARY=libroctx)
    inside = {f"python/{path}": calls for path, calls in CALLS.items() if "solve" in path}
    assert job.calls() == {**CALLS, **inside, "python": 1, "io": 2, "inline": 2, "worker": 2}
    assert job.report()["notes"] == [] and len(said(done)) == 1


def test_native_ends_close_only_their_own_and_change_no_level(job, run):
    source = """
        levels = [pyroctx.range_push("own")]
        io = pyroctx.range_start("io")
        native.pop(), native.end(io), native.end(0)
        native.push(b"native")
        levels += [pyroctx.range_push("inner"), pyroctx.range_pop()]
        native.pop()
        native.overlap()
        with pyroctx.region("still inside"):
            pass
        levels += [pyroctx.range_pop()]
        pyroctx.pause(), native.push(b"paused"), pyroctx.resume()
        native.push(b"resumed"), native.pop(), native.pop()
        print(levels)
    """
    assert run(source).stdout == "[0, 1, 1, 0]\n"
    rows = job.rows()
    assert rows.keys() == {
        *("own", "own/native", "own/native/inner", "own/still inside", "io", "resumed"),
        *("own/first", "own/first/second", "own/second", "own/second/third"),
    }
    assert [path for path, row in rows.items() if row.get("unclosed")] == ["io"]
    assert len(job.report()["notes"]) == 2  # of that range, and of the first pop


def test_pythons_marks_and_native_ones_arrive_once_each(job, run):
    pytest.importorskip("nvtx")
    source = """
        import nvtx
        with nvtx.annotate("python"):
            native.push(b"native"), nvtx.push_range("pushed"), nvtx.pop_range(), native.pop()
    """
    run(source)
    assert job.calls() == {"python": 1, "python/native": 1, "python/native/pushed": 1}


def test_a_record_function_that_aten_pushes_too_arrives_once(job, run):
    """A CPU build has no emit_nvtx, so its push and pop are planted where ATen makes them."""
    pytest.importorskip("torch")
    source = """
        import torch
        ops = torch.ops.profiler
        enter = ops._record_function_enter_new
        def entered(name, arguments):
            native.push(f"{name}, op_id = 1".encode())
            return enter(name, arguments)
        ops._record_function_enter_new = entered
        with torch.profiler.record_function("recorded"):
            native.push(b"aten::mm, seq = 0, op_id = 2"), native.pop()
        native.pop()
        native.push(b"next"), native.pop()
    """
    run(source)
    assert job.calls() == {"recorded": 1, "recorded/aten::mm": 1, "next": 1}
    assert job.report()["notes"] == []


def test_a_python_tool_hears_a_thread_that_marks_while_the_gil_is_held(job, run):
    job.write("ears.py", "import pyroctx\n@pyroctx.hookimpl\ndef end_region(name): print(name)")
    source = "ctypes.PyDLL(native._name).wait_for_thread()"
    assert run(source, "--tools", "ears.py", timeout=120).stdout == "no GIL\n"


def test_forks_and_exit_are_safe_while_a_thread_marks(job, run, program):
    job.cli("run", "--instrument", "nvtx", "--", program, 5)
    calls = job.calls()
    assert (calls["racer"], calls["child"], calls["around"]) == (4, 5, 1) and calls["busy"]
    source = """
        native.mark_for_ever()
        native.push(b"around")
        if not os.fork():
            native.pop(), native.push(b"child"), native.pop()
            sys.exit()
        os.wait()
        native.pop()
    """
    run(source)
    calls = job.calls()
    assert (calls["child"], calls["around"]) == (1, 1) and calls["brief"]


def test_a_cell_hears_only_its_own_marks_and_leaves_no_variable(job, program, said):
    pytest.importorskip("IPython")
    source = """
from IPython.core.interactiveshell import InteractiveShell
from pyroctx.integrations import ipython
ipython.display = lambda report: print(["/".join(row["path"]) for row in report], report.notes)
shell = InteractiveShell.instance(user_ns={"native": native})
shell.run_line_magic("load_ext", "pyroctx")
cell = lambda text: shell.run_cell_magic("pyroctx", "--instrument nvtx", text)
cell("native.push(b'first'), native.pop()")
with pyroctx.session() as between:
    native.push(b"unheard")
print(list(between.report()), [name for name in os.environ if "NVTX" in name])
cell("native.push(b'second'), native.pop(), native.pop()")
cell("pass")
"""
    done = job.run(HEAD + source, program, IPYTHONDIR=job.folder)
    assert done.stdout.splitlines() == ["['first'] []", "[] []", "['second'] []", "[] []"]
    assert said(done) == ["'nvtx' matched nothing: the program made no such marks."]


@pytest.mark.parametrize("comes", ["before", "after"])
def test_another_profiler_keeps_nvtx_and_gets_one_note(job, run, said, comes):
    theirs = job.compile(HERE.parent / "nvtx_injection.c", "injection.so")
    source = f"""
        ctypes.CDLL(None).setenv(b"NVTX_INJECTION64_PATH", {bytes(theirs)}, 1)
        with pyroctx.region("python"):
            native.push(b"native"), native.pop()
        subprocess.run([sys.executable, "-c", ""])
    """
    done = run(source, **{"NVTX_INJECTION64_PATH": theirs} if comes == "before" else {})
    assert done.stdout == "push native\npop\n"
    assert job.calls() == {"python": 1}
    note, _table = said(done)
    assert "another profiler" in note and str(theirs) in note


def test_a_command_that_makes_no_mark_is_told_so(job, said):
    done = job.cli("run", "--instrument", "nvtx, ROCTX", "--", "true", NVTX_INJECTION64_PATH="")
    assert said(done) == [
        f"'{name}' matched nothing: the program made no such marks." for name in ("nvtx", "roctx")
    ]
