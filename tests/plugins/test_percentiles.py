"""The timer's percentiles, its first call and its slowest one, against the events themselves."""

import asyncio
import json
import signal
import threading
import time

import numpy as np
import pytest

import pyroctx
from pyroctx import region
from pyroctx.reports import percentiles

KEYS = ("p50_ns", "p90_ns", "p99_ns")


def assert_numpys(row, durations):
    assert row["calls"] == len(durations)
    expected = np.percentile(durations, [50, 90, 99])
    assert [row[key] for key in KEYS] == pytest.approx(expected, rel=0.027)
    assert row["min_ns"] <= row["p50_ns"] <= row["p90_ns"] <= row["p99_ns"] <= row["max_ns"]
    assert (row["min_ns"], row["max_ns"]) == (min(durations), max(durations))


def ends(recorder, name):
    found = [each for hook, each in recorder.events if hook in ("end_region", "stop_range")]
    return [each for each in found if each["name"] == name]


def durations(recorder, name):
    return [each["elapsed_ns"] for each in ends(recorder, name)]


@pytest.mark.parametrize("calls", [1, 2, 3, 4, 10, 101, 5000])
def test_percentiles_are_numpys(make_recorder, rows, calls):
    sizes = np.random.default_rng(calls).lognormal(4, 2, calls).astype(int).tolist()
    with pyroctx.session("timer", recorder := make_recorder()) as session:
        for size in sizes:
            with region("a"):
                sum(range(size))
    row, times = rows(session)["a"], durations(recorder, "a")
    assert_numpys(row, times)
    assert row["first_ns"] == times[0] and times[row["slowest_call"] - 1] == max(times)


def test_interpolation_holds_for_values_of_any_size():
    rng = np.random.default_rng(0)
    for _ in range(2000):
        values = (2 ** rng.uniform(0, rng.uniform(6, 50), rng.integers(1, 30))).astype(int)
        buckets, counts = np.unique(np.floor(16 * np.log2(values)).astype(int), return_counts=True)
        histogram = dict(zip(buckets.tolist(), counts.tolist(), strict=True))
        expected = pytest.approx(np.percentile(values, [0, 43.2, 99, 100]), rel=0.03)
        assert percentiles(histogram, [0, 43.2, 99, 100]) == expected
    assert percentiles(None, [50]) == percentiles({}, [50]) == [None]
    assert percentiles({-1: 3, 0: 1}, [50, 100]) == [0, 1]


def test_threads_and_ranks_merge_and_a_killed_rank_keeps_its_share(job):
    source = """
        import json, os, random, signal, sys, threading, pyroctx
        rank, times = int(os.environ["PMI_RANK"]), []
        class Witness:
            @pyroctx.hookimpl
            def end_region(self, time_ns, elapsed_ns, thread_id):
                times.append((time_ns - elapsed_ns, elapsed_ns, thread_id))
        def work(scale):
            for _ in range(700):
                with pyroctx.region("a"):
                    sum(range(int(random.expovariate(1 / scale))))
        with pyroctx.session(Witness()):
            threads = [threading.Thread(target=work, args=[n * 9**rank]) for n in (10, 300)]
            for call in [each.start for each in threads] + [each.join for each in threads]:
                call()
            print(json.dumps(times), flush=True)
            if rank:
                os.kill(os.getpid(), signal.SIGKILL)
    """
    place = {"tools": "timer", "PMI_SIZE": 2, "PYROCTX_RUN_ID": "one"}
    ranks = [
        sorted(json.loads(job.run(source, PMI_RANK=rank, status=status, **place).stdout))
        for rank, status in ((1, -signal.SIGKILL), (0, 0))
    ]
    calls, row = ranks[0] + ranks[1], job.rows()["a"]
    assert_numpys(row, [elapsed for _, elapsed, _ in calls])
    assert row["first_ns"] == max(rank[0][1] for rank in ranks)
    slowest = max(calls, key=lambda call: call[1])
    assert [call for call in calls if call[2] == slowest[2]][row["slowest_call"] - 1] == slowest


def test_the_first_call_is_the_earliest_of_any_thread(make_recorder, rows):
    def call(seconds):
        with region("a"):
            time.sleep(seconds)

    with pyroctx.session("timer", recorder := make_recorder()) as session:
        for seconds in (0.002, 0, 0.02):
            thread = threading.Thread(target=call, args=[seconds])
            thread.start(), thread.join()
    assert rows(session)["a"]["first_ns"] == durations(recorder, "a")[0]


def test_calls_that_overlap_are_numbered_as_they_began(make_recorder, rows):
    async def request(seconds):
        with region("request"):
            await asyncio.sleep(seconds)

    async def serve():
        await asyncio.gather(*map(request, (0.02, 0.1, 0, 0, 0)))

    with pyroctx.session("timer", recorder := make_recorder()) as session:
        asyncio.run(serve())
        ids = [pyroctx.range_start("range") for _ in range(4)]
        thread = threading.Thread(target=lambda: [*map(pyroctx.range_stop, ids[::-1])])
        thread.start(), thread.join()
    for name, row in rows(session).items():
        by_begin = sorted(ends(recorder, name), key=lambda each: each["span_id"])
        times = [each["elapsed_ns"] for each in by_begin]
        assert_numpys(row, times)
        assert (row["first_ns"], times[row["slowest_call"] - 1]) == (times[0], max(times))


def test_a_call_that_comes_in_parts_has_their_sum(make_recorder, rows):
    def items():
        pyroctx.range_push("load")  # the first yield cuts it in two
        time.sleep(0.005)
        yield
        pyroctx.range_pop()

    with pyroctx.session("timer", recorder := make_recorder()) as session:
        for _ in range(3):
            list(items())
    parts, row = durations(recorder, "load"), rows(session)["load"]
    assert len(parts) == 6
    calls = np.add(parts[::2], parts[1::2])
    assert_numpys(row, calls)
    assert row["first_ns"] == calls[0] and row["stddev_ns"] == pytest.approx(calls.std(), abs=2)


def test_a_call_that_moves_has_the_time_that_it_spent_in_the_row_where_it_ends(rows):
    @region("load")
    def items():
        time.sleep(0.005)
        yield

    with pyroctx.session("timer") as session:
        with region("peek"):
            next(batches := items())
        with region("train"):
            list(batches)
    left, ended = rows(session)["peek/load"], rows(session)["train/load"]
    assert {left[key] for key in (*KEYS, "first_ns", "slowest_call")} == {None}
    assert {ended[key] for key in (*KEYS, "first_ns")} == {ended["total_ns"]}


def test_a_run_in_the_released_format_has_no_percentiles(job, root):
    old = root / "tests/fixtures/version-1/run"
    assert all(row["calls"] and "p50_ns" not in row for row in pyroctx.report(old)[:1])
    assert "p50" not in job.cli("report", old).stdout


def test_the_table_fits_100_columns_and_shows_what_it_is_sorted_by(job):
    source = """
        import pyroctx
        with pyroctx.region("training"):
            for _ in range(2000):
                with pyroctx.region("forward_backward"):
                    pass
    """
    job.run(source, tools="timer")
    table = job.cli("report", COLUMNS=100).stdout
    head, *lines = table.splitlines()[1:]
    assert {"calls", "total", "self", "max", "p50", "p99"} <= set(head.split())
    assert (
        len(head) <= 100
        and max(map(len, lines[:2])) <= 100
        and "No room" not in table
        and "first" not in head
    )
    assert "first" in job.cli("report", "--sort", "first", COLUMNS=100).stdout.splitlines()[1]
