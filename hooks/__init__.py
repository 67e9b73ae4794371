"""What a plugin imports. The names in `__all__` are public, and the submodules are private."""

from pyroctx.hooks._bus import Row
from pyroctx.hooks.imports import when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pluggy import HookimplMarker

    from pyroctx.hooks.plugin import Column, ConfigError, Native, Option, Run, Unavailable, echo

    hookimpl: HookimplMarker
else:
    # `import pyroctx` loads this module with tools off too, so what only tools use is loaded later.

    def hookimpl(function=None, **options):
        """Mark a function as a hook, as pluggy's HookimplMarker does."""
        from pluggy import HookimplMarker

        return HookimplMarker("pyroctx")(function, **options)

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        import pyroctx.hooks.plugin as plugin

        return getattr(plugin, name)

    def __dir__():
        return [*__all__, *(name for name in globals() if name.startswith("__"))]


__all__ = [
    "Column",
    "ConfigError",
    "Native",
    "Option",
    "Row",
    "Run",
    "Unavailable",
    "echo",
    "when_imported",
]
