"""Watching PyTorch's functions: it tells `Steps` of their calls, and opens their regions."""

import functools
import gc
import threading
from collections.abc import Callable
from typing import Any

from pyroctx.connectors.torch.modules import _extension
from pyroctx.instrument import Program
from pyroctx.instrument.torch.closures import Closures
from pyroctx.instrument.torch.identities import ById
from pyroctx.instrument.torch.names import Names
from pyroctx.instrument.torch.steps import Steps
from pyroctx.instrument.torch.training import Training
from pyroctx.integrations import torch_internals

_Callback = Callable[..., Any]


class _Thread:
    """What one thread is in. The numbers count nested calls, of which the outermost is a region."""

    def __init__(self, training: Training) -> None:
        self._id = threading.get_ident()
        self.steps = Steps(training)
        self.data, self.optimizer = Program.phase("data"), Program.phase("optimizer.step")
        self.fetches = self.passes = self.optimizers = self.closures = self.compilations = 0
        self.batches_before = 0
        self.fetch_has_row = self.pass_has_row = False
        self.last_optimizer = 0

    def __del__(self) -> None:
        if self._id == threading.get_ident():  # the thread is ending
            self.steps.finish()


class Watcher:
    def __init__(self, program: Program, torch: Any) -> None:
        self._program = program
        self._torch = torch
        self._names = Names(torch.nn.Module)
        self._training = Training()
        self._closures = Closures(self._watch_closure)
        self._lengths = ById[int]()  # of DataLoaders' iterators
        self._threads = threading.local()
        self._optimizer_classes: set[type] = set()
        self._awaits_model = False

    def start(self) -> None:
        program, torch, watch = self._program, self._torch, self._watch
        program.at_stop(self._stop)
        with torch_internals.or_warn("backward is not split by module"):
            torch_internals.attach_to_engine(torch, _extension.attach)
        ask = torch_internals.outside_compiler(self._ask)
        _extension.follow(self._names.known.values, ask)
        program.watch(torch.nn.Module.__call__, before=_extension.enter, after=_extension.leave)
        watch(torch.autograd.backward, lambda: self._enter_pass("backward"), self._leave_pass)
        watch(torch.autograd.grad, lambda: self._enter_pass("autograd.grad"), self._leave_pass)
        watch(torch.amp.GradScaler.step, self._enter_scaler, self._leave_scaler)
        self._watch_optimizers()
        with torch_internals.or_warn("waiting for a DataLoader has no row"):
            fetch = torch_internals.batch_fetcher(torch)
            watch(fetch, self._enter_fetch, self._leave_fetch)
            watch(torch.utils.data.DataLoader.__iter__, self._enter_loader, self._leave_loader)
        program.when_imported("torch.utils.checkpoint", self._watch_checkpoints)
        for module in torch_internals.COMPILERS:
            program.when_imported(module, self._watch_compiler)
        program.when_imported("torch._dynamo", lambda _: torch_internals.never_compile([ask]))

    def _stop(self) -> None:
        self._own().steps.finish()
        self._threads = threading.local()

    def _watch(self, function: Any, before: _Callback, after: _Callback | None = None) -> None:
        shield = torch_internals.outside_compiler
        self._program.watch(function, before=shield(before), after=after and shield(after))

    def _own(self) -> _Thread:
        try:
            own: _Thread = self._threads.own
        except AttributeError:
            own = self._threads.own = _Thread(self._training)
        return own

    def _is_outermost(self, own: _Thread) -> bool:
        """Whether the training loop itself is calling. Backward may run on another thread."""
        is_inside = own.fetches or own.passes or own.compilations or _extension.is_in_module()
        return not is_inside and not torch_internals.in_backward(self._torch)

    # ---- Modules ----

    def _ask(self, module: Any, caller_id: int) -> str:
        name = self._names.of(module, caller_id)
        if not caller_id and self._is_outermost(own := self._own()):
            own.steps.forward(module, name, self._torch.is_grad_enabled())
        return name

    def _await_model(self) -> None:
        """Validation may come before any training, so we look out for the optimizer's model."""
        if not self._awaits_model:
            self._awaits_model = True
            self._watch(self._torch.nn.Module.train, self._mode_changes)

    def _mode_changes(self, module: Any) -> None:
        self._training.notice(module)
        # Some loops set the mode of each module in each step, which is too often to watch.
        if self._training.models.values:
            self._awaits_model = False
            self._program.watch(self._torch.nn.Module.train)

    # ---- Waiting for data ----

    def _enter_data(self, source: Any, is_last: bool, has_row: bool) -> None:
        own = self._own()
        if not own.fetches:
            own.fetch_has_row = has_row and not is_last
            if has_row and self._is_outermost(own):
                dataset, is_shuffled = torch_internals.data_of(self._torch, source)
                own.steps.fetch(dataset, is_shuffled, self._torch.is_grad_enabled(), is_last)
            if own.fetch_has_row:
                own.data.begin()
        own.fetches += 1

    def _leave_data(self, has_batch: bool) -> None:
        own = self._own()
        own.fetches -= 1
        if own.fetches or not own.fetch_has_row:
            return
        if has_batch:
            own.data.end()
            return
        own.data.pause()
        if self._is_outermost(own):
            own.steps.no_batch()

    def _enter_fetch(self, iterator: Any) -> None:
        batches = torch_internals.batches_of(iterator)
        if not (own := self._own()).fetches:
            own.batches_before = batches
        if batches >= (self._lengths.get(iterator) or 0):  # first, and again at the end
            self._lengths[iterator] = torch_internals.length_of(self._torch, iterator)
        self._enter_data(iterator, batches >= self._lengths.values[id(iterator)], has_row=True)

    def _leave_fetch(self, iterator: Any) -> None:
        self._leave_data(torch_internals.batches_of(iterator) > self._own().batches_before)

    def _enter_loader(self, loader: Any) -> None:
        """Starting the workers is a part of the wait for the first batch."""
        self._enter_data(loader, is_last=False, has_row=loader.num_workers > 0)

    def _leave_loader(self, loader: Any) -> None:
        self._leave_data(has_batch=False)

    # ---- Backward ----

    def _enter_pass(self, name: str) -> None:
        own = self._own()
        if own.compilations:
            return
        if not own.passes:
            # A reentrant checkpoint runs a pass inside another, perhaps on another thread.
            own.pass_has_row = not torch_internals.in_backward(self._torch)
            if self._is_outermost(own):
                own.steps.backward() if name == "backward" else own.steps.gradients()
            if own.pass_has_row:
                self._training.stepped_in_pass = False
                self._program.push(own, name)
        own.passes += 1
        _extension.enter_backward()

    def _leave_pass(self) -> None:
        own = self._own()
        if own.compilations:
            return
        _extension.leave_backward()
        own.passes -= 1
        if own.pass_has_row and not own.passes:
            self._program.pop(own)
            if self._training.stepped_in_pass:
                own.steps.finish()

    def _watch_checkpoints(self, module: Any) -> None:
        places = ById[object]()

        def note_place(checkpoint: object) -> None:
            places[checkpoint] = _extension.place_of_call()

        def recompute(hooks: object, checkpoint: Callable[[], object]) -> None:
            _extension.enter_recompute(places.get(checkpoint()))

        with torch_internals.or_warn("only modules count as recomputed"):
            steps = torch_internals.checkpoint_steps(module)
            self._watch(steps.called, note_place)
            self._watch(steps.recomputes, recompute)
            self._program.watch(steps.has_recomputed, before=_extension.leave_recompute)
            self._watch(steps.reentrant_backward, lambda: _extension.enter_recompute(None))

    # ---- Optimizers ----

    def _watch_optimizers(self) -> None:
        base = self._torch.optim.Optimizer
        self._watch(torch_internals.optimizer_setup(self._torch), self._meet_optimizer)
        kinds = [base]
        for kind in kinds:
            kinds += kind.__subclasses__()
        if made := set(filter(torch_internals.was_set_up, kinds)):  # before we started
            for each in gc.get_objects():
                if issubclass(type(each), base) and type(each) in made:
                    self._meet_optimizer(each)
            for kind in made:
                self._watch_step(kind)

    def _meet_optimizer(self, optimizer: Any) -> None:
        self._watch_step(type(optimizer))
        self._training.add_optimizer(optimizer)
        self._own().steps.optimizer_made()
        self._await_model()

    def _watch_step(self, kind: Any) -> None:
        if kind not in self._optimizer_classes:
            self._optimizer_classes.add(kind)
            self._watch(kind.step, self._enter_optimizer, self._leave_optimizer)

    def _enter_optimizer(self, optimizer: Any, closure: object) -> None:
        own = self._own()
        own.optimizers += 1
        if callable(closure) and not isinstance(closure, self._torch.nn.Module):
            self._closures.watch(closure)
        if own.optimizers > 1 or own.compilations:
            return
        own.last_optimizer = id(optimizer)
        if self._is_outermost(own):
            if optimizer is not None and optimizer not in self._training.optimizers:
                self._meet_optimizer(optimizer)
            own.steps.optimizer_begins(optimizer, callable(closure))
        elif torch_internals.in_backward(self._torch):
            self._training.stepped_in_pass = True
        own.optimizer.begin()

    def _leave_optimizer(self, optimizer: Any, closure: object) -> None:
        own = self._own()
        own.optimizers -= 1
        if not own.optimizers and not own.compilations:
            own.optimizer.end()
            if self._is_outermost(own):
                own.steps.optimizer_ends(optimizer)

    def _watch_closure(self, function: Any) -> None:
        self._watch(function, self._enter_closure, self._leave_closure)

    def _enter_closure(self) -> None:
        if (own := self._own()).optimizers:
            own.closures += 1
            own.optimizer.pause()

    def _leave_closure(self) -> None:
        if (own := self._own()).closures:
            own.closures -= 1
            if not own.closures:
                own.optimizer.begin()

    def _enter_scaler(self, scaler: object, optimizer: Any) -> None:
        self._own().last_optimizer = 0

    def _leave_scaler(self, scaler: object, optimizer: Any) -> None:
        """It leaves the optimizer out when a gradient has overflowed, and the step still ends."""
        own = self._own()
        if not own.last_optimizer and not own.optimizers and self._is_outermost(own):
            own.steps.optimizer_ends(optimizer)

    # ---- Compiling ----

    def _watch_compiler(self, module: Any) -> None:
        with torch_internals.or_warn("compiling has no row"):
            function = functools.reduce(getattr, torch_internals.COMPILERS[module.__name__], module)
            self._watch(function, self._enter_compiler, self._leave_compiler)

    def _enter_compiler(self) -> str | None:
        """The compiler calls modules and autograd to trace them, which is not the model's time."""
        own = self._own()
        own.compilations += 1
        _extension.set_compiling(True)
        return "compile" if own.compilations == 1 else None

    def _leave_compiler(self) -> None:
        own = self._own()
        own.compilations -= 1
        _extension.set_compiling(own.compilations > 0)
