"""Companions: tools that join another once the program has imported a module, such as `jax`.

Until then nothing of them is loaded, so a program that does without the module pays nothing.
"""

from __future__ import annotations

import functools
import sys

from pyroctx.hooks import imports
from pyroctx.hooks.loading import selection, sources

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

_waiting: dict[str, list[Callable[[str], None]]] = {}


def asked_by(plugins: Iterable[object]) -> list[str]:
    """The modules that these plugins list in `pyroctx_companions`, without repeats."""
    listed = (sources.names_in(getattr(each, "pyroctx_companions", ())) for each in plugins)
    return list(dict.fromkeys(name for names in listed for name in names))


def select(module: str) -> selection.Selected:
    return selection.load_installed(selection.find_installed("companion", module))


def wait_for(module: str, join: Callable[[str], None]) -> None:
    """Calls `join` with the module's name once that is imported, unless it was withdrawn."""
    if sys.modules.get(module):
        join(module)
        return
    if module not in _waiting:
        imports.when_imported(module, functools.partial(_imported, module))
    _waiting.setdefault(module, []).append(join)


def withdraw(join: Callable[[str], None]) -> None:
    for joins in _waiting.values():
        joins[:] = [each for each in joins if each != join]


def _imported(module: str, _: object) -> None:
    for join in _waiting.pop(module, ()):
        join(module)
