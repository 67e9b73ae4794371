"""From the text of PYROCTX_TOOLS_LIBS to plugin objects. Only the listed entries are imported."""

import functools
import importlib
import importlib.util
import inspect
import os
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from importlib_metadata import EntryPoint, entry_points

from pyroctx.hooks.plugin import ConfigError
from pyroctx.support import variables

_FILE = re.compile(r"(?P<path>.+\.(?P<type>py|so)(\.\d+)*)(:(?P<attribute>[\w.]+))?", re.IGNORECASE)


@dataclass(frozen=True)
class Selected:
    name: str  # as in PYROCTX_<NAME>_<OPTION>, and in the names of its files
    plugin: object


def installed() -> dict[str, EntryPoint]:
    found = entry_points(group="pyroctx.tools")
    return {point.name.lower(): point for point in sorted(found, key=lambda point: point.name)}


def select(choices: Iterable[object], source: str, base: str = ".") -> list[Selected]:
    """Load each choice: a list in text, a class or an object. `source` names it in errors."""
    tools = installed()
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
                message = f"{source}: cannot load {entry!r}: {type(error).__name__}: {error}"
                raise ConfigError(message + _hint(entry, tools)) from error
    return list(found.values())


def _entries(text: str, tools: dict[str, EntryPoint], base: str) -> Iterator[tuple[str, str]]:
    """Each entry, with the text between the commas around it."""
    for written in map(variables.clean, re.split(r"[,;\n]", variables.clean(text))):
        for word in [written] if _is_file(written, base) else written.split():
            for entry in _split_colons(variables.clean(word), tools, base):
                if entry.lower() not in variables.NOTHING:
                    yield entry, written


def _split_colons(word: str, tools: dict[str, EntryPoint], base: str) -> list[str]:
    """A colon joins a module to its attribute, unless it stands beside a tool's name or a file."""
    parts = [part for part in word.split(":") if part]
    whole = [part.lower() in tools or _is_file(part, base) for part in parts]
    if len(parts) == 2 and not all(whole):
        first = parts[0]
        is_module = first.lower() not in tools or importlib.util.find_spec(first) is not None
        if is_module and not _FILE.fullmatch(parts[1]):
            return [":".join(parts)]
    return parts


def _path(entry: str, base: str) -> Path | None:
    match = _FILE.fullmatch(entry)
    return Path(base, os.path.expanduser(match["path"])).resolve() if match else None


def _is_file(entry: str, base: str) -> bool:
    path = _path(entry, base)
    return path is not None and os.path.isfile(path)


def _identity(entry: str, tools: dict[str, EntryPoint], base: str) -> object:
    if match := _FILE.fullmatch(entry):
        return _path(entry, base), match["attribute"]
    return tools[entry.lower()].value if entry.lower() in tools else entry


def _about_spaces(written: str) -> str:
    if " " not in written or not _FILE.fullmatch(written):
        return ""
    return f" (There is no file {written!r} either, so its space was taken to separate entries.)"


def _hint(entry: str, tools: dict[str, EntryPoint]) -> str:
    strange = (part for part in entry.lower().split(":") if part not in tools)
    closest = (variables.suggestion(part, tools) for part in strange)
    return f".{next(filter(None, closest), '')} Installed: {', '.join(tools)}."


def _tool_name(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_") or "tool"


def _load(entry: str, tools: dict[str, EntryPoint], base: str) -> Selected:
    if entry.lower() in tools:
        point = tools[entry.lower()]
        return Selected(_tool_name(point.name), _resolve(_import(point.module), point.attr))
    if (path := _path(entry, base)) and (match := _FILE.fullmatch(entry)):
        if not path.is_file():
            raise ConfigError(f"no file {match['path']!r} (looked for {path}){_hint(entry, tools)}")
        name = _tool_name(Path(match["path"]).name.split(".")[0])
        if match["type"].lower() == "so":
            loader = entry_points(group="pyroctx.loaders")["so"].load()
            return Selected(name.removeprefix("lib"), loader(path))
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


def _import_file(path: Path) -> ModuleType:
    name = f"_pyroctx_tool_{_tool_name(path.stem)}"
    return _execute(importlib.util.spec_from_file_location(name, path), register=True)


def _is_tool(candidate: object) -> bool:
    """Whether it has a hook or a library of its own."""
    members = dict(inspect.getmembers_static(candidate))
    marked = (getattr(member, "__func__", member) for member in members.values())
    return "pyroctx_native" in members or any(hasattr(each, "pyroctx_impl") for each in marked)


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
