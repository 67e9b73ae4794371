"""Asking the pure build for a tool gives one warning, and the job goes on."""

import sys

import pytest

JOB = """
    import sys, pyroctx

    with pyroctx.region("solve"):
        total = pyroctx.parallel_reduce("sum", 100, lambda part: sum(range(100)[part]))
    print(total, pyroctx.enabled(), *sys.argv[1:])
"""


@pytest.fixture(params=["pure", "foreign"])
def system(request):
    return request.getfixturevalue(request.param)


def warned_once(job, done):
    [line] = [line for line in done.stderr.splitlines() if "pyroctx" in line]
    assert line.startswith("pyroctx: no tool can run") and "PYROCTX_PURE=1 was set" in line
    assert not job.output.exists()


def test_with_no_tool_asked_for_it_is_silent_and_imports_little(job, pure):
    source = """
        import sys
        before = {*sys.modules, *sys.builtin_module_names}
        import pyroctx
        print(*(name for name in set(sys.modules) - before if not name.startswith("pyroctx")))
        with pyroctx.session("none"):
            pass
    """
    done = job.run(source, tools="off", PYROCTX_PURE=1, **pure)
    assert (done.stdout, done.stderr) == ("\n", "")


def test_the_variable_warns_once_for_a_job_and_its_children(job, system):
    source = """
        import subprocess, sys, pyroctx

        with pyroctx.session():
            subprocess.run([sys.executable, "child.py"], check=True)
    """
    job.write("child.py", JOB)
    done = job.run(source, tools="timer,memory", PYROCTX_INSTRUMENT="torch", **system)
    assert done.stdout == "4950 False\n"
    warned_once(job, done)


@pytest.mark.parametrize("rank", [0, 1])
def test_only_the_first_rank_warns(job, system, rank):
    launch = {"RANK": rank, "WORLD_SIZE": 2, "MASTER_ADDR": "localhost"}
    done = job.run(JOB, tools="timer", **launch, **system)
    assert (done.stdout, done.stderr.count("pyroctx: no tool")) == ("4950 False\n", 1 - rank)


@pytest.mark.parametrize(("name", "shown"), [("darwin", "macOS"), ("win32", "Windows")])
def test_on_another_system_that_is_the_cause(job, pure, name, shown):
    source = f"""
        import sys, pyroctx, pyroctx.hooks.build
        sys.platform = {name!r}
        with pyroctx.session():
            pass
    """
    assert job.run(source, **pure).stderr.endswith(f"only on Linux, and this is {shown}.\n")


def test_sessions_warn_once_and_their_reports_are_empty(job, system):
    source = """
        import pyroctx, pyroctx.instrument
        from pyroctx.hooks import Column, Row

        class Tool:
            pyroctx_columns = {"calls": Column("count")}

            @pyroctx.hookimpl
            def end_region(self, row: Row):
                raise AssertionError

        for tools in ((), ("memory", Tool)):
            with pyroctx.session(*tools) as session, pyroctx.region("a"):
                early = session.report(flat=True)
            print(list(early), list(session.report(since=session.report())))
        print(session.report())
        try:
            pyroctx.report()
        except FileNotFoundError as error:
            print(error)
    """
    done = job.run(source, **system)
    *reports, error = done.stdout.splitlines()
    assert reports == ["[] []", "[] []", "pyroctx: 0 processes", "No region was recorded."]
    assert error.endswith("pyroctx-out does not exist.")
    warned_once(job, done)


@pytest.mark.parametrize(
    "words",
    [
        ["job.py"],
        ["--tools", "memory", "--instrument", "torch", "-m", "job"],
        ["--", sys.executable, "job.py"],
    ],
    ids=["script", "module", "command"],
)
def test_run_runs_the_job_and_passes_its_status_on(job, system, words):
    job.write("job.py", JOB + "    sys.exit(7)")
    done = job.cli("run", *words, "a b", "--top", status=7, **system)
    assert done.stdout == "4950 False a b --top\n"
    warned_once(job, done)


def test_run_with_no_tool_is_silent_and_still_refuses_what_is_not_there(job, system):
    done = job.cli("run", "--tools", "none", job.write("job.py", JOB), tools="timer", **system)
    assert (done.stdout, done.stderr) == ("4950 False\n", "")
    assert "no script 'nope.py'" in job.cli("run", "nope.py", status=2, **system).stderr
    assert "was not found" in job.cli("run", "--", "nope", status=127, **system).stderr


@pytest.mark.parametrize("command", ["tools", "devices", "kokkos-lib", "c-flags link"])
def test_a_command_that_needs_the_c_says_so(job, foreign, command):
    done = job.cli(*command.split(), status=2, **foreign)
    [line] = done.stderr.splitlines()
    assert "needs the C: pyroctx was installed as pure Python" in line and not done.stdout


def test_pytests_flag(job, pure):
    job.write("test_it.py", "def test_a(): pass\ndef test_b(): pass")
    plugin = ["-p", "pyroctx.pytest_plugin", "--pyroctx"]
    only_ours = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1}
    done = job.command(sys.executable, "-m", "pytest", *plugin, **only_ours, **pure)
    assert "2 passed" in done.stdout
    warned_once(job, done)


def test_the_cell_magic(job, pure):
    pytest.importorskip("IPython")
    source = r"""
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance(colors="nocolor")
        for cell in ("%load_ext pyroctx", "%%pyroctx\nx = 6", "%%pyroctx --tools memory\nx * 7"):
            assert shell.run_cell(cell).success
    """
    done = job.run(source, IPYTHONDIR=job.folder / "ipython", **pure)
    assert done.stdout.endswith(": 42\n")
    warned_once(job, done)
