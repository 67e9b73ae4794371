"""`region` and `kernel` as decorators: what each sort of object becomes.

A function becomes a marked copy of itself (hooks/python/marks.c). A descriptor becomes a copy that
holds a marked function. Anything else gets a proxy (hooks/python/proxies.c).

A mark never imports, so `import pyroctx` loads this module, which must therefore stay light.
"""

import sys

from pyroctx.hooks import _bus
from pyroctx.hooks._bus import Proxy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_FunctionType = type(lambda: None)
# The flags of a code object, as `inspect` names them.
_GENERATOR, _COROUTINE, _ITERABLE_COROUTINE, _ASYNC_GENERATOR = 0x20, 0x80, 0x100, 0x200
_SUSPENDS = _GENERATOR | _COROUTINE | _ASYNC_GENERATOR


def decorate(target: "Any", mark: "Any") -> "Any":
    """Return `target` with the mark on it. `mark` is None for a bare `@region`."""
    kind: Any = type(target)
    for base in (staticmethod, classmethod):
        if issubclass(kind, base):
            return _rebuilt(target, base, decorate(target.__func__, mark))
    if issubclass(kind, property) and (target.fget or target.fset or target.fdel):
        return _property(target, mark)
    is_class = isinstance(target, type)
    if is_class or not (callable(target) or hasattr(kind, "__get__")):
        what = "a pyroctx label must be a str" if mark is None else "a region decorates a function"
        hint = f". To time the class {target.__name__}, mark its methods" if is_class else ""
        raise TypeError(f"{what}, not {kind.__name__}{hint}")
    held = None if callable(target) else _held_function(target)
    if mark is None:
        name = getattr(held or target, "__qualname__", None)
        mark = _bus.region(name if isinstance(name, str) else target.__class__.__qualname__)
    if kind is _FunctionType and not _returns_awaitable(target):
        return _bus.mark_function(target, mark)
    if callable(target):
        return _proxy_class("callable", kind)(target, mark, _only_creates(target))
    if hasattr(target, "dispatcher"):  # singledispatchmethod, which may get more functions later
        return _proxy_class("method", kind)(target, mark)
    slots = getattr(kind, "__slots__", ())
    if held is None or kind.__new__ is not object.__new__ or slots:
        return _proxy_class("attribute", kind)(target, mark)
    copy, marked = object.__new__(kind), decorate(held, mark)
    vars(copy).update({k: marked if v is held else v for k, v in vars(target).items()})
    return copy


def _rebuilt(target: object, base: "Any", *arguments: object) -> object:
    """A copy with new arguments. It skips a subclass's constructor, which may take others."""
    made = base.__new__(type(target), *arguments)
    base.__init__(made, *arguments)
    getattr(made, "__dict__", {}).update(getattr(target, "__dict__", {}))
    return made


def _property(target: property, mark: object) -> object:
    """Mark the getter or, if the decorator is above `@size.setter`, the setter."""
    parts: list[Any] = [target.fget, target.fset, target.fdel]
    chosen = next(filter(None, parts))
    for part in parts:
        code, earlier = getattr(part, "__code__", None), getattr(chosen, "__code__", None)
        alike = code and earlier and code.co_name == earlier.co_name != "<lambda>"
        if code and earlier and alike and code.co_firstlineno > earlier.co_firstlineno:
            chosen = part
    parts[parts.index(chosen)] = decorate(chosen, mark)
    return _rebuilt(target, property, *parts, target.__doc__)


def _held_function(descriptor: object) -> object:
    """The function inside a descriptor such as cached_property or partialmethod, or None."""
    held = getattr(descriptor, "__dict__", {})
    functions = {v for k, v in held.items() if type(v) is _FunctionType and k != "__wrapped__"}
    named = held.get("real_func") or held.get("func") or held.get("fget")  # the first is Django's
    if callable(named) and not isinstance(named, type):
        return named
    return functions.pop() if len(functions) == 1 else None


def _code_flags(function: object) -> int:
    return function.__code__.co_flags if type(function) is _FunctionType else 0


def _returns_awaitable(function: "Any") -> bool:
    """Whether this plain function wraps an `async def`, or is declared to act as one."""
    if _code_flags(function) & _SUSPENDS:
        return False
    for _ in range(100):  # wrappers can form a ring
        # As inspect.markcoroutinefunction and its forerunner in asyncio leave it.
        declared = any(name.startswith("_is_coroutine") for name in vars(function))
        if declared or _code_flags(function) & _COROUTINE:
            return True
        if type(function := vars(function).get("__wrapped__")) is not _FunctionType:
            break
    return False


def _only_creates(target: "Any") -> bool:
    """Whether a call runs none of the program's code, and returns a generator or a coroutine."""
    partial = getattr(sys.modules.get("functools"), "partial", None)
    while target.__class__ is partial:
        target = target.func
    candidates = (target, getattr(target, "__func__", None), type(target).__call__)
    return any(_code_flags(each) & _SUSPENDS for each in candidates)


def follow(result: "Any", mark: object) -> object:
    """A proxy that times the generator or awaitable which a marked callable has returned."""
    kind = type(result)
    if issubclass(kind, Proxy):  # of a mark below this one
        kind = result.__class__
    if hasattr(kind, "ag_code"):
        return _proxy_class("async generator", kind)(result, mark, _ASYNC_GENERATOR)
    if hasattr(kind, "gi_code") and not result.gi_code.co_flags & _ITERABLE_COROUTINE:
        return _proxy_class("generator", kind)(result, mark, _GENERATOR)
    if hasattr(kind, "gi_code"):
        return _proxy_class("awaitable generator", kind)(result, mark, _COROUTINE)
    if hasattr(kind, "cr_code"):
        return _proxy_class("coroutine", kind)(result, mark, _COROUTINE)
    # A future runs whether or not it is awaited, and its library may check its exact type.
    if type(kind.__await__) is not _FunctionType or hasattr(kind, "add_done_callback"):
        return result
    return _proxy_class("awaitable", kind)(result, mark, _COROUTINE)


def _step(whole: Proxy, steps: object, is_last: bool) -> Proxy:
    """The iterator that an `await` runs."""
    return _proxy_class("step", object)(steps, whole._pyroctx_mark, is_last, whole)


def _step_method(name: str, is_last: bool) -> "Callable[..., Proxy]":
    return lambda self, *given: _step(self, getattr(self._pyroctx_target, name)(*given), is_last)


def _get_attribute(self: Proxy, instance: object, owner: type | None = None) -> object:
    get = self._pyroctx_target.__get__
    found = (get if instance is None else self._pyroctx_mark(get))(instance, owner)
    return self if found is self._pyroctx_target else found


def _reduce(self: "Any", protocol: int) -> object:
    """Pickle by name if another process can import it or the target does so, else by value."""
    target, name = self._pyroctx_target, getattr(self, "__qualname__", None)
    home = getattr(self, "__module__", "")
    found: object = sys.modules.get(home)
    for part in str(name).split("."):
        found = getattr(found, part, None)
    if found is self and (
        home != "__main__"
        or type(target) is _FunctionType
        or isinstance(target.__reduce_ex__(protocol), str)
    ):
        return name
    return self._pyroctx_mark, (target,)


def _signature(self: Proxy) -> object:
    try:  # only `inspect` asks, so it is there
        return sys.modules["inspect"].signature(self._pyroctx_target)
    except (KeyError, TypeError, ValueError):
        raise AttributeError("__signature__") from None


def _members(role: str) -> "dict[str, object]":
    """The methods that a proxy implements itself. All others are forwarded to its target."""
    steps = {"send": Proxy._send, "throw": Proxy._throw, "close": Proxy._close}
    iterator = {**steps, "__next__": Proxy._next, "__iter__": lambda self: self}
    awaitable = {"__await__": _step_method("__await__", True)}
    roles: dict[str, Any] = {
        "callable": {"__call__": Proxy._call},
        "method": {"__get__": Proxy._bind},
        "attribute": {"__get__": _get_attribute},
        "generator": iterator,
        "awaitable generator": {**iterator, "__await__": iterator["__iter__"]},
        "step": {**iterator, "__await__": iterator["__iter__"]},
        "coroutine": steps | awaitable,
        "awaitable": awaitable,
        "async generator": {
            "__aiter__": lambda self: self,
            "aclose": _step_method("aclose", True),
            **{name: _step_method(name, False) for name in ("__anext__", "asend", "athrow")},
        },
    }
    return dict(roles[role])


# Python looks these up on the type, so a proxy's class needs each that its target's has.
_SPECIAL = """get set delete set_name len getitem setitem delitem contains iter next reversed bool
    enter exit aenter aexit await aiter anext str format dir hash eq ne lt le gt ge neg pos invert
    add sub mul matmul truediv floordiv mod pow and or xor lshift rshift radd rsub rmul rmatmul
    rtruediv rfloordiv rmod rpow rand ror rxor rlshift rrshift"""

_special_names: set[str] = set()
_proxy_classes: "dict[object, type[Proxy]]" = {}


def _proxy_class(role: str, kind: type) -> "type[Proxy]":
    if not _special_names:
        _special_names.update([f"__{name}__" for name in _SPECIAL.split()])
    special = frozenset().union(*(vars(base).keys() & _special_names for base in kind.__mro__[:-1]))
    key = role, special, kind.__hash__ is None
    if key not in _proxy_classes:
        members = _members(role)
        if "__get__" in special:
            members.setdefault("__get__", Proxy._bind)
        members |= {"__reduce_ex__": _reduce, "__reduce__": lambda self: _reduce(self, 2)}
        # Without the target's ways to copy itself, a copy goes through _reduce and keeps the mark.
        own = {*members, "_pyroctx_target", "_pyroctx_mark", "__copy__", "__deepcopy__"}
        members = {name: _forwarded(name) for name in special | {"__dir__"}} | members
        defaults = {"__wrapped__": Proxy._pyroctx_target, "__signature__": property(_signature)}
        members |= defaults | ({"__hash__": None} if key[2] else {})
        members |= {
            "__slots__": (),
            "_pyroctx_own": frozenset(own - {"__call__"}),
            "_pyroctx_defaults": frozenset(defaults if role == "callable" else ()),
        }
        _proxy_classes[key] = type(f"marked {role}", (Proxy,), members)
    return _proxy_classes[key]


def _forwarded(name: str) -> "Callable[..., object]":
    return lambda self, *given: getattr(self._pyroctx_target, name)(*given)


_warned = False


def report_failure(error: Exception) -> None:
    """Warn that a marked function cannot be timed. The tools have already made these imports."""
    global _warned
    from pyroctx.hooks.loading import tool
    from pyroctx.support import errors, terminal

    if tool.from_signal_handler(error):
        raise error
    if not _warned:
        _warned = True
        terminal.warn(f"some decorated functions are not timed: {errors.cause_of(error)}")


_bus.set_decorator_helpers(decorate, follow, report_failure)
