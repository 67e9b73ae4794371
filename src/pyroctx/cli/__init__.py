"""The `pyroctx` command. Each module here is a subcommand, unless its name starts with `_`.

Its docstring is the help. It has `configure(parser)`, and `run(arguments)`, which returns the exit
status. All are imported on every start, so they import heavy modules inside `run`.
"""

import argparse
import contextlib
import importlib
import os
import pkgutil
import sys
from collections.abc import Callable, Iterator, Sequence

from pyroctx.hooks import ConfigError
from pyroctx.support import terminal


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="pyroctx", description="Kokkos Tools for Python.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for found in pkgutil.iter_modules(__path__):
        if found.name.startswith("_"):
            continue
        module = importlib.import_module(f"{__name__}.{found.name}")
        name, summary = found.name.replace("_", "-"), (module.__doc__ or "").partition("\n")[0]
        command = commands.add_parser(name, help=summary, description=module.__doc__)
        command.set_defaults(command=module.run)
        module.configure(command)
    return parser


@contextlib.contextmanager
def unless_closed() -> Iterator[None]:
    """Ends the block quietly if the reader of stdout has had enough, as under `| head`."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more at exit, which must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    command: Callable[[argparse.Namespace], int] = arguments.command
    status = 0
    try:
        with unless_closed():
            status = command(arguments)
    except (ConfigError, OSError) as error:
        terminal.warn(str(error))
        return 2
    except KeyboardInterrupt:
        return 130
    return status
