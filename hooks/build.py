"""Whether this is the pure-Python build, and what it tells a user who asks for what needs the C."""

import sys

from pyroctx.hooks import _bus
from pyroctx.hooks.plugin import ConfigError
from pyroctx.support import terminal, variables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

IS_PURE = hasattr(_bus, "WHY_PURE")

# By its folder: the name on a package index may be somebody else's.
_REINSTALL = "pip install --force-reinstall --no-deps ."


def _cause() -> str:
    """The py3-none-any wheel was built elsewhere, so its own cause may not be the whole truth."""
    if sys.platform != "linux":
        system = {"darwin": "macOS", "win32": "Windows"}.get(sys.platform, sys.platform)
        return f"pyroctx's C builds only on Linux, and this is {system}."
    return (
        f"pyroctx was installed as pure Python, since {vars(_bus)['WHY_PURE']}."
        " To build its C, or to see what that lacks, run this in pyroctx's source folder:"
        f" {variables.PURE}=0 {_REINSTALL}"
    )


def require_c(command: str) -> None:
    """Raises ConfigError in the pure build."""
    if IS_PURE:
        raise ConfigError(f"`pyroctx {command}` needs the C: {_cause()}")


def asks_for_a_tool(choices: "Iterable[object]") -> bool:
    return any(not isinstance(each, str) or variables.names_a_tool(each) for each in choices)


def warn_of_no_tools() -> None:
    """Once, for this process and those that it starts."""
    if variables.is_first_warning(variables.PURE):
        terminal.warn(f"no tool can run, so nothing is recorded: {_cause()}")
