"""pyroctx.h from programs with no Python in them, and the helper process that serves them."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from pyroctx.hooks.standalone.installation import BUS

HEADERS = "errno fcntl pthread pyroctx signal stdio stdlib sys/wait unistd"
COUNTER = """
    import collections, os, pyroctx
    counts = collections.Counter()
    @pyroctx.hookimpl
    def begin_region(): counts["begin"] += 1
    @pyroctx.hookimpl
    def end_region(): counts["end"] += 1
    @pyroctx.hookimpl
    def finalize(): print("heard", counts["begin"], counts["end"])
"""


def build(job, main, before=""):
    includes = "".join(f"#include <{name}.h>\n" for name in HEADERS.split())
    region = "static void region(const char *name) { pyroctx_push(name); pyroctx_pop(); }"
    source = f"{includes}{region}\n{before}\nint main(void) {{ {main} }}"
    return job.compile(job.write("program.c", source), "program")


def test_the_examples_run_as_their_comments_say(job, root):
    for name in ("marks.c", "slow.c"):
        text = Path(shutil.copy(root / "examples/c" / name, job.folder)).read_text()
        commands = [line[7:] for line in text.splitlines() if line.startswith(" *     ")]
        done = job.command("sh", "-ec", "\n".join(commands))
        assert done.stdout == "14.392727\n"
    assert "slow" in done.stderr
    assert job.calls() == {"solve": 1, "solve/step": 10, "output": 1}
    assert job.rows()["solve/step"]["slow_calls"] == 10
    refused = job.command("./marks", tools="slow.so", PYROCTX_SLOW_LIMIT_NS="x", status=2)
    assert refused.stderr == "pyroctx: tool 'slow': PYROCTX_SLOW_LIMIT_NS must be a whole number\n"


def test_the_header_is_clean_cpp(job):
    source = job.write(
        "program.cpp", "#include <pyroctx.h>\nint main() { return pyroctx_pop() + 1; }"
    )
    compile_flags, link = (job.cli("c-flags", step).stdout.split() for step in ("compile", "link"))
    job.command("c++", "-Wall", "-Wextra", "-pedantic", "-Werror", "-c", source, *compile_flags)
    job.command("c++", "program.o", *link)
    job.command("./a.out")


@pytest.mark.parametrize("tools", [None, "", "none", " Off ", ","])
def test_with_no_tools_levels_are_kept_and_nothing_is_written(job, tools):
    main = """pyroctx_initialize(); pyroctx_push("a"); int level = pyroctx_push(NULL);
        printf("%d %d", level, pyroctx_enabled()); pyroctx_finalize();"""
    done = job.command(build(job, main), tools=tools)
    assert (done.stdout, done.stderr, job.output.exists()) == ("1 0", "", False)


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"tools": "timr"}, "Did you mean 'timer'?"),
        ({"tools": "timer", "PYROCTX_INCLUDE": "("}, "PYROCTX_INCLUDE: bad value '('"),
        ({"tools": "timer,logger", "PYROCTX_LOGGER_FILE": "no/such"}, "cannot write"),
        ({"tools": "timer", "PYROCTX_PYTHON": "./none"}, "'./none': No such file"),
        ({"tools": "timer", "PYROCTX_PYTHON": "false"}, "Set PYROCTX_PYTHON"),
    ],
)
def test_a_wrong_choice_stops_the_program_at_start_up(job, variables, cause):
    done = job.command(build(job, 'pyroctx_initialize(); puts("ran");'), status=2, **variables)
    assert cause in done.stderr
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)


@pytest.mark.parametrize("folder", ["python3.99", "python3.99t"])
def test_the_python_beside_an_installed_library_is_found(job, folder):
    prefix = job.folder / "env"
    hooks = prefix / f"lib/{folder}/site-packages/pyroctx/hooks"
    hooks.mkdir(parents=True)
    shutil.copy(BUS, hooks)
    job.write("env/bin/python3.99", f'#!/bin/sh\necho used\nexec {sys.executable} "$@"').chmod(
        0o755
    )
    program = build(job, 'pyroctx_initialize(); region("a");')
    assert job.command(program, tools="timer", LD_LIBRARY_PATH=hooks).stderr.startswith("used\n")
    assert job.calls() == {"a": 1}


def test_the_program_cannot_notice_the_helper(job):
    job.write(
        "nosy.py",
        """
        import pyroctx, sys
        @pyroctx.hookimpl
        def initialize(run): print("read", repr(sys.stdin.read()), "for", run.pid)
    """,
    )
    main = """
        signal(SIGCHLD, die); signal(SIGINT, SIG_IGN);
        int ends[2]; char byte;
        if (pipe(ends)) return 1;
        pyroctx_initialize(); pyroctx_initialize();
        close(ends[1]);
        if (read(ends[0], &byte, 1) != 0 || wait(NULL) != -1 || errno != ECHILD) return 1;
        kill(0, SIGINT);
        region("a");
        printf("%c %d", getchar(), getpid());
        pyroctx_finalize(); pyroctx_finalize();
    """
    program = build(job, main, "static void die(int number) { _exit(number); }")
    done = job.command(program, tools="timer,nosy.py", input="x", start_new_session=True)
    typed, pid = done.stdout.split()
    assert typed == "x"
    assert done.stderr.startswith(f"read '' for {pid}\npyroctx: 1 process")


def test_python_tools_hear_threads_in_order_with_the_programs_times(job):
    job.write(
        "check.py",
        """
        import collections, pyroctx
        stacks, counts = collections.defaultdict(list), collections.Counter()
        @pyroctx.hookimpl
        def begin_region(name, thread_id, time_ns): stacks[thread_id].append((name, time_ns))
        @pyroctx.hookimpl
        def end_region(name, thread_id, time_ns, elapsed_ns):
            assert stacks[thread_id].pop() == (name, time_ns - elapsed_ns)
            counts[name] += elapsed_ns
        @pyroctx.hookimpl
        def finalize(): print(len(stacks), counts["outer"])
    """,
    )
    work = """static void *work(void *nothing) {
        for (int i = 0; i < 5000; i++) { pyroctx_push("outer"); region("inner"); pyroctx_pop(); }
        return nothing; }"""
    main = """pyroctx_initialize(); pthread_t other; pthread_create(&other, NULL, work, NULL);
        work(NULL); pthread_join(other, NULL);"""
    done = job.command(build(job, main, work), tools="check.py,timer", PYROCTX_STRICT=1)
    assert done.stderr.split()[:2] == ["2", str(job.rows()["outer"]["total_ns"])]


def test_a_stuck_plugin_costs_counted_events_and_never_holds_the_program(job):
    stuck = """
    import time
    @pyroctx.hookimpl
    def mark():
        while not os.path.exists("done"): time.sleep(0.01)
    """
    job.write("counter.py", COUNTER + stuck)
    main = """pyroctx_initialize(); pyroctx_mark("stall"); pyroctx_push("all");
        for (int i = 0; i < 300000; i++) region("a");
        pyroctx_pop(); creat("done", 0600);"""
    done = job.command(build(job, main), tools="timer,counter.py")
    _, begins, ends = done.stderr.splitlines()[0].split()
    assert begins == ends
    assert f"lost {300_001 - int(begins):,} event(s)" in done.stderr
    assert job.calls()["all/a"] == 300_000


def test_the_ring_wraps_around_with_no_loss(job):
    check = """
    @pyroctx.hookimpl
    def mark(name):
        assert name == str(counts["mark"]).rjust(999_999)
        counts["mark"] += 1
        os.mkdir(name.strip())
    """
    job.write("counter.py", COUNTER + check)
    main = """pyroctx_initialize(); static char name[1000000];
        for (int i = 0; i < 80; i++) {
            int blanks = sprintf(name, "%999999d", i) - (i < 10 ? 1 : 2);
            pyroctx_mark(name);
            while (i % 10 == 9 && access(name + blanks, F_OK)) usleep(1000);
        }"""
    done = job.command(build(job, main), tools="counter.py", timeout=60)
    assert done.stderr == "heard 0 0\n"


def test_filters_apply_to_python_tools(job):
    job.write("counter.py", COUNTER)
    main = 'pyroctx_initialize(); for (int i = 0; i < 100; i++) region("a"), region("b");'
    variables = {"PYROCTX_COUNTER_EVERY": 10, "PYROCTX_EXCLUDE": "b"}
    assert job.command(build(job, main), tools="counter.py", **variables).stderr == "heard 10 10\n"


@pytest.mark.parametrize("strict", [0, 1])
def test_a_plugin_that_raises(job, strict):
    job.write("bad.py", "import pyroctx\n@pyroctx.hookimpl\ndef begin_region(): 1 / 0")
    program = build(job, 'pyroctx_initialize(); region("a"); region("a"); puts("ran");')
    done = job.command(program, tools="bad.py,timer", PYROCTX_STRICT=strict, status=strict)
    assert (done.stdout, done.stderr.count("ZeroDivisionError")) == ("ran\n", 1)
    assert job.calls() == {"a": 2}


def test_the_program_outlives_its_helper(job):
    job.write("bad.py", "import os, pyroctx\n@pyroctx.hookimpl\ndef mark(): os._exit(1)")
    main = 'pyroctx_initialize(); pyroctx_mark("die"); usleep(300000); region("a");'
    done = job.command(build(job, main), tools="bad.py,timer")
    assert "the helper process ended early" in done.stderr
    assert job.calls() == {"a": 1}


def test_the_helper_outlives_a_killed_program_and_prints_its_table(job):
    job.write("counter.py", COUNTER)
    program = build(job, 'pyroctx_initialize(); region("before"); raise(SIGKILL);')
    done = job.command(program, tools="timer,counter.py", status=-signal.SIGKILL)
    assert done.stderr.startswith("heard 1 1\npyroctx: 1 process")
    assert "before" in done.stderr


def test_a_kokkos_tool_may_call_exit(job):
    source = "#include <stdlib.h>\nvoid kokkosp_profile_event(const char *name) { exit(7); }"
    tool = job.compile(job.write("quits.c", source), "quits.so")
    program = build(job, 'pyroctx_initialize(); region("a"); pyroctx_mark("quit");')
    job.command(program, tools=f"timer,{tool}", status=7, timeout=60)
    assert job.calls() == {"a": 1}


def test_a_forked_child_records_but_prints_nothing(job):
    job.write("counter.py", COUNTER)
    main = """pyroctx_initialize(); region("parent");
        if (!fork()) { region("child"); return 0; }
        wait(NULL);"""
    done = job.command(build(job, main), tools="timer,counter.py")
    assert job.calls() == {"parent": 1, "child": 1}
    assert done.stderr.startswith("heard 1 1\npyroctx: 2 processes")
    assert done.stderr.count("pyroctx: ") == 1


def test_closed_and_reused_descriptors(job):
    main = """close(0); close(1); close(2); pyroctx_initialize(); region("a");
        for (int i = 0; i < 20; i++) close(i);
        for (int i = 0; i < 20; i++) open("own", O_WRONLY | O_CREAT, 0600);
        pyroctx_finalize();
        for (int i = 0; i < 20; i++) if (fcntl(i, F_GETFD) < 0) return 1;"""
    job.command(build(job, main), tools="timer")
    assert (job.calls(), os.path.getsize(job.folder / "own")) == ({"a": 1}, 0)


def test_the_table_is_printed_when_the_folder_cannot_be_written(job):
    program = build(job, 'pyroctx_initialize(); region("in memory"); pyroctx_push("left open");')
    done = job.command(program, tools="timer", PYROCTX_OUTPUT_DIR=job.write("file", ""))
    assert "\nin memory " in done.stderr
    assert "closed 1 unclosed" in done.stderr


def test_starting_again_is_a_new_run(job):
    main = """for (int i = 0; i < 2; i++) {
        pyroctx_initialize(); region(i ? "second" : "first"); pyroctx_finalize(); }"""
    done = job.command(build(job, main), tools="timer,logger")
    assert done.stderr.count("pyroctx: 1 process") == len(list(job.output.iterdir())) == 2


def test_ranks_share_one_run_and_one_table(job):
    program = build(job, 'pyroctx_initialize(); region("a");')
    launch = f"for rank in 0 1; do PMI_RANK=$rank PMI_SIZE=2 {program} & done; wait"
    assert "pyroctx: 2 ranks" in job.command("sh", "-c", launch, tools="timer").stderr
    assert job.calls() == {"a": 2}


def test_python_that_starts_later_feeds_the_tools_that_c_started(job):
    source = f"""
        import ctypes, os
        libc, bus, thread = ctypes.CDLL(None), ctypes.CDLL("{BUS}"), ctypes.c_ulong()
        os.environ["PYROCTX_TOOLS_LIBS"] = "timer"  # only now, or the bus would import pyroctx
        libc.pthread_create(ctypes.byref(thread), None, bus.pyroctx_initialize, None)
        libc.pthread_join(thread, None)
        import pyroctx
        with pyroctx.region("python"): pass
    """
    assert job.run(source).stderr.count("pyroctx: 1 process") == 1
    assert job.calls() == {"python": 1}
