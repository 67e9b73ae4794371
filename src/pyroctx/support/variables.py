"""The PYROCTX_* variables that belong to no tool, and the reading of a value as people type it."""

import os

from pyroctx.hooks.plugin import ConfigError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

PREFIX = "PYROCTX_"
TOOLS = "PYROCTX_TOOLS_LIBS"
OUTPUT = "PYROCTX_OUTPUT_DIR"
LOCAL = "PYROCTX_LOCAL_DIR"
STRICT = "PYROCTX_STRICT"
INSTRUMENT = "PYROCTX_INSTRUMENT"
KOKKOS_FENCE = "PYROCTX_KOKKOS_FENCE"
PYTHON = "PYROCTX_PYTHON"
RUN_ID = "PYROCTX_RUN_ID"
INHERIT = "PYROCTX_INHERIT"
HEARTBEAT = "PYROCTX_HEARTBEAT"
PURE = "PYROCTX_PURE"  # only setup.py reads it, but it may stay set after the install
FILTER_OPTIONS = ("include", "exclude", "every", "share", "seed", "skip")
KNOWN = (
    *(TOOLS, OUTPUT, LOCAL, STRICT, INSTRUMENT, KOKKOS_FENCE, PYTHON, RUN_ID, INHERIT),
    *(HEARTBEAT, PURE),
    *(PREFIX + option.upper() for option in FILTER_OPTIONS),
)

SESSIONS = "_PYROCTX_SESSIONS"  # those that child processes are to join
_WARNED = "_PYROCTX_WARNED"  # keeps child processes from warning again

NOTHING = ("", "0", "none", "off")
_SWITCH = dict.fromkeys(("1", "true", "yes", "on"), True)
_SWITCH |= dict.fromkeys(("0", "false", "no", "off"), False)


def clean(text: str) -> str:
    """Without the blanks, carriage return or pair of quotes that a job script left around it."""
    text = text.strip()
    if len(text) > 1 and text[0] == text[-1] in "'\"" and text[0] not in text[1:-1]:
        return text[1:-1].strip()
    return text


def get(variable: str) -> str:
    return clean(os.environ.get(variable, ""))


def parse_switch(text: str) -> bool:
    if text.lower() not in _SWITCH:
        raise ValueError("use 1 or 0")
    return _SWITCH[text.lower()]


def switch(variable: str) -> bool | None:
    """A yes-or-no variable; None if it is unset."""
    text = get(variable)
    try:
        return parse_switch(text) if text else None
    except ValueError as error:
        raise ConfigError(f"{variable}: bad value {text!r}: {error}.") from None


def names_a_tool(entries: str) -> bool:
    return clean(entries).lower().strip(",; ") not in NOTHING


def tools_wanted() -> bool:
    return names_a_tool(os.environ.get(TOOLS, ""))


def unknown() -> list[str]:
    """The variables that look like ours and are none of the above. Some may be a tool's options."""
    return sorted(
        name for name in os.environ if name[:7].upper() == "PYROCTX" and name not in KNOWN
    )


def suggestion(given: str, candidates: "Iterable[str]", cutoff: float = 0.6) -> str:
    """A sentence that names the closest candidate, with a space before it; or nothing."""
    import difflib

    closest = difflib.get_close_matches(given, list(candidates), n=1, cutoff=cutoff)
    return f" Did you mean {closest[0]!r}?" if closest else ""


def is_first_warning(name: str) -> bool:
    """True once for each variable, in this process and those that it starts."""
    warned = os.environ.get(_WARNED, "").split()
    if name not in warned:
        os.environ[_WARNED] = " ".join([*warned, name])
    return name not in warned


def warn_misspelt(name: str, candidates: "Iterable[str]") -> None:
    from pyroctx.support.terminal import warn

    if is_first_warning(name):
        hint = suggestion(name.upper(), candidates, cutoff=0.75)
        warn(f"{name} is no variable that pyroctx knows, and is ignored.{hint}")


def warn_misspelt_without_tools() -> None:
    """Leaves alone what could be a tool's option: finding the tools would slow every import."""
    for name in unknown():
        like_an_option = name.isupper() and name.startswith(PREFIX) and name.count("_") > 1
        starts_as_ours = any(name[:12] == known[:12] for known in KNOWN)
        if starts_as_ours or not like_an_option or suggestion(name, KNOWN, cutoff=0.85):
            warn_misspelt(name, KNOWN)
