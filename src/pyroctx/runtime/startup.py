"""What `import pyroctx` does if one of our variables is set."""

import os
import sys

from pyroctx.hooks import build
from pyroctx.support import variables


def _is_own_command() -> bool:
    """`pyroctx report` in a shell that exports PYROCTX_TOOLS_LIBS must not begin a new run."""
    arguments: list[str] = getattr(sys, "argv", None) or [""]
    if arguments[0] == "-m":  # Python is still looking for the module to run
        return sys.orig_argv[-len(arguments)].removeprefix("-m").split(".")[0] == "pyroctx"
    return os.path.basename(arguments[0]) in ("pyroctx", "pyroctx.exe")


def warn_of_no_tools() -> None:
    """In the pure build. One rank speaks for a whole job."""
    from pyroctx.hooks.loading.place import Process
    from pyroctx.runtime import launchers

    launch = launchers.detect(Process(os.getpid()))
    if not launch or not launch.rank:
        build.warn_of_no_tools()


def start_tools() -> None:
    if build.IS_PURE:
        return warn_of_no_tools()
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
    if variables.SESSIONS in os.environ and build.IS_PURE:  # a session in another environment
        build.warn_of_no_tools()
    elif variables.SESSIONS in os.environ:
        from pyroctx.runtime import spawned

        spawned.join_inherited()
