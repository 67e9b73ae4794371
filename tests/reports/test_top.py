import os
import pty
import re
import select
import signal
import subprocess
import sys
import time

import pytest

STEPS = {"step": [50] * 9, "step/load": [20] * 9, "step/allreduce": [30] * 9}
WAITING = {"step": 100, "step/allreduce": 99}
HANGING = {"step": 100, "step/load": 100}
HANGS = """
    import pyroctx, sys, time

    with pyroctx.region("train"):
        with pyroctx.region("\\x1b[2Jread"):
            time.sleep(1)
            print(flush=True)
            sys.stdin.readline()
        while True:
            with pyroctx.region("step"):
                time.sleep(0.01)
"""


def suspects(text):
    return [int(line.split()[1]) for line in text.splitlines() if line.startswith(">>")]


@pytest.mark.parametrize(
    ("ranks", "expected"),
    [
        ([WAITING, WAITING, HANGING, WAITING], [2]),
        ([WAITING, HANGING], [1]),
        ([None, HANGING, None], [1]),
        ([WAITING, WAITING, None], [2]),
        ([WAITING, WAITING, {"step": 0}], [2]),
        ([WAITING, WAITING], []),
    ],
)
def test_the_odd_rank_out_is_the_suspect(written, cli, ranks, expected):
    run = written()
    for rank, open_for in enumerate(ranks):
        slow = {"step": [10**6]} if open_for == {"step": 0} else {}
        run.timer(STEPS | slow, open_for, rank=rank, ranks=len(ranks), host=f"node{rank}", pid=7)
    assert suspects(cli("top", run).stdout) == expected


def test_a_call_that_always_takes_long_has_not_stalled(written, cli):
    run = written()
    run.timer({"epoch": [90_000]}, {"epoch": 100})
    assert "stalled" not in cli("top", run).stdout


def test_a_parent_that_waits_for_its_workers_is_not_the_suspect(written, cli):
    run = written()
    run.timer({}, {"map": 200}, pid=1)
    run.timer({"task": [5] * 3}, {"task": 100}, pid=2)
    assert "Suspect: 1 process (pid 2) stalled in task." in cli("top", run).stdout


def test_another_hosts_clock_is_reached_through_the_time_of_day(written, cli):
    run = written()
    run.timer({}, {"solve": 3000, "solve/step": 1000, "io:range": 2000}, rank=1, ranks=3)
    text = cli("top", run).stdout
    assert re.search(
        r"2,0\d\d\.\d\d s  io\n +1,0\d\d\.\d\d s  solve \(3,0\d\d\.\d\d s\) > step", text
    )
    assert "2 of 3 ranks missing" in text and "cannot be told from here" in text


def test_a_real_process_stalls_moves_on_and_is_killed(job):
    with job.start(HANGS, tools="timer", stdin=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            line = job.cli("top").stdout.splitlines()[-1]
            assert re.search(
                rf"{process.pid} +stalled +\d+\.\d+ s  train \(.*\) > \\x1b\[2Jread", line
            )
            print(file=process.stdin, flush=True)
            assert "1 running" in job.cli("top").stdout
        finally:
            process.kill()
    assert re.search(r"killed +>=[\d.]+ .?s  train", job.cli("top").stdout)


def test_it_needs_the_timer_and_says_when_that_samples(written, cli):
    run = written()
    run.file("events", "", {})
    assert "Add timer to PYROCTX_TOOLS_LIBS" in cli("top", run, status=2).stderr
    run.timer(STEPS, filter={"every": 5})
    assert "timer was sampled" in cli("top", run).stdout


@pytest.mark.parametrize("ending", ["the job", "Ctrl-C"])
def test_a_terminal_gets_a_live_view(job, ending):
    ours, theirs = pty.openpty()
    seen = b""

    def wait_for(text):
        nonlocal seen
        deadline = time.monotonic() + 60
        while text not in seen:
            assert select.select([ours], [], [], max(0, deadline - time.monotonic()))[0], seen
            seen += os.read(ours, 65536)

    with job.start(HANGS, tools="timer", stdin=subprocess.PIPE) as process:
        process.stdout.readline()
        command = [sys.executable, "-m", "pyroctx", "top", job.output, "--interval", "0.1"]
        env = {**os.environ, "TERM": "xterm", "COLUMNS": "200", "LINES": "20"}
        with subprocess.Popen(command, stdout=theirs, env=env) as top:
            try:
                wait_for(b"Suspect")
                print(file=process.stdin, flush=True)
                wait_for(b"> step")
                if ending == "Ctrl-C":
                    top.send_signal(signal.SIGINT)
                else:
                    process.kill()
                wait_for(b"\x1b[?1049l")  # the screen is given back
                assert top.wait(60) == 0
            finally:
                process.kill()
                top.kill()
                os.close(ours)
                os.close(theirs)


def test_the_innermost_call_stays_in_sight(written, cli):
    run, names = written(), [letter * 40 for letter in "abc"]
    paths = ["/".join([*names, "MPI_Allreduce"][:depth]) for depth in range(1, 5)]
    run.timer({}, dict.fromkeys(paths, 50))
    line = cli("top", run).stdout.splitlines()[-1]
    assert line.endswith("> MPI_Allreduce") and len(line) < 120
