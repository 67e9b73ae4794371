"""PyTorch: a kernel for each operator, on the thread that imported it and in backward passes."""

import functools

from pyroctx.instrument import Program
from pyroctx.integrations import torch_internals


def _enter_mode(program: Program) -> None:
    kernel_of = functools.cache(lambda operator: program.region(operator.name(), kernel=True))
    mode = torch_internals.operator_mode(kernel_of)
    mode.__enter__()
    program.at_stop(lambda: mode.__exit__(None, None, None))


def instrument(program: Program) -> None:
    program.when_imported("torch", lambda torch: _enter_mode(program))
