import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest

PYROCTX = Path(sys.executable).with_name("pyroctx")
WORK = "def work(): pass\nwork()\n"
SHOW_SELF = """
    import sys
    def work():
        print(sys.argv, sys.path, __name__, __file__, __package__, sys.flags, sys.stdin.read())
        print(sorted(globals()), sys.getprofile(), sys.gettrace())
    work()
    sys.exit(7)
"""


@pytest.mark.parametrize("program", [["app/main.py"], ["-m", "app.main"], ["app"]])
def test_the_program_sees_what_it_sees_under_python(job, program):
    job.write("app/main.py", SHOW_SELF)
    job.write("app/__main__.py", SHOW_SELF)
    words = [*program, "--tools", "x", "-m", "--", "--o", "-h", "a b", ""]
    plain = job.command(sys.executable, *words, input="typed", status=7)
    assert job.cli("run", *words, input="typed", status=7).stdout == plain.stdout
    assert job.calls() == {"__main__.work": 1}


def test_a_traceback_is_pythons_own(job):
    job.write("broken.py", "def items():\n    yield {}['key']\nlist(items())\n")
    job.write("job.py", "def main():\n    try:\n        import broken\n    finally: pass\nmain()\n")
    plain = job.command(sys.executable, "job.py", status=1)
    done = job.cli("run", "--instrument", "broken.*,main", "job.py", status=1)
    assert done.stderr.startswith(plain.stderr + "pyroctx: 1 process")
    assert job.calls() == {"__main__.main": 1, "__main__.main/broken.items": 1}


def test_options_set_the_variables(job):
    job.write("job.py", WORK)
    job.write("beside.py", "import pyroctx\n@pyroctx.hookimpl\ndef end_region(name): print(name)\n")
    done = job.cli("run", "--tools", "beside.py", "--tools", " Timer", "--output", "o", "job.py")
    assert done.stdout == "__main__.work\n"
    assert "__main__.work" in job.cli("report", "o").stdout
    assert not job.output.exists()
    assert job.cli("run", "job.py", tools="beside.py").stderr == ""


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["missing.py"], "no script 'missing.py'."),
        (["sh", "-c", "true"], "write `pyroctx run -- sh -c true`"),
        (["-m", "missing.module"], "no module named 'missing'"),
        (["--", "missing-command"], "'missing-command' was not found"),
        ([], "give a script"),
        (["--tools", "timr", "job.py"], "--tools: no tool named 'timr'. Did you mean 'timer'?"),
        (["--tools", "timr", "--", "python", "job.py"], "no tool named 'timr'"),
        (["--instrument", "a..b", "job.py"], "bad pattern 'a..b'"),
        (["--instrument", "pkg.[ab", "job.py"], "bad pattern 'pkg.[ab'"),
        (["--instrument", "pkg/mod.py", "--", "python", "job.py"], "bad pattern 'pkg/mod.py'"),
    ],
)
def test_a_mistake_gets_one_line_before_the_program_starts(job, words, message):
    job.write("job.py", "print('started')")
    done = job.cli("run", *words, status=None)
    assert done.returncode > 0
    assert done.stdout == ""
    [line] = done.stderr.splitlines()
    assert message in line


@pytest.mark.parametrize("method", ["spawn", "fork", "forkserver"])
def test_multiprocessing(job, method):
    job.write(
        "job.py",
        f"""
        import multiprocessing
        def square(x): return x * x
        if __name__ == "__main__":
            with multiprocessing.get_context({method!r}).Pool(2) as pool:
                print(pool.map(square, range(5)))
        """,
    )
    done = job.cli("run", "job.py")
    assert done.stdout == "[0, 1, 4, 9, 16]\n"
    assert done.stderr.count("__main__.square") == 1
    assert job.calls() == {"__main__.square": 5}


def test_a_command_gives_one_run_and_one_table(job):
    job.write("job.py", WORK)
    job.write("sub/other.py", "import colorsys\ncolorsys.rgb_to_hls(0, 0, 0)")
    shell = "python job.py & python job.py; wait; cd sub; python other.py; exit 3"
    patterns = ["--instrument", "work colorsys.rgb_to_hls nowhere.*"]
    done = job.cli("run", *patterns, "--", "sh", "-c", shell, status=3)
    assert job.calls() == {"__main__.work": 2, "colorsys.rgb_to_hls": 1}
    assert len(list(job.output.iterdir())) == 1
    assert [line[:27] for line in done.stderr.splitlines() if "pyroctx:" in line] == [
        f"pyroctx: 3 processes, {job.output}"[:27],
        "pyroctx: the pattern 'nowhe",
    ]


def test_a_command_keeps_its_files_and_its_signal_handling(job):
    shell = "grep -E 'SigBlk|SigIgn' /proc/self/status; cat /dev/fd/$0"
    with job.write("given", "text").open() as given:
        words, passed = ["bash", "-c", shell, given.fileno()], {"pass_fds": [given.fileno()]}
        plain = job.command(*words, **passed).stdout
        assert job.cli("run", "--", *words, **passed).stdout == plain


SLEEPER = """
    import os, signal, sys, time
    def work(): pass
    work()
    signal.signal(signal.SIGUSR1, lambda *_: sys.exit(9))
    print("ready", flush=True)
    for _ in range(600):  # Python holds a signal that comes just before a sleep until its end
        time.sleep(0.1)
"""


@pytest.mark.parametrize("launch", [[], ["--", sys.executable]])
@pytest.mark.parametrize(
    ("sent", "status"), [(signal.SIGTERM, -15), (signal.SIGINT, -2), (signal.SIGUSR1, 9)]
)
def test_signals_reach_the_program_and_end_us_as_they_end_it(job, launch, sent, status):
    job.write("job.py", SLEEPER)
    with subprocess.Popen(
        [PYROCTX, "run", *launch, "job.py"],
        cwd=job.folder,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(sent)
        assert process.wait(60) == status
    assert job.calls()["__main__.work"] == 1


def test_ctrl_c_reaches_a_command_once(job):
    job.write(
        "job.py",
        """
        import signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        print("ready", flush=True)
        senders = [signal.sigwaitinfo([signal.SIGINT]), signal.sigtimedwait([signal.SIGINT], 1)]
        print([each.si_pid for each in senders if each])
        """,
    )
    keyboard, terminal = pty.openpty()
    with subprocess.Popen(
        ["setsid", "--ctty", PYROCTX, "run", "--", sys.executable, "job.py"],
        cwd=job.folder,
        stdin=terminal,
        stdout=subprocess.PIPE,
    ) as process:
        assert process.stdout.readline() == b"ready\n"
        os.write(keyboard, b"\x03")
        assert process.stdout.read() == b"[0]\n"
    assert process.returncode == 0


def test_the_environments_own_sitecustomize_still_runs(job):
    job.write("site/sitecustomize.py", "print('customized')\nOWN = True")
    job.write("job.py", f"import sitecustomize\nprint(sitecustomize.OWN)\n{WORK}")
    done = job.cli("run", "job.py", PYTHONPATH=job.folder / "site")
    assert done.stdout.endswith("customized\nTrue\n")
    assert job.calls() == {"__main__.work": 1}


def test_an_environment_that_did_not_ask_imports_nothing(job):
    done = job.run("import sys; print('pyroctx' in sys.modules)", PYROCTX_INSTRUMENT="*")
    assert done.stdout == "False\n"


def test_the_programs_modules_win_over_those_that_we_imported(job):
    job.write("shlex.py", "OWN = True")
    job.write("job.py", "import shlex\nprint(shlex.OWN)")
    assert job.cli("run", "job.py").stdout == "True\n"


def test_a_python_without_pyroctx_says_so_and_runs(job):
    job.command(sys.executable, "-m", "venv", "--without-pip", "bare")
    done = job.cli("run", "--", "bare/bin/python", "-c", "print(1)")
    assert done.stdout == "1\n"
    assert "runs without tools: No module named 'pyroctx'" in done.stderr


def test_a_kokkos_binary(job, kokkos_program):
    done = job.cli("run", "--", "sh", "-c", '"$0" && "$0"', kokkos_program)
    assert done.stderr.count("axpy") == 1
    assert job.calls()["solve/axpy"] == 10
