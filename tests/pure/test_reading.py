"""Without the C, and without POSIX, runs that were made elsewhere read as they do on Linux."""

import json
import os
import re
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

FIXTURES = sorted(Path(__file__).parent.parent.glob("fixtures/*/run"))

# In one process, which spares each command the start of Python and NumPy.
COMMANDS = """
    import json, sys
    from pyroctx.cli import main

    for words in json.loads(sys.argv[1]):
        assert main(words) == 0, words
"""


def run_all(job, commands, **variables):
    strict = ["-X", "warn_default_encoding", "-W", "error::EncodingWarning"]
    script = job.write("commands.py", COMMANDS)
    listed = json.dumps(commands, default=str)
    return job.command(sys.executable, *strict, script, listed, text=False, **variables)


def written(job, commands, **variables):
    """The files that the commands write, each of which ends in its -o."""
    run_all(job, commands, **variables)
    return {words[-1]: (job.folder / words[-1]).read_bytes() for words in commands}


def test_every_format_gives_the_same_files(job, foreign):
    commands = [
        [command, run, "-o", f"{run.parent.name}.{suffix}"]
        for run in FIXTURES
        for command, suffixes in {
            "report": "txt json csv html",
            "export": "pftrace trace.json",
        }.items()
        for suffix in suffixes.split()
        if command == "report" or any(run.glob("trace.*"))
    ]
    assert len(commands) > 40
    without, with_c = written(job, commands, **foreign), written(job, commands)
    # Only the names of C++ functions differ, since there is no library to demangle them.
    different = [name for name in with_c if without[name] != with_c[name]]
    assert all(name.startswith("hotspots") for name in different), different
    assert b"_Z" in without["hotspots-1.json"] and b"_Z" not in with_c["hotspots-1.json"]


@pytest.fixture(scope="module")
def study(new_job):
    """Two runs, with names that Windows' usual encoding lacks."""
    job = new_job()
    source = """
        import pyroctx
        pyroctx.declare_metadata("grid", "64³ 格")
        with pyroctx.region("求解 é"):
            sum(range(100_000))
    """
    for threads in (1, 2):
        job.run(source, tools="timer,trace", OMP_NUM_THREADS=threads)
    return sorted(job.output.iterdir())


def test_comparisons_and_exports_give_the_same_files(job, foreign, study):
    commands = [["diff", *study, "-o", f"diff.{each}"] for each in ("txt", "json", "md", "html")]
    commands += [
        ["scaling", *study, "--by=threads", "-o", f"scaling.{each}"]
        for each in ("txt", "csv", "html")
    ]
    commands += [["export", study[0], "-f", each, "-o", each] for each in ("speedscope", "hatchet")]
    files = written(job, commands, **foreign)
    assert files == written(job, commands)
    assert "求解 é" in files["diff.txt"].decode()


def test_the_console_gets_escapes_in_tables_and_utf_8_in_data(job, foreign, study):
    for words in (["report", study[0]], ["diff", *study], ["scaling", *study, "--by=threads"]):
        assert "\\u6c42\\u89e3 é" in run_all(job, [words], **foreign).stdout.decode("cp1252")
    said = run_all(job, [["runs", *study], ["top", study[0]]], **foreign).stdout
    assert "64³ \\u683c" in said.decode("cp1252")
    data = run_all(job, [["report", study[0], "--format", "csv"]], **foreign).stdout
    assert "求解 é" in data.decode()


def test_a_run_that_did_not_finish_is_not_taken_for_this_hosts(job, foreign):
    source = """
        import os, pyroctx
        with pyroctx.region("open"):
            os._exit(0)
    """
    job.run(source, tools="timer")
    assert "cannot be told from here" in job.cli("report", **foreign).stdout
    assert "open" in job.cli("top", "--once", **foreign).stdout


def test_serve(job, foreign, study):
    command = [sys.executable, "-m", "pyroctx", "serve", study[0], "--port", "0"]
    variables = os.environ | {name: str(value) for name, value in foreign.items()}
    with subprocess.Popen(command, env=variables, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = re.search("http://127.0.0.1:.*", server.stderr.readline())[0]
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            assert "求解 é" in direct.open(address, timeout=120).read().decode()
        finally:
            server.send_signal(signal.SIGINT)
    assert server.returncode == 130
