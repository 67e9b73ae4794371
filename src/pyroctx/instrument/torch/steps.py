"""Where one thread's steps of training begin and end.

A region cannot be renamed once it has begun. So when a batch is fetched, or a frozen model runs,
we must tell at once whether training follows. That is judged by the modes of the model and of
autograd, and by what followed the last time.
"""

import threading
from typing import Any, NamedTuple

from pyroctx.instrument import Program
from pyroctx.instrument.torch.training import Training

_MOST_LEADS = 1000


class _Data(NamedTuple):
    dataset_id: int
    is_shuffled: bool
    in_evaluation_mode: bool


class Steps:
    def __init__(self, training: Training) -> None:
        self._training = training
        self._phase = Program.phase("step")
        self._may_train = False  # on this thread: one that only fetches ahead has no steps
        self._has_trained = False
        # For data, and for the name of a model that is not trained: whether a step starts with it.
        self._leads: dict[_Data | str, bool] = {}
        self._fetched: set[_Data] = set()  # since the last training
        self._frozen_calls: set[str] = set()
        self._only_looked = False  # a model has run on the last batch, and learnt nothing
        self._in_batch = False  # from a step's fetch or forward to its backward
        self._aside = False  # in validation or the like
        self._has_gradients = False
        self._has_work = self._in_optimizer = False
        self._used: set[int] = set()  # the ids of the optimizers of the models in this step
        self._stepped: set[int] = set()
        self._updates: list[int] | None = None  # as of a backward that no optimizer has followed

    def optimizer_made(self) -> None:
        """Another experiment may begin, whose data may have the ids of data that is gone."""
        self._may_train, self._has_trained = True, False
        self._leads.clear()

    def fetch(self, dataset: object, is_shuffled: bool, with_grad: bool, is_last: bool) -> None:
        """A batch is asked for. With `is_last` we know that none will come."""
        self._end_if_updated()
        if self._stepped:
            self._end()
        data = _Data(id(dataset), is_shuffled, self._training.is_evaluating())
        if self._only_looked:
            if data in self._fetched:
                self._learn(data, False)
            self._fetched.clear()
            self._only_looked = False
        if is_last:
            self._fetched.discard(data)
            return
        if with_grad and self._can_begin():
            self._fetched.add(data)
            if self._is_for_training(data):
                self._begin()
                self._in_batch = True
                return
        self._stand_aside()

    def _is_for_training(self, data: _Data) -> bool:
        guess = not self._has_trained
        if data.in_evaluation_mode:  # Hugging Face's Trainer leaves that mode only after the fetch
            usual = data._replace(in_evaluation_mode=False)
            guess = self._leads.get(usual, guess and data.is_shuffled)
        return self._leads.get(data, guess)

    def no_batch(self) -> None:
        """The fetch has only started the workers, or found the end."""
        if not self._has_work:
            self._phase.pause()
            self._in_batch = False

    def forward(self, module: Any, name: str, with_grad: bool) -> None:
        """The program calls a module, outside all others."""
        training = self._training
        if not training.optimizers.values:
            return
        self._end_if_updated()
        optimizers = training.optimizers_of(module)
        if optimizers is not None and with_grad and training.in_training_mode(module):
            training.models[module] = None
            self._train()
            self._used |= optimizers
            self._in_batch = True
            return
        self._only_looked = True
        training.notice(module)
        if training.is_evaluating():
            for data in self._fetched:
                self._learn(data._replace(in_evaluation_mode=True), False)
            self._fetched.clear()
            self._stand_aside()
        elif module not in training.models:
            self._frozen_forward(name)
        elif self._in_batch:
            self._used |= optimizers or set()
        else:
            self._stand_aside()

    def _frozen_forward(self, name: str) -> None:
        """A teacher runs once before the student. What runs again and again is evaluation."""
        if self._has_work or self._in_batch or self._aside or not self._can_begin():
            return
        if name in self._frozen_calls:
            self._learn(name, False)
            self._stand_aside()
        elif self._leads.get(name, not self._has_trained):
            self._frozen_calls.add(name)
            self._begin()

    def backward(self) -> None:
        self._end_if_updated()
        if self._training.optimizers.values and not self._training.is_evaluating():
            self._train()
            self._updates = None if self._in_optimizer else self._training.updates()
        self._has_gradients, self._in_batch = True, False

    def gradients(self) -> None:
        """`autograd.grad` is as likely to be a part of forward, or of validation."""
        self._has_gradients = True

    def optimizer_begins(self, optimizer: Any, has_closure: bool) -> None:
        training = self._training
        training.optimizer_runs()
        self._updates, self._in_optimizer = None, True
        if id(optimizer) in self._stepped:  # the others that we waited for have not come
            for other in training.others_to_come(self._stepped, self._used):
                training.optimizers[other] = 0
            self._end()
            self._has_gradients = True
        if has_closure or self._has_gradients or self._has_work or self._in_batch:
            self._train()

    def optimizer_ends(self, optimizer: Any) -> None:
        self._updates, self._in_optimizer = None, False
        if not self._has_work:
            return
        if optimizer in self._training.optimizers:
            self._training.optimizers[optimizer] = threading.get_ident()
            self._stepped.add(id(optimizer))
        if not self._training.others_to_come(self._stepped, self._used):
            self._end()

    def finish(self) -> None:
        if self._has_work:
            self._end()
        self._phase.pause()

    def _end_if_updated(self) -> None:
        """An optimizer that is compiled runs unseen, and only the weights tell of it."""
        updates, self._updates = self._updates, None
        if updates is not None and updates != self._training.updates():
            self._end()

    def _can_begin(self) -> bool:
        return self._may_train and bool(self._training.optimizers.values)

    def _learn(self, key: _Data | str, leads: bool) -> None:
        if len(self._leads) >= _MOST_LEADS:
            self._leads.clear()
        self._leads[key] = leads

    def _begin(self) -> None:
        self._phase.begin()
        self._aside = False

    def _train(self) -> None:
        self._begin()
        for name in self._frozen_calls:
            self._learn(name, True)
        for data in self._fetched:
            self._learn(data, True)
            self._learn(data._replace(in_evaluation_mode=False), True)
        self._fetched.clear()
        self._frozen_calls.clear()
        self._may_train = self._has_trained = self._has_work = True
        self._only_looked = False

    def _stand_aside(self) -> None:
        """A step that is accumulating gradients goes on afterwards."""
        if self._stepped:
            self._end()
        self._phase.pause()
        self._frozen_calls.clear()
        self._aside, self._in_batch = True, False

    def _end(self) -> None:
        self._phase.end()
        self._used.clear()
        self._stepped.clear()
        self._updates = None
        self._has_work = self._has_gradients = self._in_batch = False
