"""The machine or the program misbehaves. The program must not notice us, nor the report lie."""

import os
import random
import re
import signal
import subprocess
import sys
import time

import pytest

import pyroctx

RECORDING = "timer,memory,trace"
WORK = """
    import pyroctx
    for number in range(3000):
        with pyroctx.region(f"step {number % 1500}"):
            pass
    with pyroctx.region("last"):
        import time; time.sleep(0.05)
    print("done")
"""


def table_has_last_step(stderr):
    return re.search(r"(?m)^last +region +1 ", stderr) is not None


def test_sigkill_at_200_random_moments(job):
    # Each child counts, in shared memory, a call that it is about to end and one that it has ended.
    source = """
        import mmap, os, random, signal, time
        import pyroctx

        random.seed(1)
        for trial in range(200):
            counts = memoryview(mmap.mmap(-1, 16)).cast("Q")
            child = os.fork()
            while not child:
                with pyroctx.region(f"trial {trial}"), pyroctx.region(str(counts[0] % 700)):
                    pyroctx.allocate("block", 8, 100)
                    pyroctx.deallocate("block", 8, 100)
                    counts[0] += 1
                counts[1] += 1
            time.sleep(random.random() * 0.01)
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
            print(counts[1], counts[0])
        os._exit(0)
    """
    truth = [
        tuple(map(int, line.split()))
        for line in job.run(source, tools=RECORDING).stdout.splitlines()
    ]
    report = job.report()
    assert not [note for note in report["notes"] if "skipped" in note]
    calls = {row["path"][0]: row["calls"] for row in report["rows"] if len(row["path"]) == 1}
    for trial, (ended, about_to) in enumerate(truth):
        assert ended <= calls.get(f"trial {trial}", 0) <= about_to
    assert len(truth) == 200 and sum(ended for ended, _ in truth) > 0
    job.cli("export", job.output, "--format", "chrome", "--output", "trace.json")


def test_sigkill_during_start_up_leaves_nothing_unreadable(job):
    draw = random.Random(2)
    for _ in range(5):
        with job.start("import pyroctx, time; time.sleep(60)", tools=RECORDING) as process:
            while not job.output.exists():
                time.sleep(0.0002)
            time.sleep(draw.random() * 0.002)
            process.kill()
        assert "skipped" not in job.cli("report", status=None).stdout
        subprocess.run(["rm", "-r", job.output], check=True)


@pytest.fixture
def mounted(job):
    """Runs a program with a small file system of its own at ./disk."""

    def run(options, source, **keywords):
        (job.folder / "disk").mkdir(exist_ok=True)
        script = f'mount -t tmpfs -o {options} none disk && exec "$@"'
        prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
        if job.command(*prefix, "true", status=None).returncode:
            pytest.skip("this machine lets us mount no file system")
        program = job.write("job.py", source)
        return job.command(
            *prefix, sys.executable, program, PYROCTX_OUTPUT_DIR="disk/out", **keywords
        )

    return run


@pytest.mark.parametrize(
    ("options", "cause"),
    [("size=4k", "No space left"), ("size=200k", "No space left"), ("ro", "Read-only")],
)
def test_a_full_or_read_only_disk_gets_one_warning_and_the_whole_table(mounted, options, cause):
    done = mounted(options, WORK, tools=RECORDING)
    assert done.stdout == "done\n"
    assert done.stderr.count(cause) == 1
    assert table_has_last_step(done.stderr)


def test_a_limit_on_file_size_does_not_kill_the_program(job):
    limit = """
    import resource, signal
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))"""
    done = job.run(limit + WORK, tools=RECORDING, PYTHONDONTWRITEBYTECODE=1)
    assert done.stderr.count("File too large") == 1 and table_has_last_step(done.stderr)
    assert any("could not be written" in note for note in job.report()["notes"])


def test_an_output_folder_that_is_a_file(job):
    job.write("file", "")
    done = job.run(WORK, tools=RECORDING, PYROCTX_OUTPUT_DIR="file")
    assert done.stderr.count("Not a directory") == 1 and table_has_last_step(done.stderr)


@pytest.mark.parametrize("later", ["", WORK])
def test_an_output_folder_that_is_deleted(job, later):
    source = """
    import shutil, pyroctx
    with pyroctx.region("early"):
        import time; time.sleep(0.05)
        shutil.rmtree("pyroctx-out")
    """
    done = job.run(source + later, tools=RECORDING)
    assert re.search(r"(?m)^early +region +1 ", done.stderr)
    assert table_has_last_step(done.stderr) == bool(later)


def test_chdir(job):
    (job.folder / "elsewhere").mkdir()
    job.run("\n    import os, pyroctx; os.chdir('elsewhere')" + WORK, tools=RECORDING)
    assert job.calls()["step 1499"] == 2
    assert list((job.folder / "elsewhere").iterdir()) == []


def test_a_working_folder_that_is_gone(job):
    source = "\n    import os; os.mkdir('gone'); os.chdir('gone'); os.rmdir('../gone')"
    assert table_has_last_step(job.run(source + WORK, tools="timer").stderr)


@pytest.mark.parametrize(
    "closing",
    [
        "sys.stderr.close()",
        "os.close(2)",
        "sys.stderr = None",
        "os.dup2(os.open('/dev/full', os.O_WRONLY), 2)",
        "r, w = os.pipe(); os.close(r); os.dup2(w, 2)",
        "r, w = os.pipe(); os.close(r); os.dup2(w, 2); signal.signal(13, signal.SIG_DFL)",
    ],
)
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_closed_stderr(job, closing, unbuffered):
    source = f"\n    import os, signal, sys, pyroctx; {closing}" + WORK
    done = job.run(source, tools="timer,logger", PYTHONUNBUFFERED=unbuffered)
    assert done.stdout == "done\n"
    assert job.calls()["last"] == 1


def test_a_low_limit_on_open_files(job):
    source = """
    import os, resource, pyroctx
    resource.setrlimit(resource.RLIMIT_NOFILE, (16, 16))
    taken = []
    try:
        while True:
            taken.append(os.open("/dev/null", os.O_RDONLY))
    except OSError:
        assert len(taken) == 13, "pyroctx keeps no descriptor"
    """
    done = job.run(source + WORK + "    os.closerange(3, 16)", tools=RECORDING)
    assert done.stdout == "done\n" and table_has_last_step(done.stderr)
    # With no descriptor left at exit there can be no table, but nor is there a traceback.
    assert "Traceback" not in job.run(source + WORK, tools=RECORDING).stderr


COUNTING = """
    import pyroctx
    class Counting:
        @pyroctx.hookimpl
        def end_region(self, name, elapsed_ns):
            sum(range(50))
"""


def test_fork_while_other_threads_emit(job):
    job.write("counting.py", COUNTING)
    source = """
        import itertools, os, threading, warnings
        import numpy as np
        import pyroctx
        warnings.simplefilter("ignore", DeprecationWarning)

        stop = False
        def emit():
            for number in itertools.takewhile(lambda _: not stop, itertools.count()):
                with pyroctx.region(f"busy {number % 5000}"):
                    pyroctx.range_stop(pyroctx.range_start("range"))
                    np.ones(100)

        threads = [threading.Thread(target=emit) for _ in range(3)]
        [thread.start() for thread in threads]
        with pyroctx.region("parent"):
            for _ in range(40):
                if not (child := os.fork()):
                    with pyroctx.region("child"):
                        pyroctx.range_stop(pyroctx.range_start("child range"))
                        np.ones(100)
                    os._exit(0)
                assert os.waitpid(child, 0)[1] == 0
        stop = True
    """
    job.run(source, tools=f"{RECORDING},counting.py")
    calls = job.calls()
    assert (calls["parent"], calls["child"], calls["child range"]) == (1, 40, 40)


def test_a_forked_child_that_returns_counts_nothing_of_its_parents(job):
    source = """
        import os, pyroctx
        pyroctx.range_stop(pyroctx.range_start("before"))
        open_range = pyroctx.range_start("range")
        with pyroctx.region("both"):
            if child := os.fork():
                os.waitpid(child, 0)
        pyroctx.range_stop(open_range)
        with pyroctx.region("after"):
            pass
    """
    said = job.run(source, tools="timer").stderr
    assert said.count("calls") == 1 and "dropped" not in said
    assert job.calls() == {"before": 1, "range": 1, "both": 1, "after": 2}


def test_ten_thousand_short_threads(job):
    source = """
        import threading, pyroctx
        def work():
            with pyroctx.region("a"), pyroctx.region("b"):
                pass
        for _ in range(10_000):
            thread = threading.Thread(target=work)
            thread.start()
            thread.join()
    """
    job.run(source, tools=RECORDING)
    assert job.calls() == {"a": 10_000, "a/b": 10_000}
    assert sum(file.stat().st_size for file in job.output.glob("*/*")) < 30e6


@pytest.mark.parametrize("hook", ["sum(range(50))", "import time; time.sleep(60)"])
def test_daemon_threads_at_shutdown(job, hook):
    job.write("counting.py", COUNTING.replace("sum(range(50))", hook))
    source = """
        import threading, time
        import numpy as np
        import pyroctx
        def emit():
            while True:
                with pyroctx.region("daemon"):
                    np.ones(1000)
        for _ in range(4):
            threading.Thread(target=emit, daemon=True).start()
        time.sleep(0.1)
    """
    for _ in range(3):
        done = job.run(source, tools=f"counting.py,{RECORDING}", timeout=50)
        assert "Traceback" not in done.stderr and job.calls()["daemon"] > 0


def test_regions_in_signal_handlers_and_finalizers(make_recorder):
    class Garbage:
        def __init__(self):
            self.cycle = self

        def __del__(self):
            with pyroctx.region("finalizer"):
                pass

    def on_signal(number, frame):
        with pyroctx.region("handler"):
            pass

    previous = signal.signal(signal.SIGPROF, on_signal)
    signal.setitimer(signal.ITIMER_PROF, 0.001, 0.001)
    try:
        with pyroctx.session("timer", recorder := make_recorder()) as session:
            for _ in range(30_000):
                with pyroctx.region("main"):
                    Garbage()
            os.kill(os.getpid(), signal.SIGPROF)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)
    stack = []
    for event in recorder.stream():
        if event[0] == "+":
            stack.append(event[1:])
        else:
            assert stack.pop() == event[1:]
    calls = {tuple(row["path"]): row["calls"] for row in session.report()}
    assert not stack and calls["main",] == 30_000 and calls["handler",] >= 1
    assert sum(calls.values()) * 2 == len(recorder.events)


def test_recursion_until_python_stops_it(job):
    job.write("counting.py", COUNTING)
    source = """
        import sys, pyroctx
        sys.setrecursionlimit(6000)
        def recurse():
            with pyroctx.region("r"):
                recurse()
        try:
            recurse()
        except RecursionError:
            print(pyroctx.range_push("after"), pyroctx.range_pop())
    """
    done = job.run(source, tools=f"{RECORDING},counting.py")
    assert done.stdout == "0 0\n"
    rows = job.rows()
    assert rows["after"]["calls"] == 1 and rows["(overflow)"]["calls"] > 5000
    assert "unclosed" not in done.stderr


@pytest.mark.unsanitized
def test_ten_million_events_leak_nothing(job):
    source = """
        import sys, pyroctx

        class Tool:
            @pyroctx.hookimpl
            def end_parallel(self, name, kind, device, kernel_id, time_ns, thread_id, elapsed_ns):
                pass

            @pyroctx.hookimpl
            def deallocate(self, name, space, address, nbytes):
                pass

        label = "".join(["la", "bel"])

        @pyroctx.region(label)
        def generator():
            yield

        def emit(rounds):
            for _ in range(rounds):  # 14 events a round
                with pyroctx.region(label), pyroctx.kernel(label, device=label):
                    pyroctx.range_push(label)
                    pyroctx.range_stop(pyroctx.range_start(label))
                    pyroctx.mark(label)
                    pyroctx.allocate(label, 8, 1000)
                    pyroctx.deallocate(label, 8, 1000)
                    pyroctx.range_pop()
                    list(generator())
                    pyroctx.mark(label)

        def usage():
            pages = int(open("/proc/self/statm").read().split()[1])
            return sys.getrefcount(label), sys.getrefcount(None), sys.getallocatedblocks(), pages

        with pyroctx.session(Tool, "timer", "memory"):
            emit(10_000)
            before = usage()
            emit(715_000)
            print(*(after - first for first, after in zip(before, usage())))
    """
    references, nones, blocks, pages = map(int, job.run(source).stdout.split())
    assert references == 0 and abs(nones) < 100 and blocks < 100 and pages < 250
