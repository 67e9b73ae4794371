"""A real Slurm, on two hosts: each step is one folder and one table."""

import json
import os
import pty
import re

import pytest

WORK = """
    import os, sys, time, pyroctx
    with pyroctx.region("work"):
        time.sleep(0.5 * (os.environ.get("SLURM_PROCID") == "2"))
"""


@pytest.fixture(autouse=True)
def work(job):
    job.write("work.py", WORK)


def batch(job, slurm, script, *options, before=()):
    """Submits it, and returns its id. The log of each job is ID.log."""
    job.write("job.sh", f"#!/bin/sh\n{script}\ntouch $SLURM_JOB_ID.done\n")
    submit = [*before, "sbatch", "--parsable", "--output=%j.log", *options, "job.sh"]
    return job.command(*slurm, *submit, tools="timer").stdout.strip()


def logs(job, until, count=1):
    until(lambda: len([*job.folder.glob("*.done")]) == count)
    return "".join(log.read_text() for log in job.folder.glob("*.log"))


def named(runs):
    """Without the time or the digest that ends each name."""
    unique = r"-(\d{8}-\d{6}-\d{6}-[0-9a-f]{8}|[0-9a-f]{10})$"
    return sorted((re.sub(unique, "", name), files) for name, files in runs.items())


def typed(job, slurm, shell, lines):
    """What the lines print in a shell with a terminal, which the words of `shell` start."""
    keyboard, terminal = pty.openpty()
    with open(keyboard, "wb"), open(terminal, "wb") as tty:
        # Sourced, as Slurm may drop what is typed before the shell is there.
        job.write("typed.sh", f"set -m; {{ {lines}; }} >>typed.log 2>&1\nexit\n")
        words = ["setsid", "--wait", "--ctty", *shell, "bash", "--rcfile", "typed.sh", "-i"]
        job.command(*slurm, *words, stdin=tty, stdout=tty, tools="timer")
    return (job.folder / "typed.log").read_text()


def test_each_step_of_a_batch_job(job, slurm, until, runs):
    script = """
        python work.py
        srun -N 1 -n 1 python work.py
        srun --mpi=pmi2 -n 2 python work.py
        srun -n 4 python work.py
    """
    number = batch(job, slurm, script, "-N", "2", "-n", "4")
    said = logs(job, until)
    steps = [("", 1), (".0", 1), (".1", 2), (".2", 4)]
    assert named(runs(job)) == [(f"slurm-{number}{step}", files) for step, files in steps]
    assert said.count("\nwork ") == 4
    report = job.report()
    assert (report["rows"][0]["calls"], report["rows"][0]["slowest_rank"]) == (4, 2)
    assert not [note for note in report["notes"] if "rank" in note]
    files = job.output.glob(f"slurm-{number}.2-*/*.pyroctx")
    assert {file.name.split(".")[1] for file in files} == {"node1", "node2"}


def test_array_tasks_are_named(job, slurm, until, runs):
    number = batch(job, slurm, "python work.py; srun python work.py", "--array=3,7", "-n", "2")
    assert logs(job, until, 2).count("\nwork ") == 4
    parts = [("_3", 1), ("_3.0", 2), ("_7", 1), ("_7.0", 2)]
    assert named(runs(job)) == [(f"slurm-{number}{part}", files) for part, files in parts]


def test_srun_from_the_shell_of_salloc(job, slurm, runs):
    lines = "echo pty=$SLURM_PTY_PORT job=$SLURM_JOB_ID; python work.py; srun -n 3 python work.py"
    step = ["srun", "--interactive", "--preserve-env", "--pty"]  # salloc's own, with our shell
    said = typed(job, slurm, ["salloc", "-N", "2", "-n", "3", *step], lines)
    number = re.search(r"pty=\d+ job=(\d+)", said)[1]
    assert named(runs(job)) == [(f"slurm-{number}", 1), (f"slurm-{number}.0", 3)]
    assert said.count("\nwork ") == 2


def test_the_programs_of_a_shell_in_a_step_are_not_its_ranks(job, slurm, runs):
    lines = "python work.py; python work.py; srun --overlap -n 2 python work.py"
    said = typed(job, slurm, ["srun", "-n", "2", "--pty"], f"if [ -t 0 ]; then {lines}; fi")
    assert [files for _, files in named(runs(job))] == [1, 1, 2]
    assert said.count("\nwork ") == 3


def test_ranks_with_a_terminal_are_still_ranks(job, slurm, runs):
    job.write("work.py", WORK + "    assert 'SLURM_PTY_PORT' in os.environ")
    typed(job, slurm, [], "srun -n 2 --pty python work.py >/dev/tty && touch done")
    assert (job.folder / "done").exists()
    assert [*runs(job).values()] == [2]


def test_a_job_that_a_rank_with_tools_submits_is_its_own(job, slurm, until, runs):
    submit = """
        import os, subprocess, sys, pyroctx
        if os.environ["SLURM_PROCID"] == "0":
            subprocess.run(sys.argv[1:], check=True)
    """
    before = ["srun", "-n", "2", "python", job.write("submit.py", submit)]
    number = batch(job, slurm, "python work.py", "-n", "1", before=before)
    assert logs(job, until).count("\nwork ") == 1
    assert named(runs(job)) == sorted([(f"slurm-{int(number) - 1}.0", 2), (f"slurm-{number}", 1)])


def test_a_name_that_is_used_again(job, slurm, runs):
    for ranks in ("3", "2"):
        command = [*slurm, "srun", "-n", ranks, "python", "work.py"]
        said = job.command(*command, tools="timer", PYROCTX_RUN_ID="study").stderr
    assert runs(job) == {"study": 3, "study-2": 2}
    assert said.count("another job has used PYROCTX_RUN_ID=study") == said.count("\nwork ") == 1


def test_a_cancelled_job_keeps_its_figures(job, slurm, until, runs):
    hang = """
    with pyroctx.region("hang"):
        open(os.environ["SLURM_PROCID"] + ".ready", "w").close()
        time.sleep(600)
    """
    job.write("work.py", WORK + hang)
    number = batch(job, slurm, "srun python work.py", "-N", "2", "-n", "2")
    until(lambda: len([*job.folder.glob("*.ready")]) == 2)
    job.command(*slurm, "scancel", number)
    until(lambda: not job.command(*slurm, "squeue", "-h", "-j", number).stdout)
    assert named(runs(job)) == [(f"slurm-{number}.0", 2)]
    report = json.loads(job.command(*slurm, "pyroctx", "report", "--format", "json").stdout)
    rows = {row["path"][0]: (row["calls"], row["open"]) for row in report["rows"]}
    assert rows == {"work": (2, 0), "hang": (0, 2)}
    notes = os.linesep.join(report["notes"])
    assert re.search("killed or left early.*rank 0", notes)
    assert re.search("still running or killed.*rank 1 on node2", notes)
