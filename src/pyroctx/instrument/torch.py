"""PyTorch: a range for each step or top-level call, and regions for modules, backward and the
optimizer. No hook is added to the model, so it takes the same fast paths and compiles as before."""

import sys
import threading
import weakref
from typing import Any

import pyroctx
from pyroctx.instrument import Program
from pyroctx.integrations import torch_internals

OPTIMIZER_STEP = "optimizer.step"


class _Calls(threading.local):
    def __init__(self) -> None:
        self.modules: list[Any] = []  # the running ones, outermost first
        self.range = 0  # of the top-level call, if that is in no step


class _Watcher:
    def __init__(self, program: Program, torch: Any) -> None:
        self._program = program
        self._torch = torch
        self._calls = _Calls()
        self._paths: dict[int, str] = {}  # by id, as a module need not be hashable
        self._steps: dict[int, int] = {}  # the open range of each thread
        self._optimizers: set[type] = set()

    def start(self) -> None:
        torch, watch = self._torch, self._program.watch
        self._program.at_stop(self._end_all_steps)
        watch(torch.nn.Module.__call__, before=self._enter_module, after=self._leave_module)
        watch(torch.autograd.backward, "backward")
        watch(torch.autograd.grad, "autograd.grad")
        watch(torch_internals.optimizer_setup(torch), before=self._meet_optimizer)
        kinds = [torch.optim.Optimizer]
        for kind in kinds:
            kinds += kind.__subclasses__()
            if torch_internals.was_set_up(kind):
                self._watch_step(kind)

    def _meet_optimizer(self, optimizer: object) -> None:
        self._watch_step(type(optimizer))

    def _watch_step(self, kind: Any) -> None:
        if kind not in self._optimizers:
            self._optimizers.add(kind)
            self._program.watch(kind.step, OPTIMIZER_STEP, after=self._end_step)

    def _end_step(self) -> None:
        if step := self._steps.pop(threading.get_ident(), 0):
            pyroctx.range_stop(step)

    def _end_all_steps(self) -> None:
        while self._steps:
            pyroctx.range_stop(self._steps.popitem()[1])

    def _enter_module(self, module: Any) -> str:
        running = self._calls.modules
        if id(module) not in self._paths:
            self._name(running[-1] if running else self._owner_of(module), module)
        name = self._paths[id(module)] or type(module).__name__
        if not running and (thread := threading.get_ident()) not in self._steps:
            # Checkpointing runs modules again during backward, perhaps on another thread.
            if torch_internals.in_backward(self._torch):
                pass
            elif self._optimizers and module.training and self._torch.is_grad_enabled():
                self._steps[thread] = pyroctx.range_start("step")
            else:
                self._calls.range = pyroctx.range_start(name)
        running.append(module)
        return name

    def _leave_module(self, module: Any) -> None:
        calls = self._calls
        del calls.modules[-1:]
        if not calls.modules and calls.range:
            pyroctx.range_stop(calls.range)
            calls.range = 0

    def _owner_of(self, module: Any) -> Any:
        """A model is often entered by a method other than __call__, such as `generate`."""
        frame: Any = sys._getframe()
        while frame := frame.f_back:
            caller: Any = Program.first_argument(frame)
            is_module = issubclass(type(caller), self._torch.nn.Module)
            if is_module and torch_internals.is_initialized(caller):
                module = caller if any(each is module for each in caller.modules()) else module
        return module

    def _name(self, parent: Any, module: Any) -> None:
        """Records the path of each module in the parent. A module outside it is a new model."""
        for root in (parent, module):
            if root is parent or id(module) not in self._paths:
                for path, each in root.named_modules(prefix=self._paths.get(id(root), "")):
                    if id(each) not in self._paths:
                        weakref.finalize(each, self._paths.pop, id(each), None).atexit = False
                    self._paths[id(each)] = path


def instrument(program: Program) -> None:
    program.when_imported("torch", lambda torch: _Watcher(program, torch).start())
