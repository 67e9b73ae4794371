"""PyTorch: each step of training as one tree of regions.

No hook is added to a model, a tensor or a graph, so the program takes the same fused paths and
compiles as before.
"""

from pyroctx.instrument import Program
from pyroctx.instrument.torch.watcher import Watcher


def instrument(program: Program) -> None:
    program.when_imported("torch", lambda torch: Watcher(program, torch).start())
