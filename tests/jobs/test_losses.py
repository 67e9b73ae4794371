"""However a program starts its work or ends, its regions are in a table, or a line says why not."""

import os
import shutil
import sys
import sysconfig
import textwrap

import pytest

STAGE = """
import os, sys, time, pyroctx
def stage(name="stage"):
    with pyroctx.region(name):
        pass
"""


def run(job, source, *arguments, tools="timer", **keywords):
    return job.run(STAGE + textwrap.dedent(source), *arguments, tools=tools, **keywords)


def tables(done):
    return done.stderr.count(" calls ")


# ---- exec ----


@pytest.mark.parametrize("call", ["os.execv", "os.execvp", "posix.execv"])
def test_a_program_that_starts_itself_again(job, call):
    again = f"import posix; {call}(sys.executable, [sys.executable, *sys.argv, 'again'])"
    done = run(job, f"stage()\nif len(sys.argv) == 1: {again}")
    assert done.stderr.startswith("pyroctx: 1 process") and tables(done) == 1
    assert job.calls() == {"stage": 2}
    assert ("left early" in done.stderr) == (call == "posix.execv")  # which we do not see


def test_a_launcher_that_becomes_the_real_program(job):
    job.write("real.py", "def step(): pass\nstep()")
    job.write("job.py", "import os, sys\nos.execl(sys.executable, sys.executable, 'real.py')")
    done = job.cli("run", "job.py")
    assert "\n__main__.step " in done.stderr and done.stderr.count("pyroctx:") == 1


@pytest.mark.parametrize(
    "call", ["os.execlp('true', 'true')", "os.execve(sys.executable, [sys.executable, '-V'], {})"]
)
def test_before_a_program_with_no_tools_the_table_is_printed(job, call):
    done = run(job, f"stage()\n{call}")
    assert "\nstage " in done.stderr and "left early" not in done.stderr


def test_before_an_unknown_python_program_one_line_is(job):
    done = run(job, "stage()\nos.execv(sys.executable, [sys.executable, '-c', 'pass'])")
    [line] = done.stderr.splitlines()
    assert f"`pyroctx report {next(job.output.iterdir())}`" in line


def test_an_exec_that_fails(job):
    job.write("junk", "no program").chmod(0o755)
    source = """
        stage()
        for arguments in [("junk", ["junk"]), ("missing", ["x"]), (None, 1), ()]:
            try:
                os.execv(*arguments)
            except (OSError, TypeError) as error:
                print(type(error).__name__)
        stage()
    """
    assert run(job, source).stdout == run(job, source, tools="").stdout
    assert job.calls() == {"stage": 2}


def test_the_functions_of_os_can_be_used_as_before(job):
    source = """
        import pickle
        class Worker:
            leave = os._exit
        assert pickle.loads(pickle.dumps(os._exit)) is os._exit and os.execve in os.supports_fd
        assert os.spawnlp(os.P_WAIT, "false", "false") == 1
        stage()
        Worker().leave(status=3)
    """
    [line] = run(job, source, status=3).stderr.splitlines()
    assert line.startswith("pyroctx: the program left by os._exit. `pyroctx report ")


# ---- daemons ----

OUTLIVE = """
def outlive(pid):
    while os.getppid() == pid:
        time.sleep(0.01)
"""
DAEMON = f"""{OUTLIVE}
for _ in range(2):
    parent = os.getpid()
    if os.fork():
        eval(sys.argv[1])(0)
    outlive(parent)
"""


@pytest.mark.parametrize("leave", ["os._exit", "sys.exit"])
def test_a_daemon_prints_the_table(job, leave):
    assert run(job, DAEMON + "stage()", leave).stderr.count("\nstage ") == 1


def test_a_daemon_prints_the_table_of_its_workers(job):
    workers = """
for _ in range(2):
    if not os.fork():
        sys.exit(stage())
    os.wait()
"""
    done = run(job, DAEMON + workers, "os._exit")
    assert done.stderr.count("\nstage ") == 1 and "3 processes" in done.stderr


def test_the_last_child_to_outlive_the_program_prints_the_table(job):
    source = """
        import subprocess
        if len(sys.argv) == 1:
            for _ in range(2):
                words = [sys.executable, __file__, str(os.getpid())]
                subprocess.Popen(words, stdout=subprocess.PIPE).stdout.readline()
            os.kill(os.getpid(), 9)
        stage()
        print(flush=True)
        outlive(int(sys.argv[1]))
    """
    done = run(job, OUTLIVE + textwrap.dedent(source), status=-9)
    assert done.stderr.count("\nstage ") == 1 and job.calls() == {"stage": 2}


def test_a_c_program_that_daemonizes_says_so(job):
    source = """
        #include <pyroctx.h>
        #include <signal.h>
        #include <unistd.h>
        int main(void) {
            pyroctx_initialize();
            pid_t first = getpid();
            if (fork()) return 0;
            while (!kill(first, 0)) usleep(1000);
            pyroctx_push("stage"), pyroctx_pop();
        }
    """
    program = job.compile(job.write("daemon.c", source), "daemon")
    done = job.command("sh", "-c", f"{program}; :", tools="timer")
    assert "outlived the table" in done.stderr and job.calls() == {"stage": 1}


# ---- exit handlers ----

SAVE = """
    import atexit, os
    def save():
        import pyroctx
        with pyroctx.region("save"):
            pass
    atexit.register(save)
"""


@pytest.mark.parametrize("then", ["import pyroctx", "pass"])
def test_an_exit_handler_from_before_the_import(job, then):
    done = job.run(f"{SAVE}    {then}", tools="timer", PYROCTX_INSTRUMENT="none")
    assert tables(done) == 1 and "\nsave " in done.stderr


def test_such_a_handler_is_instrumented(job):
    job.run(f"{SAVE}    import pyroctx", tools="timer", PYROCTX_INSTRUMENT="save")
    assert job.calls() == {"__main__.save": 1, "__main__.save/save": 1}


@pytest.mark.parametrize("handler", ["os._exit, 5", "lambda: os._exit(5)"])
def test_such_a_handler_may_leave_at_once(job, handler):
    done = job.run(
        f"import atexit, os; atexit.register({handler}){STAGE}stage()", tools="timer", status=5
    )
    assert "\nstage " in done.stderr and "left" not in done.stderr


def test_the_exit_handler_of_a_spawned_child(job):
    source = """
        import atexit, multiprocessing
        def child():
            atexit.register(stage)
        if __name__ == "__main__":
            multiprocessing.get_context("spawn").Process(target=child).start()
    """
    assert "\nstage " in run(job, source).stderr


def test_a_tools_own_exit_handlers_and_logging_follow_finalize(job):
    tool = """
        import atexit, logging, pyroctx
        atexit.register(print, "closed", end=".")
        atexit.unregister(atexit.register(lambda: print("unregistered")))
        @pyroctx.hookimpl
        def finalize():
            print("finalize")
            logging.warning("results")
    """
    job.write("tool.py", tool)
    source = "import logging; logging.basicConfig(filename='log', filemode='w'); import pyroctx"
    assert job.run(source, tools="tool.py").stdout == "finalize\nclosed."
    assert "results" in (job.folder / "log").read_text()


def test_a_worker_that_is_the_first_to_import_prints_its_table(job):
    job.write("worker.py", STAGE + "stage()")
    source = """
        import multiprocessing
        multiprocessing.get_context("fork").Process(target=__import__, args=["worker"]).start()
    """
    assert "\nstage " in job.run(source, tools="timer").stderr


# ---- a folder that cannot be written ----

POOL = """
    import multiprocessing
    def work():
        with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:  # ends by terminate()
            pool.map(stage, ["work"] * 8)
"""


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize("variable", ["PYROCTX_OUTPUT_DIR", "PYROCTX_LOCAL_DIR"])
def test_a_pool_with_a_folder_that_cannot_be_written(job, method, variable):
    source = POOL + "    if __name__ == '__main__': work()"
    done = run(job, source, method, TMPDIR=job.folder, **{variable: "job.py/out"})
    assert done.stderr.count("Not a directory") == tables(done) == 1
    if variable == "PYROCTX_OUTPUT_DIR":
        job.output = job.folder / f"pyroctx-{os.geteuid()}"
        assert f"Recording in {job.output};" in done.stderr
    assert job.calls() == {"work": 8}


def test_a_pool_with_no_folder_at_all(job):
    nowhere = {"PYROCTX_OUTPUT_DIR": "job.py/out", "TMPDIR": "job.py"}
    done = run(job, POOL + "    work()", "fork", **nowhere)
    assert "what child processes could not write to the disk is missing" in done.stderr
    assert "child processes" not in run(job, "stage()", **nowhere).stderr


def test_a_tool_that_needs_no_folder_gets_no_warning(job):
    done = run(job, "stage()", tools="logger", PYROCTX_OUTPUT_DIR="job.py/out", TMPDIR=job.folder)
    assert "stage" in done.stderr and "cannot write" not in done.stderr


# ---- marks in an extension ----

EXTENSION = """
    #include <pyroctx.h>
    void work(void) { if (pyroctx_enabled()) pyroctx_push("work"), pyroctx_pop(); }
    void unguarded(void) { pyroctx_push("work"), pyroctx_pop(); }
"""


def test_a_cython_extension_starts_the_tools(job):
    pytest.importorskip("Cython")
    source = """
        cdef extern from "pyroctx.h" nogil:
            int pyroctx_push(const char *name)
            int pyroctx_pop()
        def work(const char *name):
            with nogil:
                pyroctx_push(name)
                pyroctx_pop()
        work(b"at import")
    """
    job.command(sys.executable, "-m", "cython", job.write("solver.pyx", source))
    job.compile("solver.c", "solver.so", "-O0", f"-I{sysconfig.get_path('include')}")
    assert tables(job.run("import solver; solver.work(b'work')", tools="timer")) == 1
    assert job.calls() == {"at import": 1, "work": 1}


@pytest.mark.parametrize(
    "call",
    [
        "ctypes.CDLL('./work.so').work()",
        "Thread(target=lambda: ctypes.CDLL('./work.so').unguarded()).start()",
    ],
)
def test_a_library_that_python_loads_starts_the_tools(job, call):
    job.compile(job.write("work.c", EXTENSION), "work.so")
    source = f"import ctypes, sys; from threading import Thread\n{call}\n"
    assert tables(job.run(source, tools="timer")) == 1 and job.calls() == {"work": 1}
    off = job.run(source + "print('pyroctx' in sys.modules)")
    assert (off.stdout, off.stderr) == ("False\n", "")


def test_marks_that_nothing_can_start_the_tools_for(job):
    source = job.write("work.c", EXTENSION + "int main(void) { unguarded(); }")
    library, program = job.compile(source, "work.so"), job.compile(source, "program")
    without = [sys.executable, "-S", "-c", f"import ctypes; ctypes.CDLL('{library}').unguarded()"]
    for command in ([program], without):
        assert "no tool heard this program's marks" in job.command(*command, tools="timer").stderr
    assert job.command(program).stderr == ""


# ---- Pythons that `pyroctx run` cannot reach ----


@pytest.mark.install
@pytest.mark.parametrize("version", ["2.7", "3.6"])
def test_an_old_python_says_so_and_runs(job, version):
    if not shutil.which("micromamba"):
        pytest.skip("this machine has no micromamba, to get an old Python with")
    create = ["create", "--yes", "--prefix", job.folder / "old", "--channel", "conda-forge"]
    job.command("micromamba", *create, f"python={version}")
    job.write("site/sitecustomize.py", "print('customized')")
    command = ["run", "--", "old/bin/python", "-B", "-c", "print(1)"]
    for path, printed in (("site", "customized\n1\n"), ("", "1\n")):
        done = job.cli(*command, PYTHONPATH=path)
        [line] = done.stderr.splitlines()
        assert f"runs without tools: it is Python {version}" in line and done.stdout.endswith(
            printed
        )


def test_an_isolated_python_gets_a_warning(job):
    assert "-uI` gets no tools" in job.cli("run", "--", "python", "-uI", "-c", "pass").stderr
    assert "gets no tools" not in job.cli("run", "--", "python", "-c", "pass", "-I").stderr
