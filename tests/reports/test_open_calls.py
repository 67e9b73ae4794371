"""Calls that never ended get a lower bound, and the blame goes to the right rank."""

import json
import re
import struct
import time

import pytest

import pyroctx

UPTIME, SECOND = 10**15, 10**9  # the first is `written`'s present
RANK_KEYS = ["rank_min_ns", "rank_mean_ns", "rank_max_ns", "slowest_rank"]
WAITS = """
    from pyroctx.reports import Figure, Reader

    class Waits(Reader):
        columns = {"waited_ns": Figure(role="wait_time"), "_waiting": Figure(role="open_waits")}
"""


def last_alive(file, seconds_ago):
    with file.open("r+b") as stream:
        stream.seek(120)
        stream.write(struct.pack("<Q", UPTIME - seconds_ago * SECOND))
    return file


def by_path(report):
    return {"/".join(row["path"]): row for row in report}


@pytest.fixture
def rank_with_waits(install):
    """Writes a rank's two files. `waited` has ms by path, and `waiting` names an open call."""
    install("readers", WAITS, waits="Waits")

    def write(run, rank, calls, waited, open_for=None, waiting=None):
        place = {"rank": rank, "pid": 7 + rank}
        last_alive(run.timer(calls, open_for, **place), 0)
        rows = {path: (ms * 10**6, 0) for path, ms in waited.items()}
        rows |= {waiting: (rows.get(waiting, (0,))[0], 1)} if waiting else {}
        run.sums("waits", "waited_ns:tree _waiting:sum", rows, finished=not open_for, **place)

    return write


def test_a_rank_that_is_killed_inside_one_call_is_the_slowest(job):
    source = """
        import ctypes, os, time, pyroctx
        with pyroctx.region("main"):
            with pyroctx.region("io"):
                time.sleep(0.05)
            if os.environ["PMI_RANK"] == "1":
                before = time.monotonic_ns()
                with pyroctx.region("io"):
                    print(before, time.monotonic_ns(), flush=True)
                    ctypes.PyDLL(None).sleep(600)  # with the GIL held
    """
    place = {"tools": "timer", "PYROCTX_RUN_ID": "run", "PMI_SIZE": 2}
    with job.start(source, PMI_RANK=1, **place) as process:
        try:
            before, inside = map(int, process.stdout.readline().split())
            job.run(source, PMI_RANK=0, **place)
            while job.rows()["main/io"]["open_ns"] < SECOND:
                time.sleep(0.1)
            alive = time.monotonic_ns()
        finally:
            process.kill()
    dead = time.monotonic_ns()
    report = job.report()
    row = by_path(report["rows"])["main/io"]
    assert (alive - inside) * 0.6 < row["open_ns"] < dead - before
    assert (row["calls"], row["slowest_rank"]) == (2, 1) and row["rank_max_ns"] > row["open_ns"]
    assert report["wall_at_least"] and report["wall_ns"] > row["rank_max_ns"]
    assert job.report() == report  # the bound does not grow with the time since
    assert re.search(r"killed +>=[\d.]+ m?s  main \(>=.*\) > io", job.cli("top").stdout)


def test_an_hour_in_one_call_is_marked_as_a_bound(written, cli):
    run = written()
    run.timer({"io": [5000], "other": [9000]}, rank=0, ranks=2)
    last_alive(run.timer({"io": [1000]}, {"io": 3590}, rank=1, ranks=2, host="node2"), 90)
    io, other = pyroctx.report(run)
    assert (io["total_ns"], io["open_ns"], other["open_ns"]) == (6 * SECOND, 3500 * SECOND, 0)
    assert [io[key] for key in RANK_KEYS] == [5 * SECOND, 1753 * SECOND, 3501 * SECOND, 1]
    assert pyroctx.report(run, top=1)[0]["path"] == ["io"]
    assert pyroctx.report(run, flat=True)[0]["rank_max_ns"] == 3501 * SECOND
    lines = cli("report", run).stdout.splitlines()
    assert "open for" in lines[1] and lines[2].count(">=") == 4 and ">=" not in lines[3]
    assert "wall time at least 3,600.00 s" in "\n".join(lines)
    text = cli("top", run).stdout
    assert re.search(r"silent +>=3,500\.00 s  io", text) and "no sign of life" in text


def test_a_killed_process_has_a_wall_time_and_a_finished_one_no_bound(written, cli):
    killed, whole = written(), written()
    last_alive(killed.timer({"a": [600_000]}, {"a": 1500}), 600)
    report = pyroctx.report(killed)
    assert (report.wall_ns, report.unmarked_ns) == (3000 * SECOND, 1500 * SECOND)
    whole.timer({"a": [1]})
    last_alive(whole.timer({}, {"worker": 50}), 10)
    assert "wall_at_least" not in json.loads(cli("report", whole, "--format", "json").stdout)


def test_with_no_heartbeat_the_latest_begin_is_the_last_sign_of_life(written):
    run = written()
    run.timer({}, {"main": 100, "main/step": 30})
    assert [row["open_ns"] for row in pyroctx.report(run)] == [70 * SECOND, 0]


@pytest.mark.parametrize("begins", [0, 2])
def test_a_process_that_died_between_two_stores_gets_no_absurd_bound(written, begins):
    run, began = written(), UPTIME - 50 * SECOND
    columns = "calls:sum total_ns:sum min_ns:min max_ns:max _squares:real open:sum _open_since:sum"
    rows = {"torn": (0, 0, 0, 0, 0, 1, begins * began, 0), "sound": (0, 0, 0, 0, 0, 1, began, 0)}
    last_alive(run.sums("timer", f"{columns} unclosed:sum", rows, finished=False), 10)
    assert [row["open_ns"] for row in pyroctx.report(run)] == [40 * SECOND, 0]


def test_a_running_process_counts_up_to_now_and_a_window_too():
    with pyroctx.session() as session:
        before = time.monotonic_ns()
        with pyroctx.region("a"):
            inside, earlier = time.monotonic_ns(), session.report()
            least = time.monotonic_ns() - inside
            [row] = session.report(since=earlier)
            assert least < row["open_ns"] < time.monotonic_ns() - before
    assert session.report()[0]["open_ns"] == 0


def test_the_slowest_rank_has_the_most_time_outside_communication(written, rank_with_waits):
    run = written()
    for rank, (work, wait) in enumerate([(100, 903), (1000, 2), (150, 851)]):
        calls = {"step": [work + wait], "step/allreduce": [wait + 1 - rank / 10]}
        rank_with_waits(run, rank, calls | {"step/log": [3 - rank]}, {"step/allreduce": wait})
    for flat in (False, True):
        report = pyroctx.report(run, flat=flat)
        slowest = {row["path"][-1]: row["slowest_rank"] for row in report}
        assert slowest == {"step": 1, "allreduce": 1, "log": 0}
    assert report[0]["rank_max_ns"] == 1003e6
    assert "`slowest rank` compares the ranks' time outside communication." in report.notes


def test_ranks_that_hang_in_communication_are_not_to_blame(written, rank_with_waits, cli):
    run = written()
    rank_with_waits(run, 0, {}, {}, {"step": 101, "step/barrier": 100}, waiting="step/barrier")
    for rank in (1, 2):
        rank_with_waits(run, rank, {}, {}, {"step": 100 - rank, "step/load": 90})
    assert by_path(pyroctx.report(run))["step"]["slowest_rank"] == 1
    verdict = "Suspect: ranks 1-2 stalled in step/load; rank 0 stalled in step/barrier."
    assert verdict in cli("top", run).stdout
