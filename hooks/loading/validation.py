"""Have pluggy find a plugin's hooks, and refuse those that would be silently wrong.

Only a tool with Python hooks needs this module, and pluggy is slow to import.
"""

import inspect

# For reporting a hook that raises: by then there may be no descriptor left to import them.
import signal  # noqa: F401
import traceback  # noqa: F401
from collections.abc import Sequence

import pluggy

from pyroctx.hooks import specs
from pyroctx.hooks.plugin import ConfigError
from pyroctx.support import variables

_LIFECYCLE = ("initialize", "finalize")
_SPECS = {name: spec for name, spec in vars(specs).items() if hasattr(spec, "pyroctx_spec")}


def manager_of(plugins: Sequence[object]) -> pluggy.PluginManager:
    """Each plugin is registered under its index."""
    manager = pluggy.PluginManager("pyroctx")
    manager.add_hookspecs(specs)
    for number, plugin in enumerate(plugins):
        manager.register(plugin, str(number))
    return manager


def validate(plugin: object) -> tuple[pluggy.PluginManager, dict[str, pluggy.HookImpl]]:
    """A manager that has only this plugin, and the plugin's hooks by name. Raises ConfigError."""
    try:
        manager = manager_of([plugin])
    except pluggy.PluginValidationError as error:
        raise ConfigError(_explain(plugin, error)) from None
    found = {}
    for caller in manager.get_hookcallers(plugin) or ():
        first, *others = caller.get_hookimpls()
        if others:
            raise ConfigError(f"{caller.name} is implemented twice. Keep one.")
        _check(caller.name, first)
        found[caller.name] = first
    return manager, found


def _explain(plugin: object, error: pluggy.PluginValidationError) -> str:
    for hook, spec in _SPECS.items():
        function = getattr(plugin, hook, None)
        if function is None or not hasattr(function, "pyroctx_impl"):
            continue
        offered = inspect.signature(spec).parameters
        for name in inspect.signature(function).parameters.keys() - offered.keys():
            hint = variables.suggestion(name, offered)
            return f"{hook} has no argument {name!r}.{hint} It offers: {', '.join(offered)}."
    return " ".join(str(error).split())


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
    if hook not in _LIFECYCLE and (wraps or inspect.isgeneratorfunction(function)):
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
