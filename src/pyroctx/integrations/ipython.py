"""`%%pyroctx`, the cell magic of IPython and Jupyter."""

import argparse
import ast
import shlex
from typing import Any, NoReturn

from IPython.core.error import UsageError
from IPython.core.magic import output_can_be_silenced
from IPython.display import display

from pyroctx import sessions
from pyroctx.hooks import ConfigError, build
from pyroctx.instrument import patterns, switch


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. {self.format_usage().strip()}")


def _options(line: str) -> argparse.Namespace:
    parser = _Parser(prog="%%pyroctx", add_help=False)
    parser.add_argument("--tools", action="append", default=[])
    parser.add_argument("--instrument", action="append", metavar="PATTERN")
    try:
        return parser.parse_args(shlex.split(line, comments=True))
    except ValueError as error:
        parser.error(str(error))


def _compile(shell: Any, cell: str) -> tuple[Any, Any]:
    """The statements, and the last expression, whose value is the cell's."""
    source = shell.transform_cell(cell)
    name = shell.compile.cache(source)
    tree = shell.transform_ast(shell.compile.ast_parse(source, name))
    has_value = tree.body and isinstance(tree.body[-1], ast.Expr)
    last = tree.body.pop().value if has_value else ast.parse("None", mode="eval").body
    return shell.compile(tree, name, "exec"), shell.compile(ast.Expression(last), name, "eval")


def register(shell: Any) -> None:
    def magic(line: str, cell: str) -> object:
        """Run the cell with tools on, and show its table.

        %%pyroctx [--tools LIST] [--instrument PATTERN]...

        The options are those of `pyroctx run`. By default the tool is the timer, and the functions
        that the notebook defined become regions.
        """
        __tracebackhide__ = True
        options = _options(line)
        statements, value = _compile(shell, cell)
        if build.IS_PURE:
            with sessions.session(*options.tools):
                exec(statements, shell.user_global_ns, shell.user_ns)
                return eval(value, shell.user_global_ns, shell.user_ns)
        try:
            entries = patterns.parse(options.instrument or [patterns.SCRIPT], "--instrument")
            instrumentation = switch.Instrumentation(entries)
            session = sessions.session(*options.tools).__enter__()
        except ConfigError as error:
            raise UsageError(str(error)) from None
        try:
            instrumentation.start()
            exec(statements, shell.user_global_ns, shell.user_ns)
            return eval(value, shell.user_global_ns, shell.user_ns)
        finally:
            instrumentation.stop()
            session.__exit__()
            display(session.report())
            switch.warn_unmatched(instrumentation.unmatched)

    shell.register_magic_function(output_can_be_silenced(magic), "cell", "pyroctx")
