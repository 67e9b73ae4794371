"""device_idle_ns and the devices' lines, on the stand-in driver and on work with planted times.

A sleep is never shorter than asked, so gaps are compared with the timer's figures of the same run.
"""

import itertools
import json
import signal

import pytest

MS = 10**6


def idle_times(report):
    """Each region's, which must add up to the devices'."""
    rows = {"/".join(r["path"]): r["device_idle_ns"] for r in report["rows"] if r["kind"] != "gpu"}
    in_rows = sum(ns for path, ns in rows.items() if "/" not in path)
    devices = report["gpu"]["devices"]
    beside = sum(each["idle_outside_ns"] + each["idle_unplaced_ns"] for each in devices)
    assert in_rows + beside == sum(each["idle_ns"] for each in devices)
    assert all(each["busy_ns"] + each["idle_ns"] == each["span_ns"] for each in devices)
    return rows


def about(ns):
    """The device's times and the regions' come from different readings of the clock."""
    return pytest.approx(ns, abs=MS / 10)


def totals(report):
    return {"/".join(row["path"]): row["total_ns"] for row in report["rows"]}


def test_a_gap_is_shared_among_the_regions_that_the_launching_thread_was_in(job, run):
    done = run("""
        @region("load")
        def batches():
            for _ in range(4):
                time.sleep(0.03)
                yield
        with region("before"):
            time.sleep(0.02)
        gpu.launch(b"k", 2, 0)
        for _ in batches():
            time.sleep(0.01)
            with region("step"):
                with region("data"):
                    time.sleep(0.1)
                with region("forward"):
                    gpu.launch(b"k", 20_000_000, 1), gpu.launch(b"k", 10_000_000, 2)
                    time.sleep(0.04)
        gpu.launch(b"k", 2, 0)
        with region("after"):
            time.sleep(0.02)
    """)
    report = job.report()
    idle, total, (device,) = idle_times(report), totals(report), report["gpu"]["devices"]
    assert (idle["before"], idle["after"]) == about((0, 0))
    assert idle["step/data"] == about(total["step/data"])
    assert idle["load"] == pytest.approx(total["load"], rel=0.2)
    assert idle["step/forward"] == about(total["step/forward"] - device["busy_ns"])
    assert idle["step"] == about(total["step"] - device["busy_ns"])
    assert 80 * MS <= device["busy_ns"] <= 120 * MS + 4
    assert device["idle_outside_ns"] >= 40 * MS
    assert (device["device"], device["name"], report["notes"]) == (0, "Stand-in 0", [])
    assert {row["device_idle_ns"] for row in report["rows"] if row["kind"] == "gpu"} == {None}
    assert f"GPU 0: busy {device['busy_ns'] / device['span_ns']:.1%} of the" in done.stderr
    assert "device idle" in done.stderr
    assert job.rows("--flat")["data"]["device_idle_ns"] == idle["step/data"]


def test_every_nanosecond_agrees_with_a_model_whatever_the_order_of_the_records(job, planted):
    done = planted(
        """
        import json, random
        random.seed(1)
        moves = []
        class Listener:
            @pyroctx.hookimpl
            def begin_region(self, path, time_ns): moves.append((time_ns, path))
            @pyroctx.hookimpl
            def end_region(self, path, time_ns): moves.append((time_ns, path[:-1]))
        def nest(depth):
            for _ in range(random.randrange(4) if depth else 0):
                with region(random.choice("abc")):
                    nest(depth - 1)
            if random.random() < 0.05:
                pyroctx.pause(), time.sleep(1e-4), pyroctx.resume()
        with pyroctx.session("gpu", Listener(), source._name):
            for _ in range(100):
                nest(3), time.sleep(5e-4)
            began, ended = moves[0][0], moves[-1][0]
            starts = sorted(random.randrange(began, ended) for _ in range(900))
            works = [(s, s + random.randrange((ended - began) // 300), s % 2) for s in starts]
            for first in range(0, 900, 100):
                source.caught_up(starts[first])
                for each in random.sample(works[first : first + 100], 100):
                    source.work(b"k", *each, 0, 0)
        print(json.dumps([moves, works]))
    """,
        tools=None,
        PYROCTX_OUTPUT_DIR=job.output,
    )
    *pauses, (moves, works) = map(json.loads, done.stdout.splitlines())
    report = job.report()
    idle = dict.fromkeys(idle_times(report), 0)
    for device in report["gpu"]["devices"]:
        own = [(start, end) for start, end, number in works if number == device["device"]]
        changes = [(time, "path", path) for time, path in moves]
        changes += [(time, "paused", at % 2 == 0) for at, time in enumerate(pauses)]
        changes += [(pair[end], "running", 1 - 2 * end) for pair in own for end in (0, 1)]
        state, busy = {"path": [], "paused": False, "running": 0}, 0
        for (time, key, value), (until, *_) in itertools.pairwise(sorted(changes)):
            state[key] = state[key] + value if key == "running" else value
            if state["paused"] or not own[0][0] <= time < max(end for _, end in own):
                continue
            busy += (until - time) * (state["running"] > 0)
            for depth in range(len(state["path"])) if not state["running"] else ():
                idle["/".join(state["path"][: depth + 1])] += until - time
        assert device["busy_ns"] == busy
    assert (
        idle_times(report) == idle
        and len(idle) > 20
        and len(pauses) > 20
        and sum(idle.values()) > 0
    )
    assert len(report["gpu"]["devices"]) == 2 and report["notes"] == []


def test_a_worker_or_a_loader_leaves_its_gaps_to_the_thread_that_waits(job, run):
    run("""
        def late(work):
            return lambda: (time.sleep(0.03), work())
        gpu.launch(b"k", 2, 3)
        with region("backward"):
            gpu.launch(b"ones", 2, 3)
            on_thread(late(lambda: gpu.launch(b"grad", 2, 3)), b"pt_autograd_0")
        with region("data"):
            on_thread(late(lambda: gpu.copy(2)), b"loader")
        with region("join"):
            on_thread(region("other")(late(lambda: gpu.launch(b"k", 2, 4))))
        bystander = threading.Thread(target=region("bystander")(time.sleep), args=[0.03])
        bystander.start(), bystander.join()
        gpu.launch(b"k", 2, 3)
    """)
    report = job.report()
    idle, total = idle_times(report), totals(report)
    for name in ("backward", "data", "other"):
        assert idle[name] >= 30 * MS
    assert idle["backward"] == about(total["backward"])
    assert idle["join"] <= total["join"] - 30 * MS
    assert idle["bystander"] == 0


def test_a_thread_that_launches_only_through_a_worker_gets_the_gaps(job, run):
    run("""
        for _ in range(2):
            with region("prepare"):
                time.sleep(0.02)
            with region("dispatch"):
                gpu.copy_on_pool(4)
    """)
    assert idle_times(job.report())["prepare"] >= 20 * MS


def test_a_long_kernel_whose_record_comes_last_leaves_no_gap(job, run):
    run("""
        delay = variable("delay_ns", ctypes.c_uint64)
        delay.value = 9 * 10**8
        on_thread(lambda: gpu.launch(b"long", 2 * 10**9, 1))
        delay.value = 0
        with region("short"):
            began = time.monotonic()
            while time.monotonic() < began + 0.7:
                gpu.launch(b"k", 2, 0), time.sleep(0.01)
    """)
    report = job.report()
    (device,) = report["gpu"]["devices"]
    assert device["busy_ns"] >= 2 * 10**9 and report["notes"] == []
    assert device["idle_ns"] <= max(0, report["wall_ns"] - 2 * 10**9)


@pytest.mark.parametrize("hide", ["pause", "skip"])
def test_hidden_work_is_not_taken_for_idle_time(job, run, hide):
    source = f"""
        pyroctx.pause(), pyroctx.resume()  # so that the next is taken to be short, and is watched
        gpu.launch(b"k", 2, 0), gpu.launch(b"k", 2, 0)
        {"pyroctx.pause()" * (hide == "pause")}
        gpu.launch(b"hidden", 2 * 10**9, 0), pyroctx.resume()
        for _ in range(2):
            with region("wait"):
                time.sleep(0.01)
        gpu.launch(b"k", 2, 0)
    """
    run(source, PYROCTX_SKIP=int(hide == "skip"), PYROCTX_GPU_WINDOW_MS=10_000)
    report = job.report()
    assert "hidden" not in totals(report)
    assert report["gpu"]["devices"][0]["busy_ns"] > 10**9
    assert idle_times(report)["wait"] <= max(0, report["wall_ns"] - 2 * 10**9)


def test_time_that_the_source_did_not_watch_is_neither_busy_nor_idle(job, planted):
    planted("""
        began = time.monotonic_ns() + 10**6
        source.work(b"k", began, began + 10, 0, 0, 0), source.unseen(began + 30, began + 900)
        source.work(b"k", began + 1000, began + 1010, 0, 0, 0)
    """)
    (device,) = job.report()["gpu"]["devices"]
    assert (device["busy_ns"], device["idle_ns"]) == (20, 120)


def test_a_gap_outlasts_the_history_of_regions_and_what_is_forgotten_is_said(job, planted):
    planted("""
        now = time.monotonic_ns
        def work(device):
            source.work(b"k", start := now(), start + 1, device, 0, 0)
        with region("first"):
            work(0), work(1)
        with region("followed"):
            for _ in range(8):
                source.regions(b"item", 50_000), source.caught_up(now() + 10**7)
        work(0), source.caught_up(now() + 10**7)
        with region("too fast"):
            source.regions(b"item", 400_000)
        work(0)
    """)
    report = job.report()
    idle, total, (device, used_once) = idle_times(report), totals(report), report["gpu"]["devices"]
    assert idle["followed"] == about(total["followed"])
    assert idle["followed/item"] == about(total["followed/item"])
    assert 0 < idle["too fast"] < total["too fast"]
    assert idle["too fast"] + device["idle_unplaced_ns"] > total["too fast"] - MS
    assert used_once["idle_ns"] == 0
    (note,) = report["notes"]
    assert "of idle time is in no row" in note


def test_work_that_comes_too_late_is_said_to_and_the_backlog_is_bounded(job, planted):
    planted("""
        source.many_works(began := time.monotonic_ns() + 10**6, 1_100_000)
        source.work(b"k", began + 1, began + 2, 0, 0, 0)
    """)
    report = job.report()
    assert report["gpu"]["devices"][0]["busy_ns"] == 1_100_000
    (note,) = report["notes"]
    assert note.startswith("idle times may be too high: 1 of the records")


def test_a_killed_job_keeps_its_idle_time(job, run):
    source = """
        gpu.launch(b"k", 2, 0)
        with region("data"):
            time.sleep(0.02)
        gpu.launch(b"k", 2, 0)
        while not any(row["device_idle_ns"] for row in pyroctx.report()):
            time.sleep(0.05)
        time.sleep(0.05), os.kill(os.getpid(), 9)
    """
    run(source, status=-signal.SIGKILL, timeout=60)
    report = job.report()
    assert idle_times(report)["data"] == about(totals(report)["data"])


def test_each_process_has_its_devices_and_many_are_summed_up(job, run):
    done = run(
        """
        def child(busy_ns):
            for device in (0, 1):
                gpu.use_device(device), gpu.launch(b"k", busy_ns, 0)
                with region("wait"):
                    time.sleep(0.01)
                gpu.launch(b"k", 2, 0)
        import multiprocessing
        with region("parent"):
            for busy_ns in (2, 10**6, 2 * 10**9):
                process = multiprocessing.get_context("fork").Process(target=child, args=[busy_ns])
                process.start(), process.join()
    """,
        use=False,
    )
    report = job.report()
    devices = report["gpu"]["devices"]
    assert len({(each["pid"], each["device"]) for each in devices}) == 6
    assert max(idle_times(report).values()) >= 37 * MS
    least = min(devices, key=lambda each: each["busy_ns"] / each["span_ns"])
    assert "6 GPUs together: busy" in done.stderr
    assert f"least busy, GPU {least['device']} in process {least['pid']}: busy 0.0%" in done.stderr


def test_idle_time_that_was_not_measured_is_unknown(job, run, root):
    source = "with region('a'): gpu.launch(b'k', 2000, 0), time.sleep(0.01), gpu.launch(b'k', 2, 0)"
    done = run(source, PYROCTX_GPU_BACKEND="events")
    old = job.cli("report", root / "tests/fixtures/timer-2/run", "--format", "json")
    for report in (job.report(), json.loads(old.stdout)):
        assert {row["device_idle_ns"] for row in report["rows"]} == {None}
        assert "gpu" not in report
    assert "device idle" not in done.stderr and "GPU 0" not in done.stderr
    assert "device idle" not in job.cli("diff", job.output, job.output).stdout
