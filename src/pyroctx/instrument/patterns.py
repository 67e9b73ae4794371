"""The text of PYROCTX_INSTRUMENT: globs on qualified names, and the names of instrumenters."""

import fnmatch
import re
from collections.abc import Iterable, Mapping

from pyroctx.hooks import ConfigError
from pyroctx.support import entry_points, variables

SCRIPT = "__main__.*"

_PART = re.compile(r"(\w|[*?]|<\w+>|\[!?[\w-]+\])+")


class Pattern:
    """A glob on qualified names. Matching a module or a class matches all that is inside it."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.fixed = re.split(r"[*?\[]", text)[0]  # what every match starts with
        glob = fnmatch.translate(text)[:-2]  # without its anchor
        self.matches = re.compile(rf"{glob}(\.(?!<locals>).*)?").fullmatch

    def may_match_in(self, scope: str) -> bool:
        """False if no name in this module or class can match."""
        return self.fixed.startswith(f"{scope}.") or f"{scope}.".startswith(self.fixed)

    def spells_out(self, name: str) -> bool:
        """Whether the pattern begins with this very name, and does not reach it by a wildcard."""
        return f"{self.text}.".startswith(f"{name}.")


def instrumenters() -> Mapping[str, entry_points.EntryPoint]:
    return entry_points.installed("instrumenters")


def parse(texts: Iterable[str], source: str) -> list[str]:
    """The entries, once each. `source` names them in errors."""
    known = instrumenters()
    words = (word for text in texts for word in re.split(r"[,;\s]", variables.clean(text)))
    entries = []
    for word in map(variables.clean, words):
        if word.lower() in known:
            entries.append(word.lower())
        elif word.lower() not in variables.NOTHING:
            entries.append(_checked(word, source))
    return list(dict.fromkeys(entries))


def _checked(word: str, source: str) -> str:
    pattern = re.sub(r"::?", ".", word.removesuffix("()"))
    for part in pattern.split("."):
        if not _PART.fullmatch(part):
            problem = f"{part!r} is no name or glob" if part else "a name is missing beside a dot"
            raise ConfigError(
                f"{source}: bad pattern {word!r}: {problem}. Write a glob on qualified names,"
                " such as 'mypkg.solver.*' or 'mypkg.Solver.step'."
            )
    return pattern
