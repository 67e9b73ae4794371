"""The wall time, the time outside all regions, and each row's share."""

import json
import time

import pytest

import pyroctx

HOUR = 3600 * 10**9  # how long a process of `written` runs


def wall_line(text):
    (line,) = (line for line in text.splitlines() if line.startswith("wall time"))
    return line


def test_self_times_and_unmarked_time_make_the_wall_time(job):
    began = time.monotonic_ns()
    done = job.run(
        """
        import time
        first = time.monotonic_ns()
        time.sleep(0.3)  # as a slow import would
        import pyroctx
        with pyroctx.region("a"):
            with pyroctx.kernel("b"):
                time.sleep(0.1)
        time.sleep(0.2)
        print(time.monotonic_ns() - first)
        """,
        tools="timer",
    )
    outside = time.monotonic_ns() - began
    report = job.report()
    assert int(done.stdout) < report["wall_ns"] < outside + 10e6
    assert report["unmarked_ns"] > 0.5e9 and "unmarked_at_most" not in report
    assert (
        sum(row["self_ns"] for row in report["rows"]) + report["unmarked_ns"] == report["wall_ns"]
    )
    assert "outside all regions" in wall_line(done.stderr)
    assert "passed before the tools started" in done.stderr
    assert len(wall_line(done.stderr)) <= 100


def test_they_still_do_when_the_outermost_call_was_skipped(job):
    source = """
        import time, pyroctx
        with pyroctx.region("main"):
            for _ in range(4):
                with pyroctx.region("step"):
                    time.sleep(0.01)
    """
    job.run(source, tools="timer", PYROCTX_SKIP=1)
    report = job.report()
    marked = sum(row["self_ns"] for row in report["rows"])
    assert report["wall_ns"] - report["unmarked_ns"] == marked > 30e6 and report["unmarked_at_most"]


def test_a_program_with_no_marks_still_gets_its_wall_time(job):
    said = job.run("import pyroctx", tools="timer").stderr
    assert "(100.0%)" in wall_line(said)


def test_a_session_is_timed_from_its_own_start():
    began = time.monotonic_ns()
    with pyroctx.session() as session, pyroctx.region("a"):
        time.sleep(0.01)
    elapsed, report = time.monotonic_ns() - began, session.report()
    assert report[0]["total_ns"] + report.unmarked_ns == report.wall_ns < elapsed


def test_an_open_call_of_a_running_job_is_not_unmarked():
    with pyroctx.session() as session:
        with pyroctx.region("a"):
            began = time.monotonic_ns()
            time.sleep(0.05)
            inside = time.monotonic_ns() - began
            report = session.report()
    assert report.wall_ns - report.unmarked_ns >= inside


def test_the_table_gives_each_rows_share(written, cli):
    run = written()
    run.timer({"solve": [1_800_000], "solve/step": [900_000], "tiny": [1]})
    lines = cli("report", run).stdout.splitlines()
    at = lines[1].split().index("wall") + 1  # a time is two words
    assert [line.split()[at] for line in lines[2:5]] == ["50.0%", "25.0%", "<0.1%"]
    assert lines[5] == "wall time 3,600.00 s; outside all regions 1,800.00 s (50.0%)"


def test_ranks_count_by_their_mean(written, cli):
    run = written()
    for rank, ms in enumerate([900_000, 2_700_000]):
        run.timer({"solve": [ms]}, rank=rank, ranks=2, host=f"node{rank}")
    report = pyroctx.report(run)
    assert (report.wall_ns, report.unmarked_ns) == (HOUR, HOUR // 2)
    assert " 50.0% " in cli("report", run).stdout.splitlines()[2]
    each = cli("report", run, "--per", "rank").stdout
    assert " 25.0% " in each and " 75.0% " in each
    assert pyroctx.report(run, ranks=1).unmarked_ns == HOUR // 4


def test_with_several_threads_the_unmarked_time_is_a_bound(job):
    said = job.run(
        """
        import threading, time, pyroctx
        def work(name, seconds):
            with pyroctx.region(name):
                time.sleep(seconds)
        threads = [threading.Thread(target=work, args=each) for each in [("a", 0.1), ("b", 0.3)]]
        [each.start() for each in threads]
        [each.join() for each in threads]
        """,
        tools="timer",
    ).stderr
    report = job.report()
    assert report["wall_ns"] - report["unmarked_ns"] == report["rows"][0]["total_ns"]
    assert report["unmarked_at_most"] is True and "at most" in wall_line(said)


def test_what_cannot_be_told_is_unknown_and_not_zero(written, cli):
    overlapping, sampled, untimed = written(), written(), written()
    overlapping.timer({"request": [3_000_000] * 2})  # the released timer does not tell of overlaps
    sampled.timer({"step": [1]}, filter={"every": 10})
    untimed.sums("hits", "hits:sum", {"a": (1,)})
    for run in (overlapping, sampled, untimed):
        report = json.loads(cli("report", run, "--format", "json").stdout)
        assert (report["wall_ns"], report["unmarked_ns"]) == (HOUR, None)
    assert wall_line(cli("report", sampled).stdout).endswith("outside all regions unknown")


def test_the_row_for_what_is_outside_all_regions_shows_that_time(job):
    pytest.importorskip("numpy")
    said = job.run("import pyroctx, numpy\nkept = numpy.ones(10**6)", tools="timer,memory").stderr
    (line,) = (line for line in said.splitlines() if line.startswith("(outside regions)"))
    assert " 100.0% " in line and " 0 ns" not in line
