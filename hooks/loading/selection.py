"""Parses PYROCTX_TOOLS_LIBS, and imports the plugins that it lists and no others."""

import functools
import importlib
import importlib.util
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType

from pyroctx.hooks.plugin import ConfigError
from pyroctx.support import entry_points, variables
from pyroctx.support.errors import cause_of

_FILE = r"(?i)(?P<path>.+\.(?P<type>py|so)(\.\d+)*)(:(?P<attribute>[\w.]+))?"

Installed = Mapping[str, entry_points.EntryPoint]


class Selected:
    """A tool or a source that has been imported."""

    def __init__(self, name: str, plugin: object) -> None:
        self.name = name  # as in PYROCTX_<NAME>_<OPTION>
        self.plugin = plugin


def select(choices: Iterable[object], source: str, base: str = ".") -> list[Selected]:
    """Load each choice: a list in text, a class or an object. `source` names it in errors."""
    tools = entry_points.installed("tools")
    found: dict[object, Selected] = {}
    for choice in choices:
        if isinstance(choice, os.PathLike):
            choice = os.fspath(choice)
        if not isinstance(choice, str):
            name = getattr(choice, "__name__", type(choice).__name__)
            found[id(choice)] = Selected(_tool_name(name), _instantiate(choice))
            continue
        for entry, written in _entries(choice, tools, base):
            try:
                key = _identity(entry, tools, base)
                if key not in found:
                    found[key] = _load(entry, tools, base)
            except ConfigError as error:
                raise ConfigError(f"{source}: {error}{_about_spaces(written)}") from None
            except Exception as error:
                message = f"{source}: cannot load {entry!r}: {cause_of(error)}"
                raise ConfigError(message + _hint(entry, tools)) from error
    return list(found.values())


def _entries(text: str, tools: Installed, base: str) -> Iterator[tuple[str, str]]:
    """Each entry, with the text between the commas around it."""
    for written in map(variables.clean, re.split(r"[,;\n]", variables.clean(text))):
        for word in [written] if _is_file(written, base) else written.split():
            for entry in _split_colons(variables.clean(word), tools, base):
                if entry.lower() not in variables.NOTHING:
                    yield entry, written


def _split_colons(word: str, tools: Installed, base: str) -> list[str]:
    """Split at colons, as in `timer:memory`, but keep `module:attribute` in one piece."""
    parts = [part for part in word.split(":") if part]
    whole = [part.lower() in tools or _is_file(part, base) for part in parts]
    if len(parts) == 2 and not all(whole):
        first = parts[0]
        is_module = first.lower() not in tools or importlib.util.find_spec(first) is not None
        if is_module and not _as_file(parts[1]):
            return [":".join(parts)]
    return parts


def _as_file(entry: str) -> re.Match[str] | None:
    return re.fullmatch(_FILE, entry) if "." in entry else None


def _path(entry: str, base: str) -> str | None:
    match = _as_file(entry)
    if not match:
        return None
    return os.path.realpath(os.path.join(base, os.path.expanduser(match["path"])))


def _is_file(entry: str, base: str) -> bool:
    path = _path(entry, base)
    return path is not None and os.path.isfile(path)


def _identity(entry: str, tools: Installed, base: str) -> object:
    if match := _as_file(entry):
        return _path(entry, base), match["attribute"]
    return tools[entry.lower()].value if entry.lower() in tools else entry


def _about_spaces(written: str) -> str:
    if " " not in written or not _as_file(written):
        return ""
    return f" (There is no file {written!r} either, so its space was taken to separate entries.)"


def _hint(entry: str, tools: Installed) -> str:
    unknown = (part for part in entry.lower().split(":") if part not in tools)
    closest = (variables.suggestion(part, tools) for part in unknown)
    return f".{next(filter(None, closest), '')} Installed: {', '.join(tools)}."


def _tool_name(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_") or "tool"


def find_installed(what: str, name: str) -> entry_points.EntryPoint:
    """`what` is "source" or "companion". Raises ConfigError with the closest name."""
    installed = entry_points.installed(f"{what}s")
    if name not in installed:
        hint = variables.suggestion(name, installed)
        raise ConfigError(f"no {what} named {name!r}.{hint} Installed: {', '.join(installed)}.")
    return installed[name]


def load_installed(point: entry_points.EntryPoint) -> Selected:
    return Selected(_tool_name(point.name), _resolve(_import(point.module), point.attribute))


def _load(entry: str, tools: Installed, base: str) -> Selected:
    if entry.lower() in tools:
        return load_installed(tools[entry.lower()])
    if (path := _path(entry, base)) and (match := _as_file(entry)):
        if not os.path.isfile(path):
            raise ConfigError(f"no file {match['path']!r} (looked for {path}){_hint(entry, tools)}")
        name = _tool_name(os.path.basename(match["path"]).split(".")[0])
        if match["type"].lower() == "so":
            from pathlib import Path

            loader = entry_points.installed("loaders")["so"].load()
            return Selected(name.removeprefix("lib"), loader(Path(path)))
        return Selected(name, _resolve(_import_file(path), match["attribute"]))
    module, _, attribute = entry.partition(":")
    if attribute:
        return Selected(_tool_name(attribute), _resolve(_import(module), attribute))
    raise ConfigError(f"no tool named {entry!r}{_hint(entry, tools)}")


def _execute(spec: ModuleSpec | None, register: bool) -> ModuleType:
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    if register:
        sys.modules[spec.name] = module
    spec.loader.exec_module(module)
    return module


def _import(name: str) -> ModuleType:
    module = importlib.import_module(name)
    # The program imported the plugin's module first, and that is now waiting for `import pyroctx`.
    if getattr(module.__spec__, "_initializing", False):
        return _execute(module.__spec__, register=False)
    return module


def _import_file(path: str) -> ModuleType:
    name = f"_pyroctx_tool_{_tool_name(os.path.basename(path)[:-3])}"
    loader = SourceFileLoader(name, path)  # by itself, Python finds no loader for "tool.PY"
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    return _execute(spec, register=True)


def has_hooks(plugin: object) -> bool:
    """Whether a member is marked with `hookimpl`. None of the plugin's properties is run."""
    holders = [*(plugin if isinstance(plugin, type) else type(plugin)).__mro__, plugin]
    members = (each for holder in holders for each in getattr(holder, "__dict__", {}).values())
    return any(
        hasattr(member, "pyroctx_impl")
        or hasattr(getattr(member, "__func__", None), "pyroctx_impl")
        for member in members
    )


def _is_tool(candidate: object) -> bool:
    return hasattr(candidate, "pyroctx_native") or has_hooks(candidate)


def _resolve(module: ModuleType, attribute: str | None) -> object:
    if attribute:
        return _instantiate(functools.reduce(getattr, attribute.split("."), module))
    if _is_tool(module):
        return module
    classes = {
        each
        for each in vars(module).values()
        if isinstance(each, type) and each.__module__ == module.__name__ and _is_tool(each)
    }
    leaves = [each for each in classes if not classes.intersection(each.__subclasses__())]
    if len(leaves) > 1:
        names = ", ".join(sorted(each.__name__ for each in leaves))
        raise ConfigError(
            f"{module.__file__} holds several tools: {names}. Add ':NAME' to pick one."
        )
    return leaves[0]() if leaves else module


def _instantiate(target: object) -> object:
    return target() if isinstance(target, type) else target
