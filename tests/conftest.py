"""Tests run real programs in real processes, each in a folder of its own."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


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
        env = {**os.environ, **{k: str(v) for k, v in keywords.items() if k.isupper()}}
        env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
        if tools is not None:
            env["PYROCTX_TOOLS_LIBS"] = str(tools)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        others = {k: v for k, v in keywords.items() if not k.isupper()}
        return {"cwd": self.folder, "env": env, **pipes, **others}

    def command(self, *command, tools=None, status=0, timeout=300, **keywords):
        """Run to the end. `status` is the exit status to insist on; None accepts any."""
        arguments = self._arguments(tools, keywords)
        done = subprocess.run(list(map(str, command)), timeout=timeout, check=False, **arguments)
        assert status in (None, done.returncode), f"status {done.returncode}\n{done.stderr}"
        return done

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

    def calls(self):
        return {path: row["calls"] for path, row in self.rows().items()}

    def compile(self, source, output, *flags, compiler="cc"):
        """Build C against the installed header and bus. An output named *.so is a library."""
        import pyroctx.hooks

        hooks = Path(pyroctx.hooks.__file__).parent
        shared = ["-shared", "-fPIC"] if str(output).endswith(".so") else []
        bus = [f"-I{hooks / 'include'}", f"-L{hooks}", f"-Wl,-rpath,{hooks}", "-pthread"]
        link = ["-Wl,--as-needed", "-lpyroctx"]
        self.command(compiler, "-O2", *shared, *bus, source, "-o", output, *flags, *link)
        return self.folder / output


def pytest_configure():
    for name in list(os.environ):
        if name.startswith(("PYROCTX_", "_PYROCTX_", "KOKKOS_")):
            del os.environ[name]


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


@pytest.fixture(scope="session")
def root():
    """The checkout."""
    return ROOT
