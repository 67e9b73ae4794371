"""Perfetto's and Chrome's formats, as Perfetto's own trace processor reads them."""

import json
import signal
import struct

import pytest

SOLVER = """
    import multiprocessing, threading
    from pyroctx import region, kernel, fence

    def solve(steps):
        with region("solve"):
            for step in range(steps):
                with region("step"):
                    for kind in ("for", "reduce", "scan"):
                        with kernel(kind + " kernel", kind=kind):
                            pass
                    fence("wait")

    with region("main"):
        child = multiprocessing.get_context("fork").Process(target=solve, args=[7])
        child.start()
        threads = [threading.Thread(target=solve, args=[1500]) for _ in range(2)]
        for thread in threads:
            thread.start()
        solve(1000)
        for each in [child, *threads]:
            each.join()
"""


def timed(job):
    return {path: (row["calls"], row["total_ns"]) for path, row in job.rows().items()}


def test_totals_of_threads_and_processes_are_the_timers(job, view):
    job.run(SOLVER, tools="timer,trace")
    seen = view()
    assert seen.totals() == timed(job)
    assert sum(calls for calls, _ in seen.totals().values()) > 20_000  # more than one batch
    assert {(each.path, each.category) for each in seen.slices} == {
        (path, row["kind"]) for path, row in job.rows().items()
    }
    solves = seen.named("solve")
    assert len({each.track_id for each in solves}) == 4
    assert len({each.pid for each in solves}) == 2
    [main] = seen.named("main")
    assert main.track == "main thread"
    assert all(main.ts < each.ts and each.ts + each.dur < main.ts + main.dur for each in solves)


def test_ranges_overlap_and_end_on_other_threads(job, view):
    job.run(
        """
        import random, threading
        from pyroctx import range_start, range_stop, region

        random.seed(1)
        with region("main"):
            ids = []
            for number in range(300):
                ids.append(range_start(f"range {number % 7}"))
                if len(ids) > 9:
                    range_stop(ids.pop(random.randrange(10)))
        thread = threading.Thread(target=lambda: [range_stop(each) for each in ids])
        thread.start()
        thread.join()
        """,
        tools="timer,trace",
    )
    seen = view()
    assert seen.totals() == timed(job)
    assert len({each.track_id for each in seen.slices if each.category == "range"}) <= 10


TASKS = """
    import asyncio, sys
    from pyroctx import mark, region

    async def serve(number):
        with region("serve"):
            await asyncio.sleep(0.001 * (number % 3))
            with region("reply"):
                mark("sent")
                await asyncio.sleep(0)

    async def main():
        await asyncio.gather(*map(serve, range(int(sys.argv[1]))))

    asyncio.run(main())
"""


def test_each_task_has_a_track(job, view):
    job.run(TASKS, 20, tools="timer,trace")
    seen = view()
    totals = seen.totals()
    assert totals.pop("serve/reply/sent") == (20, 0)
    assert totals == timed(job)
    assert len({each.track for each in seen.named("serve")}) == 20


def test_tasks_past_the_limit_share_tracks(job, view):
    job.run(TASKS.replace('mark("sent")', "pass"), 10_050, tools="timer,trace")
    seen = view()
    assert seen.totals() == timed(job)
    assert sum(each.track.startswith("other tasks") for each in seen.named("serve")) == 50


def test_a_generator_is_drawn_whole_and_says_how_long_it_ran(job, view):
    job.run(
        """
        import time
        from pyroctx import region

        @region("numbers")
        def numbers():
            yield from range(3)

        with region("main"):
            for _ in zip(numbers(), numbers(), strict=True):
                time.sleep(0.01)
        """,
        tools="timer,trace",
    )
    first, second = view().named("numbers")
    assert first.ts < second.ts < first.ts + first.dur
    assert min(first.dur, second.dur) > 30e6
    active = int(first.args["active_ns"]) + int(second.args["active_ns"])
    assert active == job.rows()["main/numbers"]["total_ns"]


def test_marks_copies_devices_pauses_and_memory(job, view):
    job.run(
        """
        import numpy, pyroctx

        pyroctx.mark("checkpoint")
        pyroctx.deep_copy(numpy.zeros(100), numpy.ones(100))
        with pyroctx.kernel("numbered", device=3), pyroctx.kernel("named", device="cuda:1"):
            pass
        pyroctx.allocate("a", 16, 100, "Cuda")
        pyroctx.allocate("b", 32, 2**40, "Cuda")
        pyroctx.allocate("c", 16, 7, "Pinned")
        pyroctx.deallocate("a", 16, 100, "Cuda")
        pyroctx.pause()
        pyroctx.mark("unheard")
        pyroctx.resume()
        pyroctx.range_push("forgotten")
        """,
        tools="trace",
    )
    seen = view()
    mark, copy, numbered, named, pause, resume, forgotten = seen.slices
    assert (mark.name, mark.category, mark.dur) == ("checkpoint", "mark", 0)
    assert (copy.category, copy.args["nbytes"]) == ("deep_copy", "800")
    assert copy.args["src_space"] == copy.args["dst_space"] == "Host"
    assert (numbered.args, named.args) == ({"device": "3"}, {"device": "cuda:1"})
    assert (pause.name, resume.name) == ("pause", "resume")
    assert forgotten.args == {"unclosed": "true"} and forgotten.dur > 0
    assert seen.counters == {"Cuda memory": [100, 2**40 + 100, 2**40], "Pinned memory": [7]}


def test_each_gpu_stream_has_a_track(job, view):
    source = job.write(
        "device.c",
        """
        #include "pyroctx.h"
        void work(uint32_t device, uint32_t stream, uint64_t time, uint64_t elapsed) {
            pyroctx_emit(&(pyroctx_event){
                .kind = PYROCTX_GPU, .name = pyroctx_intern("gemm", 4), .device = device + 1,
                .track = stream, .time_ns = time, .elapsed_ns = elapsed});
        }
        """,
    )
    job.run(
        f"""
        import ctypes, time, pyroctx
        library = ctypes.CDLL("{job.compile(source, "device.so")}")
        now = time.monotonic_ns()
        # Late and out of order, as from a driver's buffers. The last overlaps on its stream.
        for work in [(0, 7, now + 900, 50), (0, 8, now + 100, 500), (1, 7, now + 200, 300),
                     (0, 7, now, 400), (0, 7, now + 300, 200)]:
            library.work(*map(ctypes.c_uint64, work))
        """,
        tools="trace",
    )
    slices = view().slices
    assert [(each.track[:14], each.ts - slices[0].ts, each.dur) for each in slices] == [
        ("GPU 0 stream 7", 0, 400),
        ("GPU 0 stream 8", 100, 500),
        ("GPU 1 stream 7", 200, 300),
        ("GPU 0 stream 7", 300, 200),
        ("GPU 0 stream 7", 900, 50),
    ]


def test_spans_that_begin_at_the_same_time_keep_their_nesting(job, view):
    """Closing a library's span out of turn cuts those above it, which all begin again at once."""
    source = job.write(
        "cut.c",
        """
        #include "pyroctx.h"
        void begin(void) {
            pyroctx_begin(&(pyroctx_event){.name = pyroctx_intern("lib", 3)}, begin);
        }
        void end(void) { pyroctx_end(begin); }
        """,
    )
    job.run(
        f"""
        import ctypes
        from pyroctx import region
        library = ctypes.CDLL("{job.compile(source, "cut.so")}")
        library.begin()
        with region("a"), region("b"), region("c"):
            library.end()
        """,
        tools="timer,trace",
    )
    totals = {path: total for path, (_, total) in view().totals().items()}
    assert totals == {path: total for path, (_, total) in timed(job).items()}
    assert {"lib/a/b/c", "a/b/c"} <= totals.keys()


def test_a_killed_run_shows_what_was_open_even_past_the_cap(job, view):
    job.run(
        """
        import os, signal
        from pyroctx import range_start, region

        range_start("io")
        with region("main"):
            for _ in range(10_000):
                with region("step"):
                    pass
            with region("hangs"):
                os.kill(os.getpid(), signal.SIGKILL)
        """,
        tools="trace",
        status=-signal.SIGKILL,
        PYROCTX_TRACE_MAX_SIZE="64kB",
    )
    seen = view()
    unended = {each.path: each.args for each in seen.slices if each.dur == -1}
    assert unended == {path: {"open": "true"} for path in ("io", "main", "main/hangs")}
    dropped = 10_000 - seen.totals()["main/step"][0]
    assert f"dropped its {dropped:,} oldest" in seen.said
    assert "3 call(s) had not ended" in seen.said and "killed" in seen.said


def test_labels_stay_text(job, view):
    labels = [
        "</script>",
        'a"b\\c',
        "100%d %b PID",
        "line\nbreak\x1b[31m",
        "日本語 🙂",
        "x" * 70_000,
    ]
    job.write("labels.json", json.dumps(labels))
    job.run(
        """
        import json, pyroctx
        for label in json.load(open("labels.json")):
            pyroctx.declare_metadata(label, label)
            with pyroctx.region(label):
                pass
        """,
        tools="trace",
    )
    names = [each.name for each in view().slices]
    if (text := (job.folder / "exported").read_bytes()).startswith(b"{"):
        # Perfetto leaves the escapes of control characters in JSON as they are.
        names[3] = [event["name"] for event in json.loads(text)["traceEvents"] if "dur" in event][3]
    assert names == labels


def rewrite(file, host, later_ns):
    """With another first letter of its host's name, and another offset to the wall clock."""
    data = bytearray(file.read_bytes())
    struct.pack_into("<q", data, 40, struct.unpack_from("<q", data, 40)[0] + later_ns)
    at = data.index(b'"host": "') + 9
    data[at : at + 1] = host.encode()
    return bytes(data)


@pytest.mark.parametrize(("host", "apart"), [("B", 5_000_000), ("A", 0)])
def test_hosts_share_one_axis_and_equal_pids_stay_apart(job, view, host, apart):
    job.run("import pyroctx\nwith pyroctx.region('work'): pass", tools="trace")
    [file] = job.output.glob("*/*")
    file.with_name("trace.copy.pyroctx").write_bytes(rewrite(file, host, 5_000_000))
    file.write_bytes(rewrite(file, "A", 0))
    first, second = view().slices
    assert second.ts - first.ts == apart
    assert first.pid != second.pid and first.track_id != second.track_id
    assert (first.process[0], second.process[0]) == ("A", host)


def test_ranks_are_named_and_missing_ones_noted(job, view):
    for rank in (0, 2):
        job.run(
            "import pyroctx\npyroctx.mark('here')",
            tools="trace",
            SLURM_JOB_ID=5,
            SLURM_STEP_ID=0,
            SLURM_PROCID=rank,
            SLURM_NTASKS=3,
            SLURM_STEP_NUM_TASKS=3,
        )
    seen = view()
    assert [each.process.partition(",")[0] for each in seen.slices] == ["rank 0", "rank 2"]
    assert "1 of 3 ranks missing" in seen.said
