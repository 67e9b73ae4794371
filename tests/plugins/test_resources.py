"""The resources tool, against planted truths and the kernel's own counts in the same process."""

import ctypes
import gc
import json
import os
import signal
import textwrap
from pathlib import Path

import pytest
from pytest import approx

import pyroctx

TIMES = ("user_ns", "sys_ns", "runnable_ns", "blocked_ns")
FIGURES = (*TIMES, "page_faults", "read_bytes", "written_bytes", "resident_change_bytes")
MS = 10**6

PRELUDE = """
import contextlib, json, mmap, os, resource, threading, time
from pyroctx import region

def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(5000))

def read(size):
    with open("/dev/zero", "rb", 0) as zeros:
        zeros.read(size)

def touch(size):
    block = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    block.madvise(mmap.MADV_NOHUGEPAGE)
    for at in range(0, size, mmap.PAGESIZE):
        block[at] = 1
    return block

def warm_up():
    "Until the tool keeps its descriptors open."
    for _ in range(100):
        with region("warm"):
            time.sleep(1e-5)

def descriptors():
    return len(os.listdir("/proc/self/fd")) - 1

def in_threads(count, work):
    threads = [threading.Thread(target=work) for _ in range(count)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
"""


def run(job, source, tools="timer,resources", **keywords):
    return job.run(PRELUDE + textwrap.dedent(source), tools=tools, **keywords)


def cpu(row):
    return row["user_ns"] + row["sys_ns"]


@pytest.fixture
def perf_events():
    """Skips where the kernel allows none."""
    attributes = (ctypes.c_uint64 * 8)(1 | 64 << 32, 5, 0, 0, 0, 0x60)  # minor faults, user mode
    number = {"x86_64": 298, "aarch64": 241}[os.uname().machine]
    if (opened := ctypes.CDLL(None).syscall(number, attributes, 0, -1, -1, 0)) < 0:
        pytest.skip("this machine has no perf events")
    os.close(opened)


def event(row, name):
    """A plain user gets only user mode."""
    return row[name] if name in row else row[f"{name}.u"]


def test_planted_work_and_sleep_add_up_to_the_time(job):
    source = """
        with region("both"):
            with region("sleep"):
                time.sleep(0.2)
            with region("work"):
                spin(0.2)
            for _ in range(200):
                with region("naps"):
                    time.sleep(0.001)
                with region("empty"):
                    pass
    """
    run(job, source)
    rows = job.rows()
    for row in rows.values():
        assert sum(row[key] for key in TIMES) == row["total_ns"]
    assert rows["both/sleep"]["blocked_ns"] >= 190 * MS and cpu(rows["both/sleep"]) < 10 * MS
    assert rows["both/naps"]["blocked_ns"] >= 180 * MS
    assert cpu(rows["both/work"]) == approx(200 * MS, rel=0.05)
    assert rows["both/work"]["blocked_ns"] < 10 * MS
    assert rows["both"]["blocked_ns"] >= 380 * MS


def test_it_agrees_with_getrusage(job):
    source = """
        def usage():
            time.thread_time()  # brings the kernel's count up to date
            return resource.getrusage(resource.RUSAGE_THREAD)

        truth = {}
        for name, work in {
            "user": lambda: spin(0.4),
            "system": lambda: [os.urandom(10**6) for _ in range(100)] and None,
            "faults": lambda: touch(40_000_000).close(),
        }.items():
            def measure():
                with region(name):
                    first = usage()
                    work()
                    last = usage()
                truth[name] = [b - a for a, b in zip(first, last)]
            in_threads(1, measure)  # getrusage splits the time by all of a thread's past
        print(json.dumps(truth))
    """
    truth, rows = json.loads(run(job, source).stdout), job.rows()
    for name, (user, system, _, _, _, _, minor, major, *_) in truth.items():
        assert cpu(rows[name]) == approx((user + system) * 1e9, rel=0.02, abs=MS)
        assert rows[name]["sys_ns"] == approx(system * 1e9, abs=0.1 * cpu(rows[name]) + 12 * MS)
        assert rows[name]["page_faults"] == approx(minor + major, abs=30)
    assert rows["faults"]["page_faults"] >= 40_000_000 // os.sysconf("SC_PAGESIZE")


@pytest.mark.unsanitized  # its allocator's page faults are system time
def test_short_regions_that_take_turns_keep_their_own_system_time(job):
    source = """
        end = time.thread_time() + 1
        while time.thread_time() < end:
            with region("user"):
                sum(range(20_000))
            with region("system"):
                os.urandom(100_000)
    """
    run(job, source)
    rows = job.rows()
    assert rows["user"]["user_ns"] > 0.8 * cpu(rows["user"])
    assert rows["system"]["sys_ns"] > 0.8 * cpu(rows["system"])


def test_oversubscription_is_time_waiting_for_a_core(job):
    source = """
        def waited():
            with open("/proc/thread-self/schedstat") as file:
                return int(file.read().split()[1])

        def compete(parent):
            while os.getppid() == parent:
                pass
            os._exit(0)

        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        parent = os.getpid()
        rivals = [os.fork() or compete(parent) for _ in range(3)]
        with region("crowded"):
            before = waited()
            spin(0.15)
            time.sleep(0.1)
            print(waited() - before)
        for rival in rivals:
            os.kill(rival, 9)
    """
    waited, row = int(run(job, source).stdout), job.rows()["crowded"]
    assert row["runnable_ns"] > 2 * cpu(row) and row["runnable_ns"] >= 0.95 * waited
    assert row["blocked_ns"] == approx(100 * MS, abs=0.05 * row["total_ns"])


@pytest.mark.parametrize("tools", ["resources", "resources,timer,resources"])
def test_bytes_are_exact_and_none_are_its_own(job, tools):
    source = """
        import pyroctx
        source, sink = os.open("/dev/zero", os.O_RDONLY), os.open("out", os.O_WRONLY | os.O_CREAT)
        with pyroctx.session("resources"), region("all"):
            for _ in range(1000):
                with region("read"):
                    os.read(source, 7)
                os.read(source, 100)
                with region("write"):
                    os.write(sink, b"abc")
                with region("neither"):
                    pass
    """
    run(job, source, tools)
    found = {path: (row["read_bytes"], row["written_bytes"]) for path, row in job.rows().items()}
    assert found == {
        "all": (107_000, 3000),
        "all/read": (7000, 0),
        "all/write": (0, 3000),
        "all/neither": (0, 0),
    }


@pytest.mark.unsanitized
def test_resident_change_has_python_objects_and_what_is_given_back(job):
    source = """
        with region("objects"):
            kept = [bytes(100) + bytes([n % 256]) for n in range(400_000)]
        print(len(kept) * (kept[0].__sizeof__() + 18))  # with the list's slot, and rounding
        with region("grow"):
            block = touch(80_000_000)
        with region("reserve"):
            untouched = mmap.mmap(-1, 80_000_000)
        with region("shrink"):
            block.close()
    """
    done = run(job, source)
    said, objects = done.stderr, int(done.stdout)
    change = {path: row["resident_change_bytes"] for path, row in job.rows().items()}
    assert change == approx(
        {"objects": objects, "grow": 80e6, "reserve": 0, "shrink": -80e6}, abs=6e6
    )
    assert "most resident memory added: " in said and " MB, in grow\n" in said


def test_work_in_a_pool_is_the_other_threads_and_the_table_says_whose_each_figure_is(job):
    source = """
        with region("alone"):
            spin(0.05)
        with region("outer"), region("pool"):
            in_threads(2, lambda: (spin(0.15), read(10**6)))
    """
    said, rows = run(job, source, PYROCTX_HEARTBEAT=0).stderr, job.rows()
    pool = rows["outer/pool"]
    assert pool["other_threads_ns"] == approx(300 * MS, rel=0.1)
    assert rows["alone"]["other_threads_ns"] == 0
    assert cpu(pool) < 30 * MS and pool["read_bytes"] == 0
    # On a busy machine it first waits for a core, while it starts the threads.
    assert pool["blocked_ns"] > 0 and pool["blocked_ns"] + pool["runnable_ns"] > 140 * MS
    assert "are the thread's" in said and "are the process's" in said
    assert "most work by other threads: " in said and ", in outer/pool\n" in said
    assert max(map(len, said.splitlines()[1:])) <= 120
    assert {"user", "sys", "runnable", "blocked"} <= set(said.splitlines()[1].split())


def test_alone_it_has_calls_and_time_and_sorts_by_them(job):
    run(job, "with region('a'): spin(0.001)\nwith region('b'): time.sleep(0.5)", "resources")
    rows = job.rows()
    assert [(path, row["calls"]) for path, row in rows.items()] == [("b", 1), ("a", 1)]
    assert rows["b"]["total_ns"] >= 500 * MS


def test_beside_a_sampled_resources_the_timer_keeps_its_figures(job):
    run(job, "for _ in range(100):\n with region('a'): read(10)", PYROCTX_RESOURCES_EVERY=10)
    row = job.rows()["a"]
    assert (row["calls"], row["read_bytes"]) == (100, 100)


def test_a_call_that_shares_its_thread_is_unknown_and_one_that_does_not_is_measured(job):
    source = """
        import asyncio, pyroctx

        async def waits():
            started = pyroctx.range_start("range over an await")
            with region("awaits"):
                await asyncio.sleep(0)
            pyroctx.range_stop(started)
            with region("in a task"):
                read(10)

        async def unmarked():
            read(1000)

        async def main():
            await asyncio.gather(waits(), unmarked())

        def items():
            for _ in range(2):
                with region("between yields"):
                    read(5)
                yield
            with region("yields"):
                yield
                time.sleep(0.3)

        asyncio.run(main())
        for _ in items():
            read(1000)
        started = pyroctx.range_start("range")
        read(10)
        pyroctx.range_stop(started)
        started = pyroctx.range_start("elsewhere")
        in_threads(1, lambda: pyroctx.range_stop(started))
        inside = threading.Event()

        def stays():
            with region("daemon"):
                inside.set()
                time.sleep(1000)

        threading.Thread(target=stays, daemon=True).start()
        inside.wait()
    """
    said, rows = run(job, source).stderr, job.rows()
    for path in ("awaits", "range over an await", "yields", "elsewhere", "daemon"):
        assert [rows[path][key] for key in FIGURES] == [None] * len(FIGURES), path
    for path in ("in a task", "between yields", "range"):
        assert rows[path]["read_bytes"] == 10
        assert sum(rows[path][key] for key in TIMES) == rows[path]["total_ns"]
    assert said.count("no figures for calls that await") == 1


def test_a_row_that_lacks_a_little_says_so(job):
    source = """
        import asyncio

        async def main():
            began = time.perf_counter()
            with region("mostly"):
                await asyncio.sleep(0.01)
            missed = time.perf_counter() - began
            with region("mostly"):
                time.sleep(20 * missed)

        asyncio.run(main())
    """
    said, report = run(job, source).stderr, job.report()
    assert report["resources"] == {"partial": [["mostly"]]} and "resources measured 9" in said
    assert report["rows"][0]["blocked_ns"] >= 190 * MS


def test_the_open_call_of_a_killed_job_is_unknown(job):
    source = """
        with region("open"):
            with region("done"):
                read(10)
            os.kill(os.getpid(), 9)
    """
    run(job, source, status=-signal.SIGKILL)
    rows = job.rows()
    assert (rows["open"]["read_bytes"], rows["open/done"]["read_bytes"]) == (None, 10)


@pytest.mark.parametrize("events", ["", "minor-faults"])
def test_many_threads_leave_the_program_its_descriptors(job, events):
    source = """
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
        before, barrier, seen = descriptors(), threading.Barrier(151), []

        def short():
            with region("short"):
                read(1)

        def long():
            for _ in range(40):
                with region("long"):
                    pass
            barrier.wait()
            barrier.wait()

        for _ in range(500):
            in_threads(4, short)
        watcher = threading.Thread(
            target=lambda: (barrier.wait(), seen.append(descriptors()), barrier.wait())
        )
        watcher.start()
        in_threads(150, long)
        watcher.join()
        while len(os.listdir("/proc/self/task")) > 1:
            time.sleep(0.01)
        print(seen[0] - before, descriptors() - before)
    """
    most, left = map(
        int, run(job, source, PYROCTX_RESOURCES_EVENTS=events, PYROCTX_HEARTBEAT=0).stdout.split()
    )
    assert 0 < most <= 128 // 32 + 128 // 8 * bool(events) and left == 0
    rows = job.rows()
    assert (rows["short"]["calls"], rows["short"]["read_bytes"]) == (2000, 2000)
    assert rows["long"]["calls"] == 6000


def test_a_program_with_no_descriptor_left_gets_unknown_and_then_figures_again(job):
    source = """
        resource.setrlimit(resource.RLIMIT_NOFILE, (20, 20))
        files = []
        with contextlib.suppress(OSError):
            while True:
                files.append(open("/dev/null"))
        with region("full"):
            time.sleep(0.02)
        del files
        time.sleep(0.02)
        with region("later"):
            read(10)
    """
    said, rows = run(job, source).stderr, job.rows()
    assert [rows["full"][key] for key in ("read_bytes", "blocked_ns")] == [None, None]
    assert rows["full"]["user_ns"] is not None and rows["later"]["read_bytes"] == 10
    assert "/proc/thread-self/io (Too many open files)" in said


@pytest.mark.parametrize("events", ["", "minor-faults,task-clock"])
@pytest.mark.parametrize("reused_for", ["nothing", "pipe", "file", "/proc/self/statm"])
def test_the_program_may_close_its_descriptors_and_reuse_their_numbers(job, reused_for, events):
    source = f"""
        import pyroctx
        reused_for = {reused_for!r}
        with open("file", "w") as file:
            file.write("data")
        with pyroctx.session("resources") as session:
            before = descriptors()
            warm_up()
            assert descriptors() > before
            with region("closes"):
                read(3)
                os.closerange(3, 1000)
                mine = range(20, 70) if reused_for != "nothing" else ()
                if reused_for == "pipe":
                    opened, other_end = os.pipe()
                    os.write(other_end, b"data")
                elif mine:
                    opened = os.open(reused_for, os.O_RDONLY)
                for number in mine:
                    os.dup2(opened, number)
            warm_up()
            with region("later"):
                read(10)
                block = touch(4_000_000)
        for number in mine:
            os.fstat(number)  # still open
        if reused_for in ("pipe", "file"):
            assert os.read(opened, 100) == b"data"
        print(json.dumps({{row["path"][0]: row for row in session.report()}}))
    """
    rows = json.loads(run(job, source, None, PYROCTX_RESOURCES_EVENTS=events).stdout)
    assert (rows["closes"]["read_bytes"], rows["later"]["read_bytes"]) == (3, 10)
    assert rows["later"]["resident_change_bytes"] > 2e6
    if "task-clock" in rows["later"]:
        assert rows["closes"]["task-clock"] is None and rows["later"]["task-clock"] > 0


def test_no_thread_reads_the_file_of_another_that_got_its_closed_number(job):
    source = """
        warm_up()
        read(10**6)
        with region("main"):
            os.closerange(3, 1000)
            ready, done = threading.Event(), threading.Event()
            other = threading.Thread(target=lambda: (warm_up(), ready.set(), done.wait()))
            other.start()
            ready.wait()
            read(10)
        done.set()
    """
    run(job, source)
    assert job.rows()["main"]["read_bytes"] == 10


def test_a_session_leaves_no_descriptor_open(rows):
    gc.collect()  # or an earlier test's garbage may close its descriptors meanwhile
    before = os.listdir("/proc/self/fd")
    for _ in range(2):
        with pyroctx.session("resources") as session:
            for _ in range(200):
                with pyroctx.region("a"):
                    pass
            assert len(os.listdir("/proc/self/fd")) > len(before)
        assert os.listdir("/proc/self/fd") == before and rows(session)["a"]["read_bytes"] == 0


@pytest.mark.parametrize("events", ["", "minor-faults"])
def test_a_forked_child_counts_its_own(job, events):
    source = """
        before = descriptors()
        warm_up()
        with region("parent"):
            read(1000)
            if not (child := os.fork()):
                assert descriptors() == before
                with region("child"):
                    read(5000)
                    block = touch(20_000_000)
                    spin(0.1)
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
    """
    run(job, source, PYROCTX_RESOURCES_EVENTS=events)
    parent, child = (job.rows()[name] for name in ("parent", "child"))
    # From Python 3.12, os.fork itself reads a line of /proc to count the threads.
    assert 1000 <= parent["read_bytes"] < 2000 and child["read_bytes"] == 5000
    assert cpu(child) >= 99 * MS > cpu(parent)
    assert child["resident_change_bytes"] > 18e6 > parent["resident_change_bytes"]


@pytest.fixture
def lacking(job):
    """The variables for a job on a kernel that lacks something."""
    library = job.compile(Path(__file__).with_name("resources_faults.c"), "faults.so", "-ldl")
    return lambda what: {"LD_PRELOAD": f"{os.getenv('LD_PRELOAD', '')} {library}", "LACKS": what}


@pytest.mark.parametrize(
    ("file", "holds", "unknown"),
    [
        ("schedstat", None, ["runnable_ns", "blocked_ns"]),
        ("schedstat", "0 0 0\n", ["runnable_ns", "blocked_ns"]),
        ("io", None, ["read_bytes", "written_bytes"]),
        ("statm", "", ["resident_change_bytes"]),
    ],
)
def test_what_the_kernel_lacks_is_unknown_with_one_note(job, lacking, file, holds, unknown):
    replaced = {} if holds is None else {"REPLACED": job.write("replaced", holds)}
    source = "warm_up()\nwith region('a'): spin(0.05), time.sleep(0.05)"
    said, row = run(job, source, **lacking(file), **replaced).stderr, job.rows()["a"]
    assert [key for key in FIGURES if row[key] is None] == unknown
    assert cpu(row) == approx(50 * MS, rel=0.2) and said.count(f"/{file} (") == 1


def test_perf_events_count_planted_faults_and_agree_with_getrusage(job, perf_events):
    source = """
        def work():
            with region("a"):
                block = touch(1000 * mmap.PAGESIZE)
                spin(0.05)
                time.sleep(0.05)
        in_threads(2, work)
    """
    names = " Minor_Faults; task-clock,,faults:u minor-faults\r"
    said, row = run(job, source, PYROCTX_RESOURCES_EVENTS=names).stderr, job.rows()["a"]
    assert 2000 <= event(row, "minor-faults") == row["faults.u"] <= row["page_faults"]
    assert 0.95 * cpu(row) < row["task-clock"] < row["total_ns"] - 90 * MS
    assert row["read_bytes"] == 0
    assert "minor-faults" in said.splitlines()[1] and "EVENTS" not in said


def test_an_event_that_the_machine_lacks_gets_one_warning_for_the_job(job, perf_events):
    source = """
        import subprocess, sys
        with region("a"):
            block = touch(100 * mmap.PAGESIZE)
            subprocess.run([sys.executable, "-c", "import pyroctx; pyroctx.mark('child')"])
            if not os.fork():
                os._exit(0)
            os.wait()
    """
    # No processor counts stores to its instruction cache.
    said = run(job, source, PYROCTX_RESOURCES_EVENTS="L1-icache-stores,cyles,faults").stderr
    assert said.count("L1-icache-stores") == said.count("Did you mean 'cycles'?") == 1
    report = job.report()
    [row] = report["rows"]
    assert event(row, "faults") >= 100 and not any("icache" in key for key in row)
    assert "resources could not count L1-icache-stores." in report["notes"]


def test_where_perf_events_are_forbidden_the_rest_works(job, lacking):
    variables = {"PYROCTX_RESOURCES_EVENTS": "faults", **lacking("perf")}
    assert run(job, "with region('a'): read(10)", **variables).stderr.count("forbids it") == 1
    assert job.rows()["a"]["read_bytes"] == 10


def test_too_many_events_are_refused(job):
    names = ",".join(f"r{code:x}" for code in range(17))
    assert "at most 16" in run(job, "", status=1, PYROCTX_RESOURCES_EVENTS=names).stderr


def test_a_c_program_is_measured_and_keeps_its_errno(job):
    source = """
        #include <errno.h>
        #include <fcntl.h>
        #include <pthread.h>
        #include <pyroctx.h>
        #include <unistd.h>

        static void *work(void *left_open) {
            char data[100];
            int zeros = open("/dev/zero", O_RDONLY);
            errno = EDOM;
            pyroctx_push("work");
            if (read(zeros, data, sizeof data) < 0)
                _exit(3);
            usleep(50000);
            if (!left_open)
                pyroctx_pop();
            if (errno != EDOM)
                _exit(4);
            return NULL;
        }

        int main(void) {
            pyroctx_initialize();
            work(NULL);
            pthread_t thread;
            pthread_create(&thread, NULL, work, &thread);
            return pthread_join(thread, NULL);
        }
    """
    program = job.compile(job.write("program.c", source), "program")
    said = job.command(program, tools="resources", PYROCTX_RESOURCES_EVENTS="cyles").stderr
    row = job.rows()["work"]
    assert (row["calls"], row["read_bytes"]) == (2, 200) and row["blocked_ns"] >= 90 * MS
    assert said.count("cyles") == 1 and " blocked " in said


def test_a_file_with_other_columns_is_skipped(job):
    run(job, "with region('a'): pass")
    [file] = job.output.glob("*/resources.*")
    file.write_bytes(file.read_bytes().replace(b"_cpu_ns:sum", b"_cpu_ns:max"))
    report = job.report()
    assert "not the resources tool's" in report["notes"][0] and report["rows"][0]["calls"] == 1


def test_writes_in_and_beside_a_tight_loop_go_to_their_own_regions(job):
    """Such a loop shares readings between neighbouring marks."""
    source = """
        import os, pyroctx
        null = os.open(os.devnull, os.O_WRONLY)
        with pyroctx.region("rarely inside"):
            for step in range(1, 3001):
                with pyroctx.region("before"): pass
                with pyroctx.region("writes"): step % 1000 or os.write(null, b"1234567")
                with pyroctx.region("after"): pass
        with pyroctx.region("often between"):
            for _ in range(3000):
                os.write(null, b"123")
                with pyroctx.region("after"): pass
    """
    job.run(source, tools="resources")
    assert {path: row["written_bytes"] for path, row in job.rows().items()} == {
        "rarely inside": 21,
        "rarely inside/before": 0,
        "rarely inside/writes": 21,
        "rarely inside/after": 0,
        "often between": 9000,
        "often between/after": 0,
    }
