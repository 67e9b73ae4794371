"""pluggy decides, C delivers: validate a plugin's hooks, and turn them into the bus's tables."""

import inspect
from collections.abc import Callable, Sequence

import pluggy

from pyroctx.hooks import specs
from pyroctx.hooks.plugin import ConfigError
from pyroctx.support import variables

# The begin (or only) hook and the end hook of each pyroctx_kind in pyroctx.h.
KINDS: list[tuple[str | None, str | None]] = [
    ("begin_region", "end_region"),
    ("start_range", "stop_range"),
    *[("begin_parallel", "end_parallel")] * 3,
    ("begin_fence", "end_fence"),
    ("begin_deep_copy", "end_deep_copy"),
    ("device_work", None),
    ("mark", None),
    ("allocate", None),
    ("deallocate", None),
    ("declare_metadata", None),
    *[(None, None)] * 2,  # pause and resume, which only native tools hear
]
LIFECYCLE = ("initialize", "finalize")

# The arguments that stand for each `field` of listeners.c.
FIELDS = [
    "name dst_name key",
    "kind",
    "device",
    "kernel_id range_id address",
    "space dst_space value",
    "src_name",
    "src_space",
    "nbytes",
    "time_ns",
    "thread_id",
    "elapsed_ns",
    "stream",
]
_FIELD_OF = {name: number for number, names in enumerate(FIELDS) for name in names.split()}
_SPECS = {name: spec for name, spec in vars(specs).items() if hasattr(spec, "pyroctx_spec")}

Call = tuple[int, bool, Callable[..., object], bytes]


def _manager(plugins: Sequence[object]) -> pluggy.PluginManager:
    manager = pluggy.PluginManager("pyroctx")
    manager.add_hookspecs(specs)
    for number, plugin in enumerate(plugins):
        manager.register(plugin, str(number))
    return manager


def _check(hook: str, implementation: pluggy.HookImpl) -> None:
    """Refuse what pluggy accepts, but the bus cannot call or would call to no effect."""
    function = implementation.function
    wraps = implementation.wrapper or implementation.hookwrapper
    if hook not in _SPECS:
        if implementation.optionalhook:
            return
        hint = variables.suggestion(hook, _SPECS)
        raise ConfigError(f"there is no hook {hook!r}.{hint} Hooks: {', '.join(_SPECS)}.")
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise ConfigError(f"{hook} is 'async def', and would never run. Make it a plain function.")
    if hook not in LIFECYCLE and (wraps or inspect.isgeneratorfunction(function)):
        raise ConfigError(f"{hook} is a wrapper or a generator. Make it a plain function.")
    parameters = inspect.signature(function).parameters.values()
    for parameter in parameters:
        if parameter.kind not in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            problem = f"is {parameter.kind.description}"
        elif parameter.default is not parameter.empty:
            problem = "has a default"
        else:
            continue
        raise ConfigError(
            f"{hook}'s argument {parameter.name!r} {problem}, and would never get the event's"
            " value. Make it a plain argument."
        )


class Hooks:
    """The validated hooks of one plugin."""

    def __init__(self, plugin: object) -> None:
        self.plugin = plugin
        try:
            self._manager = _manager([plugin])
        except pluggy.PluginValidationError as error:
            raise ConfigError(self._explain(error)) from None
        self.found: dict[str, pluggy.HookImpl] = {}
        for caller in self._manager.get_hookcallers(plugin) or ():
            first, *others = caller.get_hookimpls()
            if others:
                raise ConfigError(f"{caller.name} is implemented twice. Keep one.")
            _check(caller.name, first)
            self.found[caller.name] = first

    def _explain(self, error: pluggy.PluginValidationError) -> str:
        for hook, spec in _SPECS.items():
            function = getattr(self.plugin, hook, None)
            if function is None or not hasattr(function, "pyroctx_impl"):
                continue
            offered = inspect.signature(spec).parameters
            for name in inspect.signature(function).parameters.keys() - offered.keys():
                hint = variables.suggestion(name, offered)
                return f"{hook} has no argument {name!r}.{hint} It offers: {', '.join(offered)}."
        return " ".join(str(error).split())

    def calls(self) -> tuple[Call, ...]:
        return tuple(
            (kind, bool(ends), found.function, bytes(_FIELD_OF[name] for name in found.argnames))
            for kind, pair in enumerate(KINDS)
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
        # pluggy calls the last registered first, and lists them in the reverse of calling order.
        having.reverse()
        manager = _manager([self._plugins[index].plugin for index in having])
        listed = getattr(manager.hook, hook).get_hookimpls()
        ranked = (having[int(each.plugin_name)] for each in reversed(listed))
        # Tools without the hook, such as native ones, keep their places.
        return [next(ranked) if index in having else index for index in order]

    def table(self) -> bytes:
        """For pyroctx_bus_attach. Ends run in the reverse order of their begins."""
        table: list[int] = []
        for begin, end in KINDS:
            forward = self.of(begin, range(len(self._plugins)))
            table += forward + self.of(end, forward[::-1])
        return bytes(table)
