"""Run a script, a module or any command with tools on, and give it regions with no edit.

With no --instrument, the functions of the script itself become regions.
"""

import argparse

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
        help="as in PYROCTX_TOOLS_LIBS (default: that variable, or else timer)",
    )
    parser.add_argument("--output", metavar="DIR", help="as PYROCTX_OUTPUT_DIR")
    parser.add_argument(
        "--instrument",
        action="append",
        metavar="PATTERN",
        help="a glob on qualified names, such as 'numpy.linalg.*'; an instrumenter, such as torch,"
        " torch-ops, nvtx or roctx; or none. Repeat it for more (default: PYROCTX_INSTRUMENT)",
    )
    parser.add_argument("-m", dest="module", action="store_true", help="run a module as a script")
    parser.add_argument("program", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def run(arguments: argparse.Namespace) -> int:
    from pyroctx.instrument import launch

    words = arguments.program
    is_command = words[:1] == ["--"] and not arguments.module
    words = words[words[:1] == ["--"] :]
    if not words:
        from pyroctx.hooks import ConfigError

        raise ConfigError("run: give a script, -m MODULE, or -- COMMAND.")
    settings = launch.Settings(arguments.tools, arguments.output, arguments.instrument)
    if is_command:
        return launch.command(words, settings)
    return (launch.module if arguments.module else launch.script)(words, settings)
