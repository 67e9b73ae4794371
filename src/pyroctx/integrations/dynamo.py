"""Keep marks from breaking `torch.compile`, which cannot look into C.

In compiled code a mark does nothing: a graph has no place for it, and it would time the tracing.
"""

from typing import Any

import torch
from torch._dynamo.guards import GuardBuilder
from torch._dynamo.variables.builder import VariableBuilder
from torch._dynamo.variables.ctx_manager import NullContextVariable

from pyroctx.hooks import _bus


class Unmarked:
    """What a scope becomes in compiled code."""

    def __enter__(self) -> None:
        return None

    def __exit__(self, *exception: object) -> None:
        return None

    def __call__(self, function: Any) -> Any:
        return function


class _ScopeVariable(NullContextVariable):  # type: ignore[misc]
    """A graph can be broken inside it. In any context manager that dynamo traces, it cannot."""

    def module_name(self) -> str:
        return __name__

    def fn_name(self) -> str:
        return Unmarked.__name__

    def call_function(self, translator: object, args: list[Any], kwargs: object) -> Any:
        return args[0]


def _wrap_scope(builder: Any, value: object) -> _ScopeVariable:
    builder.install_guards(GuardBuilder.TYPE_MATCH)
    return _ScopeVariable(source=builder.source)


class _Run:
    __enter__, __exit__, close = Unmarked.__enter__, Unmarked.__exit__, Unmarked.__exit__


_UNMARKED = Unmarked()


def _scope(*args: Any, **kwargs: Any) -> Any:
    return args[0] if args and callable(args[0]) else _UNMARKED


def _run(*args: Any) -> _Run:
    return _Run()


def _nothing(*args: Any, **kwargs: Any) -> None:
    return None


def _zero(*args: Any, **kwargs: Any) -> int:
    return 0


_STAND_INS: dict[Any, tuple[Any, ...]] = {
    _scope: (_bus.region, _bus.kernel, _bus.fence_scope),
    _run: (_bus.GeneratorRun,),
    _nothing: (_bus.mark, _bus.range_stop, _bus.allocate, _bus.deallocate, _bus.declare_metadata),
    _zero: (_bus.range_push, _bus.range_pop, _bus.range_start, _bus.enabled),
}


def teach() -> None:
    # PyTorch has no public way to say what an object stands for.
    scopes = dict.fromkeys((_bus.region, _bus.kernel, Unmarked), _wrap_scope)
    for trace_numpy in (True, False):
        VariableBuilder._type_dispatch_impl(trace_numpy).update(scopes)
    for stand_in, originals in _STAND_INS.items():
        for original in originals:
            torch._dynamo.substitute_in_graph(
                original, skip_signature_check=True, is_embedded_type=isinstance(original, type)
            )(stand_in)
