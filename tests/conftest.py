"""Tests run real programs in real processes, each in a folder of its own."""

import contextlib
import inspect
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
FINDING = re.compile(r"(?m)^finding \d \((\S+)\): (.*)\n")


def _findings_apart(done):
    """Findings go by times, so a busy machine can give any program one. They move from the output
    to `done.findings`, each as its kind and its text.
    """
    done.findings = []
    for name in ("stdout", "stderr"):
        if isinstance(text := getattr(done, name), str):
            done.findings += FINDING.findall(text)
            setattr(done, name, FINDING.sub("", text))
    return done


class Job:
    """Keyword arguments in capitals are environment variables; `tools` is PYROCTX_TOOLS_LIBS."""

    def __init__(self, folder):
        self.folder = folder
        self.output = folder / "pyroctx-out"

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def _arguments(self, tools, keywords):
        # Without what the sessions of earlier tests have set in this process.
        env = {k: v for k, v in os.environ.items() if not k.startswith(("_PYROCTX_", "KOKKOS_"))}
        env |= {k: str(v) for k, v in keywords.items() if k[0].isupper()}
        env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
        if tools is not None:
            env["PYROCTX_TOOLS_LIBS"] = str(tools)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        others = {k: v for k, v in keywords.items() if not k[0].isupper()}
        return {"cwd": self.folder, "env": env, **pipes, **others}

    def command(self, *command, tools=None, status=0, timeout=300, **keywords):
        """Run to the end. `status` is the exit status to insist on; None accepts any."""
        arguments = self._arguments(tools, keywords)
        done = subprocess.run(list(map(str, command)), timeout=timeout, check=False, **arguments)
        assert status in (None, done.returncode), f"status {done.returncode}\n{done.stderr}"
        return _findings_apart(done)

    def run(self, source, *arguments, **keywords):
        """Run Python source as job.py."""
        return self.command(sys.executable, self.write("job.py", source), *arguments, **keywords)

    def start(self, source, tools=None, **keywords):
        """Start Python source, and return its Popen."""
        script = self.write("job.py", source)
        return subprocess.Popen([sys.executable, script], **self._arguments(tools, keywords))

    def cli(self, *arguments, **keywords):
        return self.command(Path(sys.executable).with_name("pyroctx"), *arguments, **keywords)

    def report(self, *arguments):
        """The newest run as JSON."""
        return json.loads(self.cli("report", self.output, "--format", "json", *arguments).stdout)

    def rows(self, *arguments):
        """The newest run's rows, by their path joined with slashes."""
        return {"/".join(row["path"]): row for row in self.report(*arguments)["rows"]}

    def findings(self, kind, *arguments):
        """The newest run's findings of one kind, by their path joined with slashes.

        No other may restate them. But any job can lack a core, and so be stalled now and then.
        """
        report = self.report(*arguments)
        assert not [note for note in report["notes"] if note.startswith("the rule ")]
        kinds = {each["kind"] for each in report["findings"]}
        assert kinds <= {kind, "oversubscribed", "warm_up", "tail", "unmarked"}, report["findings"]
        return {"/".join(each["path"]): each for each in report["findings"] if each["kind"] == kind}

    def calls(self):
        return {path: row["calls"] for path, row in self.rows().items()}

    def install(self, project):
        """Install a package of ours without its dependencies. Returns the folder for PYTHONPATH."""
        copy, site = shutil.copytree(project, self.folder / project.name), self.folder / "site"
        install = ["install", "--no-deps", "--no-build-isolation", "--target", site, copy]
        self.command(sys.executable, "-m", "pip", *install)
        return site

    def compile(self, source, output, *flags, compiler="cc"):
        """Build C against the installed header and bus. An output named *.so is a library."""
        import pyroctx.hooks

        hooks = Path(pyroctx.hooks.__file__).parent
        shared = ["-shared", "-fPIC"] if str(output).endswith(".so") else []
        bus = [f"-I{hooks / 'include'}", f"-L{hooks}", f"-Wl,-rpath,{hooks}", "-pthread"]
        link = ["-Wl,--as-needed", "-lpyroctx"]
        self.command(compiler, "-O2", *shared, *bus, source, "-o", output, *flags, *link)
        return self.folder / output


def pytest_addoption(parser):
    parser.addoption(
        "--skips",
        metavar="STAGE",
        help="fail on any skip but a GPU test's and those in tests/allowed-skips.txt for STAGE",
    )


def _fail_unless_listed(config, report):
    """A package that did not install must not pass as a green run."""
    stage = config.getoption("skips")
    if not stage or not report.skipped or hasattr(report, "wasxfail"):
        return report
    reason = report.longrepr[2].removeprefix("Skipped: ")
    lines = (ROOT / "tests/allowed-skips.txt").read_text().splitlines()
    entries = (line.split(": ", 1) for line in lines if line and not line.startswith("#"))
    if not any(
        stage in stages.split() and re.match(allowed, reason) for stages, allowed in entries
    ):
        report.outcome = "failed"
        report.longrepr = f"skipped for a reason that tests/allowed-skips.txt lacks: {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    report = yield
    return report if item.get_closest_marker("gpu") else _fail_unless_listed(item.config, report)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return _fail_unless_listed(collector.config, (yield))


def pytest_configure(config):
    # Older AddressSanitizers do not lock their allocator around a fork, so now and then a child
    # hangs in it. A hang of our own still fails at once in the runs with no sanitizer.
    if "libasan" in os.environ.get("LD_PRELOAD", ""):
        config.addinivalue_line("only_rerun", "^TimeoutExpired")
    for name in list(os.environ):
        if name.startswith(("PYROCTX_", "_PYROCTX_", "KOKKOS_", "COLUMNS")):
            del os.environ[name]
    # A background job ignores these, and the programs that tests signal would inherit that.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


@pytest.fixture(scope="session")
def findings_apart():
    return _findings_apart


@pytest.fixture(scope="session")
def until():
    """Waits until a function returns something true, and returns that."""

    def wait(condition, seconds=240):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, "waited in vain"
            time.sleep(0.1)
        return result

    return wait


@pytest.fixture(scope="session")
def new_job(tmp_path_factory):
    """Makes a job for a fixture that several tests share."""
    return lambda: Job(tmp_path_factory.mktemp("job"))


@pytest.fixture(scope="session")
def root():
    """The checkout."""
    return ROOT


@pytest.fixture(scope="session")
def open_mpi():
    """Open MPI's variables for a small machine, on which the tests may run as root."""
    return {
        "OMPI_ALLOW_RUN_AS_ROOT": 1,
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": 1,
        "OMPI_MCA_rmaps_base_oversubscribe": 1,
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
        "OMPI_MCA_mpi_yield_when_idle": 1,
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": "^tcp,openib,ofi,uct",
    }


@pytest.fixture(scope="session")
def libroctx():
    """AMD's real library. A machine that cannot get it fails these tests, and skips none."""
    command = [ROOT / "tests/get-roctx.sh", ROOT / "build/roctx"]
    env = os.environ | {"LD_PRELOAD": ""}  # apt's gpgv hangs under a preloaded sanitizer
    return subprocess.check_output(command, env=env, text=True, timeout=600).strip()


@pytest.fixture(scope="session")
def kokkos_program(tmp_path_factory):
    """A program on Debian's Kokkos, with the same code as a library beside it."""
    headers = Path("/usr/include/trilinos")
    if not (headers / "Kokkos_Core.hpp").exists():
        pytest.skip("needs Kokkos: Debian's libtrilinos-kokkos-dev")
    folder = tmp_path_factory.mktemp("kokkos")
    source = ["-std=c++14", "-fPIC", f"-I{headers}", ROOT / "tests/connectors/kokkos_program.cpp"]
    link = ["program.o", "-ltrilinos_kokkoscore", "-ldl", "-o"]
    for step in (["-c", *source, "-o", "program.o"], [*link, "program"]):
        subprocess.run(["c++", *step], cwd=folder, check=True)
    subprocess.run(["c++", "-shared", *link, "program.so"], cwd=folder, check=True)
    return folder / "program"


class Recorder:
    """A plugin that keeps each event as (hook, its arguments), for `pyroctx.session`."""

    def __init__(self):
        self.events = []

    def stream(self):
        """Spans and marks, briefly: "+a" begins, "-a" ends and "!a" marks."""
        signs = {"begin": "+", "start": "+", "end": "-", "stop": "-", "mark": "!"}
        return [
            signs[hook.split("_")[0]] + arguments.get("name", arguments.get("dst_name"))
            for hook, arguments in self.events
            if hook.split("_")[0] in signs
        ]


@pytest.fixture(scope="session")
def make_recorder():
    import pyroctx
    from pyroctx.hooks import specs

    for hook, spec in vars(specs).items():
        if hasattr(spec, "pyroctx_spec") and hook not in ("initialize", "finalize"):
            names = list(inspect.signature(spec).parameters)
            keep = f"self.events.append(({hook!r}, dict(zip({names}, [{', '.join(names)}]))))"
            setattr(
                Recorder, hook, pyroctx.hookimpl(eval(f"lambda self, {', '.join(names)}: {keep}"))
            )
    return Recorder


@pytest.fixture
def heard(make_recorder):
    """A recorder that listens for the length of the test."""
    import pyroctx

    with pyroctx.session(recorder := make_recorder()):
        yield recorder


@pytest.fixture(params=[pytest.param("off", marks=pytest.mark.no_tool), "on"])
def either_way(request):
    """Runs the test with no tool, and again under the timer."""
    import pyroctx

    with pyroctx.session("timer") if request.param == "on" else contextlib.nullcontext():
        yield


@pytest.fixture(scope="session")
def rows():
    """`Job.rows` for a session."""
    return lambda session: {"/".join(row["path"]): row for row in session.report()}


@pytest.fixture(scope="session")
def calls(rows):
    """`Job.calls` for a session."""
    return lambda session: {path: row["calls"] for path, row in rows(session).items()}
