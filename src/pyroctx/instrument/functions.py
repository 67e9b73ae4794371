"""Finds the functions that patterns match, in modules imported before or after we start.

A function can match by the name that it was defined under, which is in its code object, or by any
name that a module exports it under.
"""

import _imp
import builtins
import functools
import gc
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from inspect import CO_OPTIMIZED
from pathlib import PurePath
from types import CodeType, FrameType, FunctionType, ModuleType

from pyroctx.hooks import _bus
from pyroctx.instrument import probes
from pyroctx.instrument.patterns import Pattern

Namespace = Mapping[str, object]

_MAIN = ("__main__", "__mp_main__")
_running: list["Functions"] = []


def _within(module: object, package: str) -> bool:
    return type(module) is str and f"{module}.".startswith(f"{package}.")


def _is_ours(module: str) -> bool:
    return _within(module, "pyroctx") or module.startswith("_pyroctx_tool_")


def _module_names(namespace: Namespace) -> list[str]:
    """The names by which a pattern can refer to this module. Labels use the first."""
    module = namespace.get("__name__")
    if type(module) is not str or _is_ours(module):
        return []
    if module not in _MAIN:
        return [module]
    file = PurePath(str(namespace.get("__file__")))
    return ["__main__", getattr(namespace.get("__spec__"), "name", file.stem), ""]


def _is_function(code: CodeType) -> bool:
    """False for the code of a module, a class body or a comprehension."""
    named = not code.co_name.startswith("<") or code.co_name == "<lambda>"
    return named and bool(code.co_flags & CO_OPTIMIZED)


def _defining_module(function: object) -> object:
    """The name of the module that defined a function or a class."""
    if type(function) is FunctionType:
        return function.__globals__.get("__name__")
    return getattr(function, "__module__", None)


def _functions_in(member: object) -> Iterator[object]:
    if issubclass(type(member), property):
        parts = [getattr(member, part) for part in ("fget", "fset", "fdel")]
    elif issubclass(type(member), functools.cached_property):
        parts = [vars(member)["func"]]
    else:
        parts = [member]
    for function in map(probes.unwrapped, parts):
        # Not objects with a __call__, whose attributes could run anything.
        kind = type(function)
        if kind is FunctionType or (kind.__flags__ & _VECTORCALL and kind is not functools.partial):
            yield function


_VECTORCALL = 1 << 11  # Py_TPFLAGS_HAVE_VECTORCALL


class Functions:
    def __init__(self, patterns: Sequence[Pattern], on_match: Callable[[str], None]) -> None:
        self._patterns = patterns
        self._on_match = on_match
        self._labelled: list[_bus.Probe] = []

    def start(self) -> None:
        done: dict[int, tuple[CodeType, CodeType]] = {}
        for function in gc.get_objects():
            if type(function) is FunctionType:
                code = self.probe_definitions(function.__code__, function.__globals__, done)
                if code is not function.__code__:
                    function.__code__ = code
        for module in sys.modules.copy().values():
            if issubclass(type(module), ModuleType):
                self.probe_exports(_namespace(module))
        in_main = False
        for frame in _frames():
            in_main |= frame.f_globals.get("__name__") == "__main__"
            if not frame.f_code.co_flags & CO_OPTIMIZED:
                self.probe_definitions(frame.f_code, frame.f_globals, done)
        _running.append(self)
        _watch_loaders()
        if not in_main and sys.argv[:1] != ["-m"]:
            _await_script()

    def stop(self) -> None:
        if self in _running:
            _running.remove(self)
        for probe in self._labelled:
            probe.set(None, *probe.get()[1:])

    def _label(self, probe: _bus.Probe | None, label: str, matches: list[Pattern]) -> None:
        if not probe:
            return
        for pattern in matches:
            self._on_match(pattern.text)
        earlier, before, after, arguments = probe.get()
        if earlier is None:
            probe.set(label, before, after, arguments)
            self._labelled.append(probe)

    def probe_definitions(
        self, code: CodeType, namespace: Namespace, done: dict[int, tuple[CodeType, CodeType]]
    ) -> CodeType:
        """Probes the code and all within it. Returns what is to run in its place."""
        scopes = _module_names(namespace)
        patterns = [
            pattern
            for pattern in self._patterns
            if any(not scope or pattern.may_match_in(scope) for scope in scopes)
        ]

        def visit(code: CodeType) -> CodeType:
            if id(code) in done:
                return done[id(code)][1]
            for index, inner in enumerate(code.co_consts):
                if type(inner) is CodeType and (probed := visit(inner)) is not inner:
                    _bus.replace_constant(code, index, probed)
            names = [f"{scope}.{code.co_qualname}".lstrip(".") for scope in scopes]
            matches = [each for each in patterns if any(map(each.matches, names))]
            probed = code
            if matches and _is_function(code):
                probed, probe = probes.on_code(code)
                self._label(probe, names[0], matches)
            done[id(code)] = code, probed
            return probed

        return visit(code) if patterns else code

    def probe_exports(self, namespace: Namespace) -> None:
        for module in _module_names(namespace)[:1]:
            if patterns := [each for each in self._patterns if each.may_match_in(module)]:
                self._search_module(module, namespace, patterns)

    def _search_module(self, module: str, namespace: Namespace, patterns: list[Pattern]) -> None:
        """A wildcard takes what the module or its package defined or lists in `__all__`, and not
        what it imported for its own use."""
        listed = namespace.get("__all__")
        public = set(listed) if isinstance(listed, list | tuple) else set()
        compiled = "__builtins__" not in namespace
        for key, value in list(namespace.items()):
            name = f"{module}.{key}"
            if not (near := [each for each in patterns if each.may_match_in(name)]):
                continue
            if issubclass(type(value), ModuleType):
                inner = _namespace(value)
                # An extension's submodule passes through no loader.
                if inner.get("__name__") == name and not inner.get("__spec__"):
                    self.probe_exports(inner)
                continue
            is_class = issubclass(type(value), type)
            for found in [value] if is_class else _functions_in(value):
                home = _defining_module(found)
                own = key in public or _within(home, module) or (compiled and home is None)
                taken = [each for each in near if own or each.spells_out(name)]
                if not taken or _is_ours(str(home)):
                    continue
                if isinstance(found, type):
                    self._search_class(name, found, taken)
                else:
                    self._probe_if_matched(name, found, taken)

    def _search_class(self, scope: str, searched: type, patterns: list[Pattern]) -> None:
        """A wildcard takes what the class defined, and a full name also what it inherited."""
        seen = set()
        for base in searched.__mro__:
            for key, member in list(vars(base).items()):
                name = f"{scope}.{key}"
                taken = [each for each in patterns if base is searched or each.text == name]
                if taken and key not in seen and not issubclass(type(member), type):
                    for function in _functions_in(member):
                        self._probe_if_matched(name, function, taken, searched.__module__)
                seen.add(key)

    def _probe_if_matched(
        self, name: str, function: object, near: list[Pattern], home: str = ""
    ) -> None:
        # Such as the methods that all named tuples or all enums share.
        borrowed = (
            home
            and type(function) is FunctionType
            and not _within(_defining_module(function), home.partition(".")[0])
        )
        matches = [p for p in near if p.matches(name) and (not borrowed or p.text == name)]
        if matches:
            self._label(probes.on_function(function), name, matches)


def _namespace(module: object) -> Namespace:
    """The module's `__dict__`, read without triggering a lazy import."""
    namespace: Namespace = object.__getattribute__(module, "__dict__")
    return namespace


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None
    for frame in sys._current_frames().values():
        while frame:
            yield frame
            frame = frame.f_back


def _for_all(namespace: object, action: Callable[[Functions], object]) -> None:
    if type(namespace) is dict:
        for functions in _running:
            try:
                action(functions)
            except Exception as error:
                probes.report(error, f"{namespace.get('__name__')} is not wholly instrumented")


def _before_exec(code: object, namespace: Namespace) -> None:
    if type(code) is CodeType:
        _for_all(namespace, lambda functions: functions.probe_definitions(code, namespace, {}))


def _after_exec(code: object, namespace: Namespace) -> None:
    if type(code) is CodeType:
        _for_all(namespace, lambda functions: functions.probe_exports(namespace))


def _after_extension(module: object) -> None:
    if issubclass(type(module), ModuleType):
        namespace = _namespace(module)
        _for_all(namespace, lambda functions: functions.probe_exports(namespace))


@functools.cache
def _watch_loaders() -> None:
    """Every module's code passes through one of these, whatever finder or loader brought it.
    Unlike an import hook, a probe adds no frame to a traceback, or to a warning's stack level."""
    if probe := _bus.probe_callable(builtins.exec):
        probe.set(probe.get()[0], _before_exec, _after_exec, 2)
    for probe in filter(None, map(_bus.probe_callable, (_imp.exec_dynamic, _imp.exec_builtin))):
        probe.set(probe.get()[0], None, _after_extension, 1)


def _await_script() -> None:
    """Python runs a script without `exec`, so catch its first frame with a profile function."""
    earlier = sys.getprofile()

    def catch(frame: FrameType, event: str, argument: object) -> None:
        if frame.f_globals.get("__name__") == "__main__":
            sys.setprofile(earlier)
            _before_exec(frame.f_code, frame.f_globals)

    sys.setprofile(catch)
