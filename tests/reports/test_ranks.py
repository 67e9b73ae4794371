"""Rank columns, and the notes on ranks and processes that are not all there."""

import os

import pytest

import pyroctx

RANK_KEYS = ["rank_min_ns", "rank_mean_ns", "rank_max_ns", "slowest_rank"]
WAITS = """
    import pyroctx, sys

    with pyroctx.region("solve"):
        with pyroctx.region("done"):
            pass
        with pyroctx.region("wait"):
            print(flush=True)
            sys.stdin.read()
"""


@pytest.fixture
def run(written):
    run = written()
    run.timer({"solve": [10], "write": [9]}, rank=0, ranks=3, host="a", pid=7)
    run.timer({"solve": [25]}, rank=1, ranks=3, host="b", pid=7)
    run.timer({"solve": [20]}, rank=2, ranks=3, host="a", pid=8)
    run.timer({"solve": [5, 30]}, rank=2, ranks=3, host="c", pid=7)
    return run


def test_a_rank_is_all_its_processes_and_an_absent_path_is_zero(run):
    solve, write = pyroctx.report(run)
    assert [solve[key] for key in RANK_KEYS] == [10e6, 30e6, 55e6, 2]
    assert [write[key] for key in RANK_KEYS] == [0, 3e6, 9e6, 0]
    assert "3 ranks, 4 processes" in str(pyroctx.report(run))
    assert pyroctx.report(run).notes == []


def test_one_rank_has_no_rank_columns(written):
    run = written()
    run.timer({"solve": [1]})
    run.timer({"solve": [2]})
    assert pyroctx.report(run)[0].keys().isdisjoint(RANK_KEYS)


def test_per_rank_and_per_process(run):
    rows = pyroctx.report(run, per="rank", top=1)
    assert [(row["rank"], row["total_ns"]) for row in rows] == [(0, 10e6), (1, 25e6), (2, 55e6)]
    assert "-- rank 2\nsolve" in str(rows)
    rows = pyroctx.report(run, per="process", ranks=2)
    assert [(row["host"], row["pid"], row["calls"]) for row in rows] == [("a", 8, 1), ("c", 7, 2)]


@pytest.mark.parametrize("ranks", [[0, 1], range(2), "0-1", " 1, 0,", "0;1", "0 - 1"])
def test_choosing_ranks(run, ranks):
    solve = pyroctx.report(run, ranks=ranks)[0]
    assert (solve["total_ns"], solve["slowest_rank"]) == (35e6, 1)


def test_missing_ranks_are_listed_however_many(written):
    run = written()
    for rank in (1, 5):
        run.timer({"solve": [rank]}, rank=rank, ranks=2_000_000_000)
    report = pyroctx.report(run)
    assert report.notes == [
        "1,999,999,998 of 2,000,000,000 ranks missing, with no readable file:"
        " ranks 0, 2-4, 6-1999999999."
    ]
    assert report[0]["rank_mean_ns"] == 3e6


def test_running_and_then_killed(job):
    with job.start(WAITS, tools="timer", stdin=-1) as process:
        process.stdout.readline()
        assert (
            f"still running, and counted so far: 1 process (pid {process.pid})."
            in (job.report()["notes"])
        )
        process.kill()
    notes = " ".join(job.report()["notes"])
    assert "killed" in notes and "still running" not in notes
    assert {path: (row["calls"], row["open"]) for path, row in job.rows().items()} == {
        "solve": (0, 1),
        "solve/done": (1, 0),
        "solve/wait": (0, 1),
    }


def test_the_lowest_ranks_metadata_stands(job):
    source = "import os, pyroctx; pyroctx.declare_metadata('of', os.environ['PMI_RANK'])"
    for rank in (2, 0, 1):
        job.run(source, tools="timer", PMI_RANK=rank, PYROCTX_RUN_ID="run")
    assert job.report()["metadata"] == {"of": "0"}


def test_a_process_id_in_use_again_is_not_taken_for_the_writer(written):
    run = written()
    run.timer({}, {"solve": 5}, host=os.uname().nodename, pid=os.getpid())
    assert pyroctx.report(run).notes[0].startswith("killed")


def test_of_another_host_we_cannot_tell(written):
    run = written()
    run.timer({"solve": [1]}, rank=0, ranks=2)
    run.timer({}, {"solve": 5}, rank=1, ranks=2, host="node2")
    assert pyroctx.report(run).notes[0] == (
        "still running or killed, which cannot be told from here: rank 1 on node2."
    )


def test_a_kernel_is_ranked_by_device_time_and_leaves_its_parent_whole(written):
    run, kernel = written(), ("step", "void at::native::(anonymous namespace)::fill<4>(int):gpu")
    for rank, ns in enumerate([1, 3]):
        run.gpu(kernel, ns, rank=rank, pid=1 + rank)
    for row in pyroctx.report(run):
        assert [row[key] for key in RANK_KEYS] == [1, 2, 3, 1]

    for rank in (0, 1):
        run.timer({"step": [10 - rank]}, rank=rank, pid=1 + rank)
    step, fill = report = pyroctx.report(run)
    assert (step["self_ns"], step["device_ns"], step["rank_max_ns"]) == (19e6, 4, 10e6)
    assert [fill[key] for key in RANK_KEYS] == [1, 2, 3, 1]
    assert "\n  fill<4>  " in str(report)


def test_ranks_in_containers_may_share_a_host_and_a_process_id(written, cli):
    run = written()
    for rank in range(3):
        file = run.timer({"solve": [1000 * (rank + 1)]}, rank=rank, ranks=3, pid=2)
        file.rename(file.with_name(f"timer.node1.2.{rank + 1}.pyroctx"))
    assert "3 ranks, 3 processes" in cli("report", run).stdout
    assert [row["total_ns"] for row in pyroctx.report(run, ranks=2)] == [3e9]
    assert "solve" in cli("diff", run, run, "--ranks", "1,2").stdout
