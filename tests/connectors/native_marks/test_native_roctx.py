"""`--instrument roctx` on calls to AMD's real libroctx64."""

import shutil
from pathlib import Path

import pytest

HERE = Path(__file__).parent
CALLS = {
    "program": 1,
    "Marker start: convolution": 1,
    "Marker start: convolution/miopenConvolutionForward": 3,
}
LEVELS = "0 1 1 1 1 1 1 0\n"
HEAD = """
import ctypes, os, subprocess, sys
roctx = ctypes.CDLL(os.environ["REAL"])
push, pop = roctx.roctxRangePushA, roctx.roctxRangePop

@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint32, ctypes.c_uint32, ctypes.POINTER(ctypes.c_char_p))
def tracer(domain, operation, message):
    print(message[0].decode() if operation == 1 else "pop", end=" ")
    return 0
"""


@pytest.fixture
def build(job, libroctx):
    """The program, and the variables with which it finds the library."""
    (job.folder / "lib").mkdir()
    for name in ("libroctx64.so", "libroctx64.so.4"):
        (job.folder / "lib" / name).symlink_to(libroctx)

    def build(output, how):
        flags = ["-DBY_NAME", "-ldl"] if how == "by name" else [libroctx]
        return job.compile(HERE / "roctx_program.c", output, *flags)

    return build


@pytest.fixture
def run(job, libroctx):
    """The library is loaded before pyroctx starts."""

    def run(source, tools="timer", **keywords):
        script = job.write("job.py", source)
        return job.run(
            HEAD + script.read_text(),
            tools=tools,
            PYROCTX_INSTRUMENT="roctx",
            REAL=libroctx,
            **keywords,
        )

    return run


@pytest.mark.parametrize("how", ["linked", "by name"])
def test_a_program_with_no_python_gets_rows_and_the_same_return_values(job, build, said, how):
    program = build("program", how)
    done = job.cli("run", "--instrument", "roctx", "--", program, LD_LIBRARY_PATH="lib")
    assert done.stdout == job.command(program, LD_LIBRARY_PATH="lib").stdout == LEVELS
    assert job.calls() == CALLS and job.rows()["program"]["kind"] == "range"
    assert job.report()["notes"] == [] and len(said(done)) == 1


@pytest.mark.parametrize("how", ["linked", "by name"])
def test_a_library_that_loads_it_later_is_heard_and_so_is_a_child(job, build, how):
    build("program", how), build("program.so", how)
    source = """
        import ctypes, subprocess, pyroctx
        assert "roctx64" not in open("/proc/self/maps").read()
        with pyroctx.region("python"):
            ctypes.CDLL("./program.so").main()
        subprocess.run("./program")
    """
    job.write("job.py", source)
    done = job.cli("run", "--instrument", "roctx", "job.py", LD_LIBRARY_PATH="lib")
    assert done.stdout == LEVELS * 2
    inside = {f"python/{path}": calls for path, calls in CALLS.items() if path != "program"}
    assert job.calls() == {**CALLS, **inside, "python": 1, "program": 2}


def test_a_constructor_of_a_library_that_c_opens_is_heard(job, libroctx):
    marks = """
        int roctxRangePushA(const char *), roctxRangePop(void);
        __attribute__((constructor)) static void start(void) { roctxRangePushA("loading"); }
        __attribute__((destructor)) static void stop(void) { roctxRangePop(); }
    """
    host = """
        #include <dlfcn.h>
        int main(void) {
            for (int i = 0; i < 2; i++)
                dlclose(dlopen("./marks.so", RTLD_NOW));
        }
    """
    job.compile(job.write("marks.c", marks), "marks.so", libroctx)
    host = job.compile(job.write("host.c", host), "host", "-ldl")
    job.cli("run", "--instrument", "roctx", "--", host, LD_LIBRARY_PATH=Path(libroctx).parent)
    assert job.calls() == {"loading": 2} and job.report()["notes"] == []


def test_our_connector_on_the_same_library_doubles_no_call_and_no_level(job, build, libroctx):
    command = ["run", "--instrument", "roctx", "--tools", "timer,roctx", "--"]
    variables = {"LD_LIBRARY_PATH": "lib", "PYROCTX_ROCTX_LIBRARY": libroctx}
    assert job.cli(*command, build("program", "linked"), **variables).stdout == LEVELS
    assert job.calls() == CALLS and job.report()["notes"] == []


def test_the_connector_carries_the_calls_to_the_sdks_library(job, build, sdk, said):
    command = ["run", "--instrument", "roctx", "--tools", "roctx", "--", build("program", "linked")]
    done = job.cli(*command, LD_LIBRARY_PATH="lib", PYROCTX_ROCTX_LIBRARY=sdk)
    assert said(done, "sdk: ") == [
        *("mark created", "start program", "push Marker start: convolution"),
        *["push miopenConvolutionForward", "pop"] * 3,
        *("pop", "stop"),
    ]
    [note] = said(done)
    assert note.startswith(f"calls to {sdk} are not heard")


@pytest.mark.parametrize("tools", ["timer", "timer,roctx"])
def test_native_ends_close_only_their_own_in_each_copy(job, run, libroctx, tools):
    shutil.copy(libroctx, job.folder / "libroctx64-of-torch.so")
    source = """
        import pyroctx
        other = ctypes.CDLL("./libroctx64-of-torch.so")
        first, second = roctx.roctxRangeStartA(b"first"), other.roctxRangeStartA(b"second")
        assert first == second
        roctx.roctxRangeStop(first), roctx.roctxRangeStop(first), roctx.roctxRangeStop(0)
        with pyroctx.region("own"):
            other.roctxRangePop()
            push(b"native"), push(None), pop(), pop()
        pyroctx.range_push("left open")
    """
    run(source, tools)
    rows = job.rows()
    assert {path: row["calls"] for path, row in rows.items()} == dict.fromkeys(
        ["first", "second", "own", "own/native", "own/native/", "left open"], 1
    )
    assert {path for path, row in rows.items() if row.get("unclosed")} == {"second", "left open"}


def test_a_range_may_stay_open_while_very_many_come_and_go(job, run):
    source = """
        import pyroctx
        long = [roctx.roctxRangeStartA(b"long") for _ in range(200)]
        for _ in range(70_000):
            roctx.roctxRangeStop(roctx.roctxRangeStartA(b"brief"))
        for each in long:
            roctx.roctxRangeStop(each)
    """
    run(source)
    assert job.calls() == {"long": 200, "brief": 70_000} and job.report()["notes"] == []


def test_a_tracer_that_came_first_keeps_every_call(job, run, said):
    source = """
        roctx.roctxRegisterTracerCallback(tracer)
        import pyroctx
        with pyroctx.region("own"):
            push(b"native"), pop(), push(b"again"), pop()
    """
    done = run(source, "timer,roctx")
    assert done.stdout == "own native pop again pop pop "
    assert job.calls() == {"own": 1}
    note, _table = said(done)
    assert "another profiler" in note


def test_a_tracer_that_comes_later_has_the_calls_until_it_leaves(job, run, said):
    source = """
        import pyroctx
        push(b"before")
        roctx.roctxRegisterTracerCallback(tracer)
        push(b"theirs"), pop(), pop(), push(b"across")
        roctx.roctxRegisterTracerCallback(None)
        push(b"after"), pop(), pop()
    """
    done = run(source, "timer,roctx")
    assert done.stdout == "theirs pop pop across "
    assert job.calls() == {"before": 1, "after": 1} and job.report()["notes"] == []
    assert "another profiler" in said(done)[0]


def test_a_tracer_that_goes_round_us_is_noticed_at_the_end(run, said):
    source = """
        register = roctx.roctxRegisterTracerCallback
        import pyroctx
        register(tracer)
        push(b"theirs"), pop()
    """
    done = run(source)
    assert done.stdout == "theirs pop "
    assert "another profiler" in said(done)[0]
