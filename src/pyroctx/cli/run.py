"""Run a script, a module or any command with tools on, and give it regions with no edit.

With no --instrument, the functions of the script itself become regions.
"""

import argparse
import importlib.util
import os
import shlex
import shutil
import signal
import sys

from pyroctx.hooks import ConfigError, build
from pyroctx.support import terminal, variables

USAGE = """%(prog)s [options] SCRIPT [ARGS...]
       %(prog)s [options] -m MODULE [ARGS...]
       %(prog)s [options] -- COMMAND [ARGS...]"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = USAGE
    parser.allow_abbrev = False  # or the program's own options could be found ambiguous
    parser.add_argument(
        "--tools",
        action="append",
        metavar="LIST",
        help="the tools to run, such as timer,memory (default: PYROCTX_TOOLS_LIBS, or else timer)",
    )
    parser.add_argument(
        "--output",
        metavar="DIR",
        help="where to record (default: PYROCTX_OUTPUT_DIR, or else pyroctx-out)",
    )
    parser.add_argument(
        "--instrument",
        action="append",
        metavar="PATTERN",
        help="what to turn into regions: a glob such as 'numpy.linalg.*', an instrumenter (torch,"
        " torch-ops, nvtx, roctx) or none. Can be repeated (default: PYROCTX_INSTRUMENT)",
    )
    parser.add_argument("-m", dest="module", action="store_true", help="run a module as a script")
    parser.add_argument("program", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def _check_script(words: list[str]) -> None:
    if words[0] != "-" and not os.path.exists(words[0]):
        hint = f" To run a command, write `pyroctx run -- {shlex.join(words)}`."
        raise ConfigError(f"no script {words[0]!r}.{hint if shutil.which(words[0]) else ''}")


def _check_module(name: str) -> None:
    # Only the outermost name: looking further would run the package here.
    top = name.partition(".")[0]
    sys.path.append(os.getcwd())
    if not top or not importlib.util.find_spec(top):
        raise ConfigError(f"no module named {top or name!r}.")


def _without_tools(words: list[str], tools: list[str] | None) -> int:
    """All that the pure build can do."""
    from pyroctx.runtime import startup

    if build.asks_for_a_tool(tools or [variables.get(variables.TOOLS) or "timer"]):
        startup.warn_of_no_tools()
    else:
        os.environ[variables.TOOLS] = "none"
    if hasattr(os, "fork"):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that would pass on
        os.execvp(words[0], words)
    import subprocess

    # Windows has no true `exec`, so we wait. The console gives Ctrl-C to the program as well.
    signal.signal(signal.SIGINT, lambda *_: None)
    return subprocess.call([shutil.which(words[0]) or words[0], *words[1:]])


def run(arguments: argparse.Namespace) -> int:
    words = arguments.program
    is_command = words[:1] == ["--"] and not arguments.module
    words = words[words[:1] == ["--"] :]
    if not words:
        raise ConfigError("run: give a script, -m MODULE, or -- COMMAND.")
    if is_command and not shutil.which(words[0]):
        is_command, is_file = False, os.path.isfile(words[0])
        if not (is_file and words[0].endswith(".py")):
            problem = "is not executable" if is_file else "was not found"
            terminal.warn(f"the command {words[0]!r} {problem}.")
            return 126 if is_file else 127
    if arguments.module:
        _check_module(words[0])
        words = ["-m", *words]
    elif not is_command:
        _check_script(words)
    if build.IS_PURE:
        return _without_tools(words if is_command else [sys.executable, *words], arguments.tools)
    from pyroctx.instrument import launch

    settings = launch.Settings(arguments.tools, arguments.output, arguments.instrument)
    if is_command:
        return launch.command(words, settings)
    folder = os.getcwd() if arguments.module else os.path.dirname(os.path.realpath(words[0]))
    launch.become_python(words, folder, settings)
