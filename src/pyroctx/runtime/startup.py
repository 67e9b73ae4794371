"""What `import pyroctx` does if one of our variables is set."""

import os
import sys

from pyroctx.support import variables


def _is_own_command() -> bool:
    """`pyroctx report` in a shell that exports PYROCTX_TOOLS_LIBS must not begin a new run."""
    arguments: list[str] = getattr(sys, "argv", None) or [""]
    if arguments[0] == "-m":  # Python is still looking for the module to run
        return sys.orig_argv[-len(arguments)].removeprefix("-m").split(".")[0] == "pyroctx"
    return os.path.basename(arguments[0]) == "pyroctx"


def start_tools() -> None:
    if variables.get(variables.INSTRUMENT).lower() in variables.NOTHING:
        from pyroctx.runtime.process import start
    else:
        from pyroctx.instrument.process import start
    start()


def on_import() -> None:
    if _is_own_command():
        return
    if variables.tools_wanted():
        start_tools()
    else:
        variables.warn_misspelt_without_tools()
    if variables.SESSIONS in os.environ:
        from pyroctx.runtime import spawned

        spawned.join_inherited()
