"""JAX: a row for compiling, and a note on the regions whose time is not that of their work.

The source sees what JAX does. The companion receives the regions, and writes the reader's file.
"""

from collections.abc import Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any

from pyroctx.hooks import Native, when_imported

if TYPE_CHECKING:
    from pyroctx.connectors.jax.watcher import Watcher


class JaxSource:
    """A region `compile` while JAX traces, lowers or compiles. It does not import JAX."""

    pyroctx_options: dict[str, Any] = {}

    def __init__(self) -> None:
        self._wanted = False
        self._watcher: Watcher | None = None

    def start(self, options: Mapping[str, Any]) -> None:
        self._wanted = True
        when_imported("jax", self._imported)

    def _imported(self, jax: ModuleType) -> None:
        if self._wanted and not self._watcher:
            from pyroctx.connectors.jax.watcher import Watcher  # the reader does without it

            self._watcher = Watcher()

    def stop(self) -> None:
        watcher, self._watcher, self._wanted = self._watcher, None, False
        if watcher:
            watcher.stop()


class JaxCompanion:
    """Records which regions JAX only traced, and which ended before their work did."""

    pyroctx_sources = ("jax",)

    def pyroctx_native(self, options: Mapping[str, Any]) -> Native:
        from pyroctx.connectors.jax import regions  # it loads the C, which the reader does without

        return Native(regions.LIBRARY)
