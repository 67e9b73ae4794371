"""What `import pyroctx` does. With no tool chosen, that is next to nothing."""

import os
import sys

from pyroctx.support import imports


def _is_own_command() -> bool:
    """`pyroctx report` in a shell that exports PYROCTX_TOOLS_LIBS must not begin a new run."""
    arguments: list[str] = getattr(sys, "argv", None) or [""]
    if arguments[0] == "-m":  # Python is still looking for the module to run
        return sys.orig_argv[-len(arguments)].removeprefix("-m").split(".")[0] == "pyroctx"
    return os.path.basename(arguments[0]) == "pyroctx"


def _teach_dynamo(_: object) -> None:
    try:
        from pyroctx.integrations import dynamo

        dynamo.teach()
    except Exception as error:  # it leans on PyTorch's internals, and must not fail its import
        from pyroctx.support import terminal

        terminal.warn(f"marks may break torch.compile's graphs in this PyTorch: {error}")


def start_tools() -> None:
    from pyroctx.support import variables

    if variables.get(variables.INSTRUMENT).lower() in variables.NOTHING:
        from pyroctx.runtime.process import start
    else:
        from pyroctx.instrument.process import start
    start()


def on_import() -> None:
    imports.when_imported("torch._dynamo", _teach_dynamo)
    if "PYROCTX" not in " ".join(os.environ).upper() or _is_own_command():
        return
    from pyroctx.support import variables

    if variables.tools_wanted():
        start_tools()
    else:
        variables.warn_misspelt_without_tools()
