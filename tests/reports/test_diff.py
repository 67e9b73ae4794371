import csv
import io
import json

import pytest

STEADY = {"solve": [100] * 4, "solve/axpy:for": [10] * 4}


@pytest.fixture
def diff(written, cli):
    def compare(before, after, *flags, status=0, **of_after):
        runs = written(), written()
        runs[0].timer(before)
        runs[1].timer(after, **of_after)
        return cli("diff", *runs, *flags, status=status)

    return compare


def test_changes_come_largest_first_with_new_and_vanished_paths(diff):
    before = {"same": [5], "faster": [90], "gone": [20], "noisy": [10, 30, 10, 30]}
    after = {"same": [5], "faster": [20, 20], "added": [30], "noisy": [12, 32, 12, 32]}
    rows = json.loads(diff(before, after, "--format", "json").stdout)["rows"]
    keys = "status", "time_change_ns", "calls_change", "within_spread"
    assert [(*row["path"], *map(row.get, keys)) for row in rows] == [
        ("faster", "both", -50e6, 1, False),
        ("added", "new", 30e6, 1, False),
        ("gone", "vanished", -20e6, -1, False),
        ("noisy", "both", 8e6, 0, True),
        ("same", "both", 0, 0, True),
    ]
    lines = diff(before, after, "--top", "4").stdout.splitlines()
    assert lines[3].split() == [
        "faster",
        "90.00",
        "ms",
        "40.00",
        "ms",
        "-50.00",
        "ms",
        "-55.6%",
        "2",
        "+1",
    ]
    assert [line.rsplit("  ", 1)[1] for line in lines[4:7]] == ["new", "vanished", "within spread"]
    assert lines[7] == "1 smaller change left out."
    table = csv.DictReader(io.StringIO(diff(before, after, "--format=csv", "--filter=^g").stdout))
    assert [row["time_change_ns"] for row in table] == ["-20000000"]


@pytest.mark.parametrize(
    ("after", "flags", "culprit"),
    [
        ({"solve/axpy:for": [12] * 4}, [], "solve/axpy: time 40.00 ms -> 48.00 ms (+20.0%)"),
        ({"solve/axpy:for": [12] * 4}, ["--top", "1", "--flat"], "axpy"),
        ({"solve/axpy:for": [12] * 4}, ["--ignore-below", "10 MS"], None),
        ({"solve/axpy:for": [12] * 4}, ["--filter", "solve$"], None),
        ({"solve/axpy:for": [10.9] * 4}, [], None),
        ({"solve/axpy:for": [4, 20, 4, 20]}, [], None),
        ({"solve": [50] * 4}, [], None),
        ({"extra": [10]}, [], None),
        ({"extra": [100]}, [], "(all paths)"),
    ],
)
def test_the_gate(diff, after, flags, culprit):
    done = diff(STEADY, STEADY | after, "--fail-above", "10%", *flags, status=int(bool(culprit)))
    assert f"above 10%: {culprit}" in done.stderr if culprit else done.stderr == ""


def test_ranks_that_differ_are_not_noise(written, cli):
    before, after = written(), written()
    for rank, ms in enumerate([10, 10, 10, 40]):
        before.timer({"solve": [ms]}, rank=rank, ranks=4)
        after.timer({"solve": [2 * ms]}, rank=rank, ranks=4)
    cli("diff", before, after, "--fail-above", "10%", status=1)


@pytest.mark.parametrize(("limit", "status"), [("25", 0), (" 19,5 % ", 1), ("0.5", 2), ("ten", 2)])
def test_limits_as_people_type_them(diff, limit, status):
    diff({"solve": [100]}, {"solve": [120]}, "--fail-above", limit, status=status)


@pytest.mark.parametrize(
    ("of_after", "cause"),
    [
        ({"filter": {"every": 10}}, "sampled or filtered differently"),
        ({"ranks": 2}, "1 of 2 ranks missing"),
        ({"open_for": {"solve": 1}, "finished": True}, "never ended"),
        ({"finished": False}, "still running or killed"),
    ],
)
def test_a_part_of_a_run_does_not_pass_as_faster(diff, of_after, cause):
    part = {"solve": [100]}
    assert cause in diff(STEADY, part, "--fail-above", "10%", status=2, **of_after).stderr
    diff(STEADY, part, **of_after)


def test_sampled_figures_are_labelled(diff):
    table = diff(STEADY, STEADY, filter={"share": 0.1}).stdout
    assert "sampled time" in table and "sampled calls" in table and "do not compare" in table
    rows = json.loads(diff(STEADY, STEADY, "--format=json", filter={"share": 0.1}).stdout)["rows"]
    assert [row["sampled"] for row in rows] == [True, True]


def test_head_does_not_hide_a_failure(written, job):
    before, after = written(), written()
    before.timer({f"name{i}": [1] for i in range(3000)})
    after.timer({f"name{i}": [1.5] for i in range(3000)})
    script = (
        f"set -o pipefail; pyroctx diff {before.folder} {after.folder} --fail-above 9 | head -1"
    )
    assert "Traceback" not in job.command("bash", "-c", script, status=1).stderr


def test_real_runs_differ_in_time_calls_and_peak_memory(job):
    source = """
        import sys, time, pyroctx

        scale = int(sys.argv[1])
        for _ in range(2 * scale):
            with pyroctx.region("step"):
                pyroctx.allocate("buffer", 4096, scale * 10**7)
                time.sleep(0.02)
                pyroctx.deallocate("buffer", 4096, scale * 10**7)
    """
    for scale in (1, 9):
        job.run(source, scale, tools="timer,memory", PYROCTX_OUTPUT_DIR=f"out{scale}")
    done = job.cli("diff", "out1", "out9", "--format", "json", "--fail-above", "10%", status=1)
    [row] = json.loads(done.stdout)["rows"]
    assert (row["calls_change"], row["peak_change_bytes"]) == (16, 8 * 10**7)
    assert row["time_after_ns"] >= 360e6
    assert "step: peak 10.00 MB -> 90.00 MB" in done.stderr


@pytest.mark.parametrize("width", [80, 100, 120])
def test_the_table_fits_the_terminal_and_keeps_what_fails(job, width):
    source = """
        import sys, pyroctx
        with pyroctx.region("step"):
            for name in ("atoms", "bonds", "cells", "faces"):
                pyroctx.count(name, int(sys.argv[1]))
    """
    for amount in (1, 2):
        job.run(source, amount, tools="timer", PYROCTX_OUTPUT_DIR=f"run{amount}")
    gate = ["--fail-above", "10%", "--gate", "count.faces"]
    _, _, heading, row, dropped, *_ = job.cli(
        "diff", "run1", "run2", *gate, status=1, COLUMNS=width
    ).stdout.splitlines()
    assert len(row) <= width and "faces" in heading and "cells" not in heading
    assert dropped.startswith("No room for: ")
