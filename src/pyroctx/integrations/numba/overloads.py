"""What Numba compiles in place of each mark. connectors/numba/marks.c describes the functions.

Numba's cache files import this module by its name, so it must not move.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, errors

from pyroctx.hooks import _bus

_INT, _VOID = ir.IntType(32), ir.VoidType()


def _declare(builder: Any, name: str, result: Any, arguments: Sequence[Any]) -> Any:
    signature = ir.FunctionType(result, [each.type for each in arguments])
    return cgutils.get_or_insert_function(builder.module, signature, f"pyroctx_numba_{name}")


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    return builder.call(_declare(builder, name, result, arguments), arguments)


def _text(context: Any, builder: Any, value: Any) -> list[Any]:
    text = cgutils.create_struct_proxy(types.unicode_type)(context, builder, value=value)
    width = builder.select(cgutils.is_true(builder, text.is_ascii), _INT(0), text.kind)
    return [text.data, text.length, width]


def _level(builder: Any, returned: Any) -> Any:
    function = _declare(builder, "level", _INT, [returned])
    # With these, LLVM drops the call where the level is unused. llvmlite's `add` lacks the last.
    set.update(function.attributes, ["readonly", "nounwind", "willreturn"])
    return builder.sext(builder.call(function, [returned]), ir.IntType(64))


def _push(typing: Any, name: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _level(builder, _call(builder, "push", _INT, *_text(context, builder, values[0])))

    return types.int64(types.unicode_type), generate


def _pop(typing: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _level(builder, _call(builder, "pop", _INT))

    return types.int64(), generate


def _mark(typing: Any, name: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _call(builder, "mark", _VOID, *_text(context, builder, values[0]))

    return types.void(types.unicode_type), generate


def _count(typing: Any, name: Any, amount: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _call(builder, "count", _VOID, *_text(context, builder, values[0]), values[1])

    return types.void(types.unicode_type, types.float64), generate


def _check_name(name: Any) -> None:
    """An element of a NumPy array of strings is a str in Python, so it is one here too."""
    if not isinstance(name, (types.UnicodeType, types.StringLiteral, types.UnicodeCharSeq)):
        raise errors.TypingError(f"a pyroctx label must be a str, not {name}")


def register() -> None:
    push, pop, mark, count = map(extending.intrinsic, (_push, _pop, _mark, _count))

    def for_push(name: Any) -> Callable[[Any], Any]:
        _check_name(name)
        return lambda name: push(str(name))

    def for_pop() -> Callable[[], Any]:
        return lambda: pop()

    def for_mark(name: Any) -> Callable[[Any], Any]:
        _check_name(name)
        return lambda name: mark(str(name))

    def for_count(name: Any, amount: Any) -> Callable[[Any, Any], Any]:
        _check_name(name)
        if not isinstance(amount, (types.Integer, types.Float, types.Boolean)):
            raise errors.TypingError(f"a count's amount must be a real number, not {amount}")
        return lambda name, amount: count(str(name), amount)

    # Not strict, or Numba would want our annotations on the lambdas too.
    options = {"target": "cpu", "strict": False}
    extending.overload(_bus.range_push, **options)(for_push)
    extending.overload(_bus.range_pop, **options)(for_pop)
    extending.overload(_bus.mark, **options)(for_mark)
    extending.overload(_bus.count, **options)(for_count)
