"""Turns plugins' hooks into tables for the bus, so that no event goes through pluggy."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pyroctx.hooks import kinds
from pyroctx.hooks.loading import selection

TYPE_CHECKING = False
if TYPE_CHECKING:
    import pluggy

# The hook for the begin (or the instant) and the hook for the end. Kinds that are not listed
# here reach only native tools.
_HOOKS: dict[str, tuple[str, str | None]] = {
    "region": ("begin_region", "end_region"),
    "range": ("start_range", "stop_range"),
    **dict.fromkeys(("for", "reduce", "scan"), ("begin_parallel", "end_parallel")),
    "fence": ("begin_fence", "end_fence"),
    "deep_copy": ("begin_deep_copy", "end_deep_copy"),
    "gpu": ("device_work", None),
    "mark": ("mark", None),
    "count": ("count", None),
    "allocate": ("allocate", None),
    "deallocate": ("deallocate", None),
    "metadata": ("declare_metadata", None),
}
_BY_KIND = [_HOOKS.get(name, (None, None)) for name in kinds.NAMES]

# A kind, whether the hook is for its end, the function, and the names of its arguments.
Call = tuple[int, bool, Callable[..., object], tuple[str, ...]]


class Hooks:
    """The validated hooks of one plugin."""

    def __init__(self, plugin: object, may_have_none: bool) -> None:
        self.plugin = plugin
        self.found: dict[str, pluggy.HookImpl] = {}
        if not may_have_none or selection.has_hooks(plugin):
            from pyroctx.hooks.loading import validation

            self._manager, self.found = validation.validate(plugin)

    def calls(self) -> tuple[Call, ...]:
        """The event hooks, for the bus."""
        return tuple(
            (kind, bool(ends), found.function, tuple(found.argnames))
            for kind, pair in enumerate(_BY_KIND)
            for ends, hook in enumerate(pair)
            if hook and (found := self.found.get(hook))
        )

    def call(self, hook: str, **arguments: object) -> None:
        getattr(self._manager.hook, hook)(**arguments)


class Order:
    """The order of plugins for each hook: as listed, and then as pluggy moves them."""

    def __init__(self, plugins: Sequence[Hooks]) -> None:
        self._plugins = plugins

    def of(self, hook: str | None, order: Sequence[int]) -> list[int]:
        having = [index for index in order if hook in self._plugins[index].found]
        found = [self._plugins[index].found[hook] for index in having if hook]
        if not hook or not any(each.tryfirst or each.trylast for each in found):
            return list(order)
        from pyroctx.hooks.loading import validation

        # pluggy calls the last registered first, and lists them in the reverse of calling order.
        having.reverse()
        manager = validation.manager_of([self._plugins[index].plugin for index in having])
        listed = getattr(manager.hook, hook).get_hookimpls()
        ranked = (having[int(each.plugin_name)] for each in reversed(listed))
        # Tools without the hook, such as native ones, keep their places.
        return [next(ranked) if index in having else index for index in order]

    def table(self) -> bytes:
        """For pyroctx_bus_attach. Ends run in the reverse order of their begins."""
        table: list[int] = []
        for begin, end in _BY_KIND:
            forward = self.of(begin, range(len(self._plugins)))
            table += forward + self.of(end, forward[::-1])
        return bytes(table)
