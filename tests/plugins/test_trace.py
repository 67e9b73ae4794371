"""The trace tool, seen through its export to Chrome's JSON."""

import json
import random
import signal
import sys
import time
from collections import Counter

import pytest

NUMBERED = """
    import sys, pyroctx
    with pyroctx.region("main"):
        for number in range(int(sys.argv[1])):
            with pyroctx.region(str(number % 97)):
                pass
"""


def exported(job):
    done = job.cli("export", "--format", "chrome", "-o", "-")
    assert "damaged" not in done.stderr
    return [event for event in json.loads(done.stdout)["traceEvents"] if event["ph"] != "M"]


def dropped(job):
    return job.report()["trace"]["dropped_events"]


def size_on_disk(job):
    [file] = job.output.glob("*/trace.*")
    return file.stat().st_size


def test_a_run_ends_with_the_command_that_exports_it(job):
    done = job.run(NUMBERED, 3, tools="trace", PYROCTX_OUTPUT_DIR="my runs")
    assert done.stdout == "" and "No region" not in done.stderr and "dropped" not in done.stderr
    job.command("sh", "-c", done.stderr.partition("run: ")[2])
    assert len(list(job.folder.glob("*.pftrace"))) == 1


@pytest.mark.parametrize("regions", [3_000, 45_000, 400_000])
def test_a_region_takes_at_most_32_bytes(job, regions):
    job.run(NUMBERED, regions, tools="trace")
    assert size_on_disk(job) <= 32 * regions + 16_384
    assert dropped(job) == 0


THREADS = """
    #include <pthread.h>
    #include "pyroctx.h"

    static void *once(void *nothing) {
        pyroctx_push("short");
        pyroctx_pop();
        return nothing;
    }

    static void *often(void *number) {
        const pyroctx_label *space = pyroctx_intern("Device", 6);
        for (int i = 0; i < 20000; i++) {
            uint64_t range = pyroctx_start("range");
            pyroctx_push("region");
            pyroctx_allocate(space, space, (uintptr_t)number + 1, 10);
            pyroctx_stop(range);
            pyroctx_deallocate(space, (uintptr_t)number + 1, true);
            pyroctx_pop();
        }
        return NULL;
    }

    static void run(void *(*work)(void *)) {
        pthread_t threads[25];
        for (uintptr_t i = 0; i < 25; i++)
            pthread_create(&threads[i], NULL, work, (void *)i);
        for (int i = 0; i < 25; i++)
            pthread_join(threads[i], NULL);
    }

    void short_threads(void) {
        for (int i = 0; i < 400; i++)
            run(once);
    }

    void busy_threads(void) { run(often); }
"""


def run_threads(job, function, **variables):
    library = job.compile(job.write("threads.c", THREADS), "threads.so")
    program = f"import ctypes, pyroctx\nctypes.CDLL('{library}').{function}()"
    job.run(program, tools="trace", **variables)


def test_short_threads_take_no_more(job):
    run_threads(job, "short_threads")
    assert size_on_disk(job) <= 32 * 10_000
    assert len(exported(job)) == 10_000


@pytest.mark.parametrize(
    ("text", "cap"), [("64kB", 64_000), (" 0.5 mib ", 2**19), ("2M", 2 * 10**6), ("1e6", 10**6)]
)
def test_the_cap_keeps_the_newest_and_counts_the_rest(job, text, cap):
    regions = cap // 5
    done = job.run(NUMBERED, regions, tools="trace", PYROCTX_TRACE_MAX_SIZE=text)
    main, *kept = exported(job)
    assert main["name"] == "main" and main["ph"] == "X"
    assert 0.5 * cap < 24 * len(kept) < size_on_disk(job) <= cap
    lost = regions - len(kept)
    assert [event["name"] for event in kept] == [str(n % 97) for n in range(lost, regions)]
    assert f"dropped its {lost:,} oldest" in done.stderr and dropped(job) == lost


@pytest.mark.parametrize("text", ["lots", "-1MB", "0", "100", "5PB", "nan", "1.2.3MB"])
def test_a_bad_cap_stops_the_job_before_it_starts(job, text):
    done = job.run(NUMBERED, 1, tools="trace", status=None, PYROCTX_TRACE_MAX_SIZE=text)
    assert done.returncode != 0 and not job.output.exists()
    assert f"PYROCTX_TRACE_MAX_SIZE: bad value {text!r}: use a size" in done.stderr


def test_memory_counters_are_right_after_a_drop(job):
    job.run(
        """
        from pyroctx import allocate, deallocate, mark
        allocate("weights", 8, 5000, "Cuda")
        allocate("table", 8, 1000, "Pinned")
        for _ in range(5000):
            allocate("scratch", 16, 24, "Pinned")
            deallocate("scratch", 16, 24, "Pinned")
        """,
        tools="trace",
        PYROCTX_TRACE_MAX_SIZE="64kB",
    )
    levels = {"Cuda memory": [], "Pinned memory": []}
    for event in exported(job):
        levels[event["name"]].append(event["args"]["bytes"])
    assert dropped(job) > 5000
    assert levels["Cuda memory"] == [5000]
    assert set(levels["Pinned memory"]) == {1000, 1024} and levels["Pinned memory"][-1] == 1000


def test_threads_that_are_gone_give_their_blocks_back(job):
    job.run(
        """
        import threading, pyroctx

        def marks(name, count):
            for _ in range(count):
                pyroctx.mark(name)

        for _ in range(100):
            thread = threading.Thread(target=marks, args=["old", 600])
            thread.start()
            thread.join()
        marks("new", 10_000)
        """,
        tools="trace",
        PYROCTX_TRACE_MAX_SIZE="64kB",
    )
    names = Counter(event["name"] for event in exported(job))
    assert names == {"new": 70_000 - dropped(job)} and names["new"] > 1200


def test_a_slow_thread_keeps_its_newest_events(job):
    job.run(
        """
        from concurrent.futures import ThreadPoolExecutor
        from pyroctx import mark

        with ThreadPoolExecutor(1) as slow:
            slow.submit(lambda: [mark("warm") for _ in range(600)]).result()
            for turn in range(50):
                for _ in range(300):
                    mark("fast")
                slow.submit(mark, f"slow {turn}").result()
        """,
        tools="trace",
        PYROCTX_TRACE_MAX_SIZE="64kB",
    )
    assert {"slow 47", "slow 48", "slow 49"} <= {event["name"] for event in exported(job)}


@pytest.mark.parametrize("cap", ["64kB", "2MB"])
def test_native_threads_lose_nothing_uncounted(job, cap):
    run_threads(job, "busy_threads", PYROCTX_TRACE_MAX_SIZE=cap)
    events = exported(job)
    assert len(events) - 1 + dropped(job) == 25 * 20_000 * 4  # one is the level before the rest
    levels = [event["args"]["bytes"] for event in events if event["ph"] == "C"]
    assert levels[-1] == 0 and set(levels) <= set(range(0, 251, 10))
    assert {event["ph"] for event in events} == {"X", "C"}


ENDLESS = """
    import pyroctx
    with pyroctx.region("main"):
        print(flush=True)
        while True:
            with pyroctx.region("step"), pyroctx.kernel("work", device="gpu"):
                pyroctx.mark("tick")
"""


def check_endless(events):
    unended = [event["name"] for event in events if event["ph"] == "B"]
    assert unended[0] == "main" and set(unended) <= {"main", "step", "work"}
    spans = [(event["name"], event["ts"]) for event in events if event["ph"] in "BX"]
    assert len(set(spans)) == len(spans)
    kernels = [event for event in events if (event["name"], event["ph"]) == ("work", "X")]
    assert all(event["args"] == {"device": "gpu"} for event in kernels)


@pytest.mark.parametrize("seed", range(4))
def test_a_kill_at_any_moment_leaves_a_whole_file(job, seed):
    with job.start(ENDLESS, tools="trace", PYROCTX_TRACE_MAX_SIZE="200kB") as process:
        process.stdout.readline()
        time.sleep(random.Random(seed).random() / 10**seed)
        process.send_signal(signal.SIGKILL)
    check_endless(exported(job))


def test_a_running_job_can_be_exported(job):
    with job.start(ENDLESS, tools="trace", PYROCTX_TRACE_MAX_SIZE="1MB") as process:
        try:
            process.stdout.readline()
            check_endless(exported(job))
        finally:
            process.kill()


def test_a_forked_child_has_only_its_own_events(job):
    job.run(
        """
        import os, pyroctx
        pyroctx.allocate("parent's", 8, 100, "Cuda")
        with pyroctx.region("parent"):
            for _ in range(1000):
                pyroctx.mark("before")
            if not (child := os.fork()):
                with pyroctx.region("child"):
                    pyroctx.allocate("child's", 16, 7, "Cuda")
                os._exit(0)
            os.waitpid(child, 0)
        """,
        tools="trace",
    )
    events = exported(job)
    [child] = (event["pid"] for event in events if event["name"] == "child")
    assert [(each["name"], each.get("args")) for each in events if each["pid"] == child] == [
        ("child", None),
        ("Cuda memory", {"bytes": 7}),
    ]
    assert len(events) == 1004


def test_sessions_follow_one_another(job):
    job.run(
        """
        import pyroctx
        for name in ("first", "second"):
            with pyroctx.session("trace"):
                for _ in range(1000):
                    with pyroctx.region(name):
                        pass
        """,
        PYROCTX_OUTPUT_DIR=job.output,
    )
    assert Counter(event["name"] for event in exported(job)) == {"second": 1000}


def test_a_folder_that_cannot_be_written_costs_only_the_trace(job):
    file = job.write("file", "")
    done = job.run(NUMBERED, 10_000, tools="trace", PYROCTX_OUTPUT_DIR=file, TMPDIR=file)
    assert "cannot be exported" in done.stderr and "pyroctx export" not in done.stderr


def test_a_disk_that_fills_up_leaves_the_earlier_events(job):
    script = job.write("job.py", NUMBERED)
    job.command("prlimit", "--fsize=100000", sys.executable, script, 20_000, tools="trace")
    done = job.cli("export", "--format", "chrome", "-o", "-")
    assert "lacks its later events" in done.stderr
    assert 2000 < done.stdout.count('"ph":"X"') < 5000
