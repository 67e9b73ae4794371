"""Refusing the arguments that the extension refuses, in the same words."""

from _operator import index

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_IMMUTABLE = 1 << 8  # a flag of the types that are written in C
_NUMPY_REALS = ("numpy.integer", "numpy.floating", "numpy.bool", "numpy.bool_")


def type_name(kind: type) -> str:
    """As Python's own errors give it: a type that is written in C has its module in front."""
    has_module = kind.__flags__ & _IMMUTABLE and kind.__module__ != "builtins"
    return f"{kind.__module__}.{kind.__name__}" if has_module else kind.__name__


def _defines(kind: type, method: str) -> bool:
    """Unlike `hasattr`, it does not find the methods of a metaclass."""
    return any(method in vars(base) for base in kind.__mro__)


def label(text: "Any") -> str:
    """The text as a plain str."""
    if type(text) is str:
        return text
    if not issubclass(type(text), str):
        raise TypeError(f"a pyroctx label must be a str, not {type_name(type(text))}")
    return str.__str__(text)


def whole(number: "Any", what: str) -> int:
    if type(number) is not int and not _defines(type(number), "__index__"):
        raise TypeError(f"{what} must be an int, not {type_name(type(number))}")
    if not 0 <= (value := index(number)) < 2**64:
        raise ValueError(f"{what} must be from 0 to 2**64 - 1, not {number!r}")
    return value


def device(given: object) -> int | str | None:
    if given is None:
        return None
    if issubclass(type(given), str):
        return label(given)
    if (number := whole(given, "device")) >= 2**32 - 1:
        raise ValueError(f"device {given!r} is too large")
    return number


def amount(given: object) -> None:
    """It is judged by its type alone: asking a tensor for its value would wait for the device."""
    kind = type(given)
    if issubclass(kind, (int, float)):
        return
    names = [type_name(base) for base in kind.__mro__]
    if "numpy.timedelta64" not in names and any(name in names for name in _NUMPY_REALS):
        return
    converts = _defines(kind, "__float__") or _defines(kind, "__index__")
    if converts and not hasattr(kind, "shape") and not hasattr(kind, "__len__"):
        return
    is_array = converts and not issubclass(kind, complex) and not names[0].startswith("numpy.")
    advice = (
        ", whose value may be on a device. Pass a size such as x.shape[0],"
        " or x.item() if you want to wait for it"
    )
    raise TypeError(f"a count's amount must be a real number, not {names[0]}{advice * is_array}")
