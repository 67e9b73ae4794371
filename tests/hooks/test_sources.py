"""Sources that a third party installs, and tools that ask for sources."""

import pytest

import pyroctx
from pyroctx.hooks import Column, ConfigError

PACKAGE = """
    import pyroctx
    from pyroctx.hooks import Native, Option, Unavailable

    class Ticks:
        pyroctx_options = {"rate": Option(1, "ticks a second")}

        def start(self, options):
            print("start", options["rate"])
            pyroctx.mark("first")

        def stop(self):
            pyroctx.mark("last")
            print("stop")

    class Absent(Ticks):
        def pyroctx_check(self, options):
            raise Unavailable("there is no such device")

    class Broken:
        def start(self, options):
            raise RuntimeError("the device is on fire")

    class Buffered:
        def pyroctx_native(self, options):
            return Native("buffered.so")

    def listening_to(*sources):
        class Listener:
            pyroctx_sources = sources

            @pyroctx.hookimpl
            def mark(self, name):
                print("heard", name)

        return Listener

    OfTicks, OfAbsent = listening_to("ticks"), listening_to("absent")
    OfBroken, OfBuffered = listening_to("broken"), listening_to("buffered")
"""
BUFFERED = """
    #include <pyroctx.h>
    static int held;
    static void end(pyroctx_tool *tool, const pyroctx_event *event, uint64_t data) { held++; }
    static void flush(pyroctx_tool *tool) {
        for (; held; held--)
            pyroctx_mark("held back");
    }
    static void stop(pyroctx_tool *tool) { pyroctx_mark("closed"); }
    const char *pyroctx_tool_open(pyroctx_tool *tool) {
        *tool = (pyroctx_tool){PYROCTX_ABI, PYROCTX_SPANS, .end = end, .flush = flush};
        tool->close = stop;
        return NULL;
    }
"""


@pytest.fixture
def job(job):
    names = ("Ticks", "Absent", "Broken", "Buffered")
    job.write("extra.py", PACKAGE)
    job.write("extra-1.0.dist-info/METADATA", "Name: extra\nVersion: 1.0\n")
    job.write(
        "extra-1.0.dist-info/entry_points.txt",
        "[pyroctx.sources]\n" + "".join(f"{name.lower()} = extra:{name}\n" for name in names),
    )
    return job


def test_a_source_runs_from_the_first_tool_that_asks_to_the_last(job):
    source = """
        import pyroctx, extra
        with pyroctx.session("timer"):
            print("unasked")
        first, second = pyroctx.session(extra.OfTicks), pyroctx.session(extra.OfTicks)
        first.__enter__(), second.__enter__(), first.__exit__()
        print("one left")
        second.__exit__()
        with first: pass
    """
    whole = ["start 5", "heard first", "heard last", "stop"]
    lines = job.run(source, PYROCTX_TICKS_RATE=" 5").stdout.splitlines()
    assert lines == ["unasked", *whole[:2], "one left", *whole[2:], *whole]


def test_a_sources_options_are_checked(job):
    chosen = {"tools": "extra:OfTicks"}
    assert job.run("import pyroctx", PYROCTX_TICKS_RATE=2, **chosen).stderr == ""
    said = job.run("import pyroctx", PYROCTX_TICKS_RAET=2, **chosen).stderr
    assert "Did you mean 'PYROCTX_TICKS_RATE'" in said
    said = job.run("import pyroctx", PYROCTX_TICKS_RATE="x", status=1, **chosen).stderr
    assert "PYROCTX_TICKS_RATE: bad value 'x'" in said


@pytest.mark.parametrize(
    ("tool", "message"),
    [
        ("OfAbsent", "ofabsent cannot run here, and the job goes on without it: there is no such"),
        ("OfBroken", "source 'broken' raised, and is switched off"),
    ],
)
def test_the_job_goes_on_without_a_source_that_fails(job, tool, message):
    said = job.run("import pyroctx\nwith pyroctx.region('a'): pass", tools=f"timer,extra:{tool}")
    assert said.stderr.count(message) == 1 and job.calls() == {"a": 1}


def test_a_native_source_hands_over_what_it_holds_before_each_tool_ends(job):
    job.compile(job.write("buffered.c", BUFFERED), "buffered.so")
    source = """
        import pyroctx, extra
        with pyroctx.session(extra.OfBuffered):
            with pyroctx.session(extra.OfBuffered), pyroctx.region("a"): pass
            print("one left")
    """
    lines = job.run(source).stdout.splitlines()
    assert lines == ["heard held back"] * 2 + ["one left", "heard closed"]


def test_a_native_source_runs_inside_a_c_program(job):
    job.compile(job.write("buffered.c", BUFFERED), "buffered.so")
    source = """
        #include <pyroctx.h>
        int main(void) { pyroctx_initialize(); pyroctx_push("a"); pyroctx_pop(); }
    """
    done = job.command(job.compile(job.write("main.c", source), "main"), tools="extra:OfBuffered")
    assert done.stderr.splitlines() == ["heard held back", "heard closed"]


class Arrays:
    pyroctx_columns = {"largest_bytes": Column("bytes", "max")}

    def __init__(self, sources):
        self.pyroctx_sources = sources

    @pyroctx.hookimpl
    def allocate(self, nbytes, row):
        row.add("largest_bytes", nbytes)


@pytest.mark.parametrize("sources", [("numpy",), "numpy", [" NumPy", "numpy", ""]])
def test_a_plugin_hears_numpy_with_no_memory_tool(sources):
    import numpy as np

    with pyroctx.session(Arrays(sources)) as session, pyroctx.region("a"):
        np.empty(1000)
    assert session.report()[0]["largest_bytes"] == 8000
    with pyroctx.session(Arrays(())) as session, pyroctx.region("a"):
        np.empty(1000)
    assert session.report() == []


def test_an_unknown_source_is_refused_with_the_closest():
    message = "tool 'arrays': no source named 'nmupy'. Did you mean 'numpy'"
    with pytest.raises(ConfigError, match=message), pyroctx.session(Arrays(["nmupy"])):
        pass
    assert not pyroctx.enabled()
