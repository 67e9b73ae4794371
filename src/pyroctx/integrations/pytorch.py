"""Keep marks from breaking `torch.compile` and TorchScript, neither of which can look into C.

In compiled code a mark does nothing: a graph has no place for it, and it would time the tracing.
"""

from typing import Any, Optional, Union

from pyroctx.hooks import _bus, build
from pyroctx.integrations import torch_internals


class Unmarked:
    """What a region or a kernel becomes under torch.compile."""

    def __enter__(self) -> None:
        return None

    def __exit__(self, *exception: object) -> None:
        return None

    def __call__(self, function: Any) -> Any:
        return function


class ScriptedMark:
    """The same for TorchScript, which compiles this source and saves it with the model."""

    def __init__(
        self,
        name: str,
        kind: str = "for",
        device: Optional[Union[int, str]] = None,  # noqa: UP007, UP045  it reads no `|`
    ) -> None:
        pass

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        pass


_RESULTS: dict[object, object] = {
    **dict.fromkeys((_bus.region, _bus.kernel, _bus.fence_scope, _bus.implicit_scope), Unmarked),
    **dict.fromkeys((_bus.mark, _bus.count, _bus.range_stop, _bus.declare_metadata), None),
    **dict.fromkeys((_bus.allocate, _bus.deallocate, _bus.implicit_push, _bus.implicit_pop), None),
    **dict.fromkeys((_bus.range_push, _bus.range_pop, _bus.range_start), 0),
    _bus.enabled: False,
}


def adapt_compile() -> None:
    with torch_internals.or_warn("marks may break torch.compile's graphs"):
        torch_internals.teach_dynamo(_RESULTS, (_bus.region, _bus.kernel), Unmarked, _bus.Proxy)
    if build.IS_PURE:
        from pyroctx.hooks.pure import bus

        torch_internals.never_compile(bus.all_functions())


def adapt_script() -> None:
    with torch_internals.or_warn("TorchScript may refuse `with region`"):
        torch_internals.script_as((_bus.region, _bus.kernel), ScriptedMark)
