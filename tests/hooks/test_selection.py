import re
import sys

import pytest

PROGRAM = """
    import pyroctx
    with pyroctx.region("a"):
        print("ran")
"""
PLUGIN = """
    import pyroctx

    class Hello:
        @pyroctx.hookimpl
        def initialize(self, options):
            print("options", options)

        @pyroctx.hookimpl
        def begin_region(self, name):
            print("hello", name)

    instance = Hello()
"""


@pytest.mark.parametrize(
    "tools",
    [
        "timer,logger",
        "Timer, LOGGER",
        "timer;logger",
        "timer,,logger,",
        "timer,timer,logger,Timer",
        "timer logger",
        "timer:logger",
        '"timer,logger"',
        "'timer', 'logger'",
        "timer,logger\r",
        " timer\tlogger\n",
        "timer,pyroctx.plugins.logger:Logger,logger",
    ],
)
def test_a_list_as_people_type_it(job, tools):
    done = job.run(PROGRAM, tools=tools)
    assert done.stdout == "ran\n"
    assert done.stderr.count("begin region 'a'") == 1
    assert job.calls() == {"a": 1}


@pytest.mark.parametrize("tools", ["", "0", "none", "OFF", " , ", '""', "none\r"])
def test_no_tool(job, tools):
    done = job.run("import pyroctx; print(pyroctx.enabled())", tools=tools)
    assert (done.stdout, done.stderr) == ("False\n", "")
    assert not job.output.exists()


@pytest.mark.parametrize(
    "tools",
    [
        "hello:Hello",
        "hello:instance",
        "hello.py",
        "./hello.py:Hello",
        "my tools/hello.py",
        "HELLO.PY",
        "timer:hello.py",
    ],
)
def test_a_plugin_by_module_or_file(job, tools):
    job.write("hello.py", PLUGIN)
    job.write("my tools/hello.py", PLUGIN)
    job.write("HELLO.PY", PLUGIN)
    assert job.run(PROGRAM, tools=tools).stdout == "options {}\nhello a\nran\n"


def test_a_module_of_hooks_and_its_undeclared_options(job):
    job.write(
        "flat.py", "import pyroctx\n@pyroctx.hookimpl\ndef initialize(options): print(options)"
    )
    done = job.run(PROGRAM, tools="flat.py", PYROCTX_FLAT_COLOUR=" red\r")
    assert (done.stdout, done.stderr) == ("{'colour': 'red'}\nran\n", "")


def test_a_plugin_that_the_program_imports_first(job):
    job.write("hello.py", PLUGIN)
    assert "hello a" in job.run("\n    import hello" + PROGRAM, tools="hello:Hello").stdout


def test_a_child_in_another_folder_finds_a_relative_file(job):
    job.write("hello.py", PLUGIN)
    source = """
        import subprocess, sys, pyroctx
        subprocess.run([sys.executable, "-c", "import pyroctx; pyroctx.range_push('c')"], cwd="/")
    """
    assert "hello c" in job.run(source, tools="hello.py").stdout


def test_only_the_listed_tools_are_imported(job):
    source = (
        "import sys, pyroctx; print([m for m in sys.modules if 'plugins.' in m or m == 'numpy'])"
    )
    assert job.run(source, tools="logger").stdout == "['pyroctx.plugins.logger']\n"


@pytest.mark.parametrize(
    ("tools", "words"),
    [
        ("timr", ["no tool named 'timr'", "Did you mean 'timer'?", "Installed: ", "roctx"]),
        ("timer:loggr", ["no tool named 'loggr'", "Did you mean 'logger'?"]),
        ("missing.py", ["no file 'missing.py'"]),
        ("no such/tool.py", ["'no such/tool.py'", "space"]),
        ("nowhere:Tool", ["cannot load 'nowhere:Tool'", "No module named 'nowhere'"]),
        ("hello:Hullo", ["cannot load 'hello:Hullo'", "no attribute 'Hullo'"]),
        ("broken.py", ["cannot load 'broken.py'", "ZeroDivisionError"]),
        ("bare.py", ["no hook", "@pyroctx.hookimpl"]),
        ("two.py", ["several tools: Hello, Other"]),
    ],
)
def test_a_wrong_selection_stops_the_job_at_import(job, tools, words):
    job.write("hello.py", PLUGIN)
    job.write("two.py", PLUGIN + PLUGIN.replace("Hello", "Other"))
    job.write("broken.py", "1 / 0")
    job.write("bare.py", "def begin_region(name): pass")
    done = job.run(PROGRAM, tools=f"timer,{tools}", status=1)
    assert done.stdout == ""
    assert [word for word in words if word not in done.stderr.splitlines()[-1]] == []
    assert not job.output.exists()


@pytest.mark.parametrize("variable", ["PYROCTX_TIMER_CPU", "PYROCTX_STRICT"])
def test_a_bad_value_stops_the_job_at_import(job, variable):
    done = job.run(PROGRAM, tools="timer", status=1, **{variable: "maybe"})
    assert f"{variable}: bad value 'maybe': use 1 or 0" in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize(
    ("tools", "variable", "meant"),
    [
        (None, "PYROCTX_TOOL_LIBS", "PYROCTX_TOOLS_LIBS"),
        (None, "PYROCTX_TOOLS", "PYROCTX_TOOLS_LIBS"),
        ("timer", "PYROCTX_OUTPUTDIR", "PYROCTX_OUTPUT_DIR"),
        ("timer", "PYROCTX_TIMER_CUP", "PYROCTX_TIMER_CPU"),
        ("timer", "PYROCTX_TIMR_CPU", "PYROCTX_TIMER_CPU"),
    ],
)
def test_a_misspelt_variable_gets_one_warning(job, tools, variable, meant):
    source = (
        "import subprocess, sys, pyroctx; subprocess.run([sys.executable, '-c', 'import pyroctx'])"
    )
    done = job.run(source, tools=tools, **{variable: "1"})
    [warning] = [line for line in done.stderr.splitlines() if variable + " " in line]
    assert f"Did you mean {meant!r}?" in warning


@pytest.mark.parametrize("tools", [None, "logger"])
def test_the_option_of_a_tool_that_is_off_is_no_mistake(job, tools):
    assert job.run("import pyroctx", tools=tools, PYROCTX_TIMER_CPU="1").stderr == ""


def test_each_default_that_is_listed_can_be_set(job):
    listed = re.findall(r"(PYROCTX_\w+): .*default (.*)\)", job.cli("tools").stdout)
    defaults = {name: value for name, value in listed if value != "unset"}
    assert len(defaults) > 5
    assert "bad value" in job.cli("tools", PYROCTX_GPU_DUTY="0.0").stdout
    assert "bad value" not in job.cli("tools", **defaults).stdout


def test_a_third_party_package_is_selected_by_name(job, root):
    site = job.install(root / "examples/slow-regions")
    main_job = [sys.executable, root / "examples/poisson.py", "64"]
    done = job.command(*main_job, tools="Slow", PYTHONPATH=site, PYROCTX_SLOW_LIMIT_MS="0")
    assert "slow calls" in done.stderr and job.rows()["solve/iteration"]["slow_calls"] == 191
    listing = job.cli("tools", PYTHONPATH=site).stdout
    assert "slow  (pyroctx-slow-regions 1.0, slow_regions:SlowRegions)" in listing
    assert "PYROCTX_SLOW_LIMIT_MS: a call that takes longer is slow (default 10.0)" in listing
