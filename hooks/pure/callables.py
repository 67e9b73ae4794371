"""What pyroctx.decorators makes of a callable. The models are python/marks.c and proxies.c."""

import _weakref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FunctionType: "Any" = type(lambda: None)
_MethodType: "Any" = type(_FunctionType.__get__(lambda: None, 0))


class _Reminder:
    """In a marked function's __dict__. cloudpickle takes it along to a build with tools, as from a
    laptop to a cluster, where unpickling it marks the function again."""

    def __init__(self, function: object, marks: tuple[object, ...]) -> None:
        self.function, self.marks = _weakref.ref(function), marks

    def __reduce__(self) -> tuple[object, ...]:
        return mark_again, (self.function(), self.marks)


def mark_again(function: object, marks: tuple[object, ...], /) -> _Reminder | None:
    return _Reminder(function, marks) if type(function) is _FunctionType else None


mark_again.__module__ = "pyroctx.hooks._bus"  # where every build has it


def mark_function(function: "Any", mark: object, /) -> "Any":
    """A copy, so that the function which was passed in stays as it was."""
    code = function.__code__
    made: Any = _FunctionType(
        code, function.__globals__, function.__name__, function.__defaults__, function.__closure__
    )
    # From Python 3.14, reading the annotations would evaluate names that may not exist yet.
    annotations = "__annotate__" if getattr(function, "__annotate__", None) else "__annotations__"
    for name in ("__qualname__", "__module__", "__doc__", "__type_params__", annotations):
        if hasattr(function, name):
            setattr(made, name, getattr(function, name))
    made.__kwdefaults__ = function.__kwdefaults__ and dict(function.__kwdefaults__)
    vars(made).update(vars(function))

    key = f"__pyroctx_{code.co_firstlineno}__"
    earlier = vars(function).get(key)  # functools.wraps may have copied it from another function
    is_marked = isinstance(earlier, _Reminder) and earlier.function() is function
    vars(made)[key] = _Reminder(made, (mark, *(earlier.marks if is_marked else ())))
    return made


def _forward(name: str) -> property:
    return property(lambda self: getattr(self._pyroctx_target, name))


class Proxy:
    """Stands for a marked object that is no function. pyroctx.decorators makes its subclasses."""

    __slots__ = ("__weakref__", "_pyroctx_mark", "_pyroctx_target")
    _pyroctx_mark: "Any"
    _pyroctx_target: "Any"

    # Python gets `__call__` first and then calls it, so a property leaves no frame in the call.
    _call = property(lambda self: self._pyroctx_target)
    _next, _send, _throw, _close = map(_forward, ("__next__", "send", "throw", "close"))

    def __new__(cls, target: object, mark: object, /, *for_tools: object) -> "Proxy":
        self = object.__new__(cls)
        object.__setattr__(self, "_pyroctx_target", target)
        object.__setattr__(self, "_pyroctx_mark", mark)
        return self

    def _bind(self, instance: object, owner: type | None = None, /) -> object:
        target = self._pyroctx_target
        bound = target.__get__(instance, owner)
        if bound is target:
            return self
        if type(bound) is _MethodType and bound.__func__ is target:
            return _MethodType(self, bound.__self__)
        is_markable = callable(bound) and not issubclass(type(bound), type)
        return self._pyroctx_mark(bound) if is_markable else bound

    def __getattribute__(self, name: str) -> object:
        listed = vars(type(self))
        if name in listed["_pyroctx_own"]:
            return object.__getattribute__(self, name)
        try:
            found = getattr(self._pyroctx_target, name)
        except AttributeError:
            if name not in listed["_pyroctx_defaults"]:
                raise
            return object.__getattribute__(self, name)
        return self._pyroctx_mark(found) if name == "__call__" else found

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._pyroctx_target, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._pyroctx_target, name)

    def __repr__(self) -> str:
        return repr(self._pyroctx_target)
