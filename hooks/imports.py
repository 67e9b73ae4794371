"""Run code once the program has imported a module, without importing it ourselves."""

import _thread
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_waiting: "dict[str, list[Callable[[ModuleType], None]]]" = {}
_searching: set[tuple[int, str]] = set()


def when_imported(module: str, callback: "Callable[[ModuleType], None]") -> None:
    """Call `callback(module)` as soon as the program has imported it, or now if it already has."""
    imported = sys.modules.get(module)
    # While our loader runs the module, it is not whole yet, and that loader will call back.
    is_running = getattr(getattr(imported, "__spec__", None), "_initializing", False)
    if imported and not (is_running and module in _waiting):
        callback(imported)
        return
    _waiting.setdefault(module, []).append(callback)
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name not in _waiting or (search := (_thread.get_ident(), name)) in _searching:
            return None
        _searching.add(search)
        try:
            finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(
                filter(None, (each.find_spec(name, path, target) for each in finders)), None
            )
        finally:
            _searching.discard(search)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec)  # type: ignore[assignment]
        return spec


class _Loader:
    """Stands in for the real loader until the module runs, and leaves no trace on it."""

    def __init__(self, spec: "ModuleSpec") -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "ModuleType") -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        for callback in _waiting.pop(self._spec.name, ()):
            callback(module)
