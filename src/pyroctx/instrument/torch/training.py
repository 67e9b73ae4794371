"""The program's optimizers, and the models that they train. All threads share this."""

import itertools
import operator
import threading
from collections.abc import Iterator
from typing import Any

from pyroctx.instrument.torch.identities import ById
from pyroctx.integrations import torch_internals

_MOST_ASKED = 4
_learns = operator.attrgetter("requires_grad")


def _parameters(optimizer: Any) -> Iterator[Any]:
    return (each for group in getattr(optimizer, "param_groups", ()) for each in group["params"])


class Training:
    def __init__(self) -> None:
        self.optimizers = ById[int]()  # for each, the thread whose steps may wait for it, or 0
        self.models = ById[None]()
        self.stepped_in_pass = False  # an optimizer has run from a hook of the last backward
        self._optimizers_of = ById[frozenset[int] | None]()
        self._ignores_mode = False

    def add_optimizer(self, optimizer: Any) -> None:
        self.optimizers[optimizer] = threading.get_ident()
        self.models, self._optimizers_of = ById(), ById()

    def optimizers_of(self, module: Any) -> frozenset[int] | None:
        """The ids of those that hold a parameter of the module. None if it has nothing to learn."""
        known = self._optimizers_of
        if module not in known:
            own = set(map(id, filter(_learns, torch_internals.parameters_in(module))))
            holders = (o for o in self.optimizers if not own.isdisjoint(map(id, _parameters(o))))
            known[module] = frozenset(map(id, holders)) if own else None
        return known.get(module)

    def notice(self, module: Any) -> None:
        if self.optimizers.values and self.optimizers_of(module):
            self.models[module] = None

    def in_training_mode(self, module: Any) -> bool:
        return bool(module.training or (self._ignores_mode and module in self.models))

    def is_evaluating(self) -> bool:
        return bool(self.models.values) and not any(map(self.in_training_mode, self.models))

    def optimizer_runs(self) -> None:
        """Some programs train in evaluation mode, which is how Hugging Face loads a model."""
        self._ignores_mode = False
        self._ignores_mode = self.is_evaluating()

    def updates(self) -> list[int]:
        """This changes when one of the thread's optimizers changes its weights."""
        thread, known = threading.get_ident(), self.optimizers
        own = itertools.islice((each for each in known if known.get(each) == thread), _MOST_ASKED)
        firsts = (next(filter(_learns, _parameters(each)), None) for each in own)
        return [torch_internals.version_of(each) for each in firsts if each is not None]

    def others_to_come(self, stepped: set[int], used: set[int]) -> list[Any]:
        """The optimizers that have yet to step, of those whose models were `used` or that have
        gradients. One that shares its parameters with one that has stepped is its wrapper."""
        thread, known = threading.get_ident(), self.optimizers
        waiting = [each for each in known if id(each) not in stepped and known.get(each) == thread]
        if not waiting:
            return []
        done = {id(each) for key in stepped for each in _parameters(self.optimizers.find(key))}
        return [
            optimizer
            for optimizer in waiting
            if (own := list(_parameters(optimizer)))
            and not done.issuperset(map(id, own))
            and (id(optimizer) in used or own[0].grad is not None)
        ]
