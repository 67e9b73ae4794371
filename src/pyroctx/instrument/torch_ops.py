"""PyTorch: a kernel for each operator, on the thread that imported it and in backward passes."""

from typing import Any

from pyroctx.hooks import _bus
from pyroctx.instrument import Program


def _enter_mode(program: Program) -> None:
    from torch.utils._python_dispatch import TorchDispatchMode

    kernels: dict[object, Any] = {}

    class Kernels(TorchDispatchMode):  # type: ignore[misc]
        supports_higher_order_operators = True

        @classmethod
        def ignore_compile_internals(cls) -> bool:
            return True  # or torch.compile would compile nothing under this mode

        def __torch_dispatch__(
            self, operator: Any, types: object, args: Any = (), kwargs: Any = None
        ) -> Any:
            if operator not in kernels:
                kernels[operator] = _bus.implicit_scope(operator.name(), True)
            with kernels[operator]:
                return operator(*args, **(kwargs or {}))

    mode = Kernels()
    mode.__enter__()
    program.at_stop(lambda: mode.__exit__(None, None, None))


def instrument(program: Program) -> None:
    program.when_imported("torch", lambda torch: _enter_mode(program))
