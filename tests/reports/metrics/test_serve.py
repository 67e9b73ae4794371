"""`pyroctx serve`: its figures, its cap, and counters that never fall. Each scrape checks that."""

import math
import os
import shutil
import signal
import subprocess

import pytest

# Runs each line that it is sent.
OBEDIENT = """
    import os, sys, time, numpy, pyroctx
    def calls(name, count=1):
        for _ in range(count):
            with pyroctx.region(name):
                pass
    for line in sys.stdin:
        exec(line)
        print(flush=True)
"""
PLUGIN = """
    import pyroctx
    from pyroctx.hooks import Column

    class Queue:
        pyroctx_columns = {
            "items": Column("count"),
            "worst_ns": Column("ns", merge="max"),
            "size_bytes": Column("bytes", merge="histogram"),
            "time": Column("count", merge="histogram"),
            "time_count": Column("count", merge="min"),
        }

        @pyroctx.hookimpl
        def mark(self, name, row):
            row.add("items", int(name))
            for column in list(self.pyroctx_columns)[1:]:
                row.add(column, abs(int(name)))
"""


@pytest.fixture
def start(job, running):
    def start(tools="timer", **variables):
        process = running(job.start(OBEDIENT, tools=tools, stdin=subprocess.PIPE, **variables))

        def do(line):
            process.stdin.write(f"{line}\n")
            process.stdin.flush()
            assert process.stdout.readline() == "\n", process.stderr.read()

        do("pass")
        do.process = process
        return do

    return start


def buckets(found, name, path):
    return {float(key[1]): n for key, n in found.items() if key[::2] == (f"{name}_bucket", path)}


def test_times_and_counts_are_those_of_the_report(job, start, serve):
    do = start()
    do("pyroctx.range_push('main'); calls('a', 40)")
    do("with pyroctx.region('a'): pyroctx.count('tokens', 7); pyroctx.count('bytes', 0.5)")
    served = serve(job.output)
    found, row = served.scrape(), job.rows()["main/a"]
    assert found["timer_calls_total", "main/a"] == 41
    assert found["timer_duration_seconds_count", "main/a"] == 41
    for name in ("time_seconds_total", "self_seconds_total", "duration_seconds_sum"):
        assert found[f"timer_{name}", "main/a"] == row["total_ns"] / 1e9
    assert found["timer_max_seconds", "main/a"] == row["max_ns"] / 1e9
    assert found["timer_counts_total", "tokens", "main/a"] == 7
    assert found["timer_counts_total", "bytes", "main/a"] == 0.5
    assert found["timer_open", "main"] == found["processes", "running"] == 1
    assert ("timer_min_seconds", "main") not in found

    do.process.kill(), do.process.wait()
    found = served.scrape()
    assert (found["timer_open", "main"], found["processes", "killed"]) == (0, 1)
    assert served.said() == ""


def test_memory_is_that_of_the_live_processes(job, start, serve):
    do = start("memory,trace")
    do("with pyroctx.region('a'): kept = numpy.ones(10**6, 'u1'); numpy.ones(10**7, 'u1')")
    served = serve(job.output)
    found, report = served.scrape(), job.report()
    [(space, totals)] = report["memory"]["spaces"].items()
    assert found["memory_held_bytes", space] == totals["held_bytes"] >= 10**6
    assert found["memory_allocated_bytes_total", "a"] == job.rows()["a"]["allocated_bytes"]
    assert found["memory_peak_bytes", "a"] >= 11 * 10**6
    assert found[("memory_resident_bytes",)] > 10**7
    do.process.communicate()
    found = served.scrape()
    assert found["memory_held_bytes", space] == found[("memory_resident_bytes",)] == 0
    assert found["memory_peak_bytes", "a"] >= 11 * 10**6


def test_a_plugins_columns_with_exact_buckets_and_a_sum_that_falls(job, start, serve):
    job.write("queue_tool.py", PLUGIN)
    do, sizes = start("queue_tool.py"), [0, 1, 2, 3, 1023, 1024, 1025, 5000, 2**41]
    do(f"pyroctx.range_push('a'); [pyroctx.mark(str(n)) for n in {sizes}]")
    served = serve(job.output)
    found = served.scrape()
    assert found["queue_tool_items_total", "a"] == sum(sizes)
    assert found["queue_tool_worst_seconds", "a"] == 2**41 / 1e9
    assert found["queue_tool_time_count", "a"] == 0  # which takes a name that `time` would need
    for name in ("queue_tool_size_bytes", "queue_tool_time_2"):
        counted = buckets(found, name, "a")
        assert counted == {le: sum(size <= le for size in sizes) for le in counted}
        assert {0, 1, 1023, math.inf} < counted.keys()
        assert found[f"{name}_sum", "a"] == pytest.approx(sum(sizes), rel=0.022)
    assert ("queue_tool_items_net", "a") not in found

    for change, net in ((-30, -30), (10, -20), (25, 5)):
        do(f"pyroctx.mark('{change}')")
        assert served.scrape()["queue_tool_items_net", "a"] == sum(sizes) + net


def test_counters_hold_when_workers_exit_and_files_come_and_go(job, start, serve, tmp_path):
    do = start()
    do("calls('a', 5)")
    served = serve(job.output)
    assert served.scrape()["timer_calls_total", "a"] == 5
    [file] = job.output.glob("*/*.pyroctx")
    older = shutil.copy(file, tmp_path / "older")

    for ending in ("sys.exit()", "os._exit(0)", "os.kill(os.getpid(), 9)"):
        do(f"os.wait() if os.fork() else (calls('a', 10), {ending})")
    for _ in range(3):
        found = served.scrape()
        assert found["timer_calls_total", "a"] == 35
    assert [found["processes", state] for state in ("running", "finished", "killed")] == [1, 1, 2]
    for each in set(file.parent.glob("*.pyroctx")) - {file}:
        each.unlink()

    away = file.rename(tmp_path / "away")
    do("calls('a')")
    assert served.scrape()["timer_calls_total", "a"] == 35
    for replace in (
        lambda: file.write_bytes(b"PYROCTX\0" + b"\xff" * 500),
        lambda: os.mkfifo(file),
        lambda: file.symlink_to("nowhere"),
    ):
        replace()
        assert served.scrape()[("unreadable_files",)] == 1
        file.unlink()
    shutil.copy(older, file)
    assert served.scrape()["timer_calls_total", "a"] == 35
    away.rename(file)
    assert served.scrape()["timer_calls_total", "a"] == 36

    moved = job.output.rename(tmp_path / "moved")
    served.scrape()
    moved.rename(job.output)
    file.parent.rename(job.output / "renamed")
    do("calls('a')")
    found = served.scrape()
    assert found["timer_calls_total", "a"] == found["timer_duration_seconds_count", "a"] == 37
    said = served.said()
    assert f"skipped {file.name}" in said and "Traceback" not in said


def test_an_output_folder_gives_its_newest_run_and_all_later_ones(job, serve):
    def run(count):
        job.run(
            f"import pyroctx\nfor _ in range({count}):\n with pyroctx.region('a'): 0", tools="timer"
        )

    job.output.mkdir()
    first = serve(job.output)
    assert "waiting for a run" in first.greeting and first.scrape()["processes", "running"] == 0
    run(1), run(10)
    second = serve(job.output)
    run(100)
    assert first.scrape()["timer_calls_total", "a"] == 111
    assert second.scrape()["timer_calls_total", "a"] == 110


def test_it_may_start_before_the_job_has_made_the_output_folder(job, serve):
    served = serve()
    assert "waiting for a run" in served.greeting and not job.output.exists()
    assert served.scrape()["processes", "running"] == 0
    job.run("import pyroctx\nwith pyroctx.region('a'): 0", tools="timer")
    assert served.scrape()["timer_calls_total", "a"] == 1


def test_a_process_that_only_looks_dead_is_still_read(job, start, serve, tmp_path):
    """As from another container: no process here has the served file mapped."""
    do = start()
    (copies := tmp_path / "copies").mkdir()
    served = serve(copies)
    for count in (1, 2, 3):
        do("calls('a'); pyroctx.range_start('open')")
        shutil.copy(*job.output.glob("*/*.pyroctx"), copies / "copy.pyroctx")
        assert served.scrape()["timer_calls_total", "a"] == count
    assert served.scrape()["timer_open", "open"] == 3


def test_the_cap_holds_and_takes_nothing_from_series_that_were_served(job, start, serve):
    do = start()
    do("calls('early')")
    served = serve(job.output, "--max-series", "1,000")
    assert served.scrape()[("series_capped",)] == 0
    do("for n in range(400): calls(f'later {n}', 100)")
    for count in (2, 3):
        do("calls('early')")
        found = served.scrape()
        assert len(found) == 1000 and found[("series_capped",)] == 1
        assert found["timer_duration_seconds_count", "early"] == count
    assert sum(key[0] == "timer_calls_total" for key in found) > 30
    assert served.said().count("--max-series") == 1


def test_a_filter_fewer_buckets_and_a_sample_says_that_it_is_one(job, start, serve):
    start(PYROCTX_EVERY=2)("calls('a', 10); calls('b')")
    served = serve(job.output, "--filter", "^a", "--buckets", "1")
    found = served.scrape()
    assert [key for key in found if "calls" in key[0]] == [("timer_calls_total", "a", "true")]
    assert len(buckets(found, "timer_duration_seconds", "a")) == 32
    assert "timer was sampled" in served.said()


def test_a_run_in_the_released_format_has_no_histogram(root, serve):
    found = serve(root / "tests/fixtures/version-1/run").scrape()
    names = {key[0] for key in found}
    assert {"timer_calls_total", "memory_peak_bytes", "gpu_device_seconds_total"} <= names
    assert not any("duration" in name for name in names)


def test_the_ranks_of_a_job_are_added_up(written, serve):
    run = written()
    for rank in range(3):
        run.timer({"solve": [1, 2]}, rank=rank, ranks=3)
    found = serve(run.folder).scrape()
    assert found["timer_calls_total", "solve"] == 6 and found["processes", "finished"] == 3


def test_it_listens_on_loopback_and_a_port_in_use_gets_one_line(job, serve):
    served = serve(job.folder)
    port = int(served.url.split(":")[2].split("/")[0])
    with open("/proc/net/tcp") as table:
        sockets = [line.split() for line in table]
    listening = [
        each[1] for each in sockets if each[3] == "0A" and each[1].endswith(f":{port:04X}")
    ]
    assert listening == [f"0100007F:{port:04X}"]
    assert job.cli("serve", job.folder, "--port", port, status=2).stderr == (
        f"pyroctx: cannot listen on 127.0.0.1, port {port}: that port is in use."
        " Choose another with --port.\n"
    )
    served.process.send_signal(signal.SIGINT)
    assert (served.process.wait(), served.process.stderr.read()) == (130, "")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere"], "nowhere does not exist"),
        ([".", "--port", "65536"], "no whole number from 0 to 65535"),
        ([".", "--max-series", "many"], "no whole number from 10"),
        ([".", "--host", " "], "--host is empty"),
        ([".", "--filter", "("], "filter"),
    ],
)
def test_bad_input_is_refused(cli, arguments, cause):
    pytest.importorskip("prometheus_client")
    assert cause in cli("serve", *arguments, status=2).stderr


def test_without_the_client_it_names_the_extra(job):
    job.write("site/prometheus_client.py", "raise ImportError")
    assert "pyroctx[serve]" in job.cli("serve", ".", status=2, PYTHONPATH="site").stderr
