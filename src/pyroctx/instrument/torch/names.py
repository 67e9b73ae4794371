"""The names of modules: a model's class, and for a module inside it the path of attributes."""

import sys
from typing import Any

from pyroctx.connectors.torch.modules import _extension
from pyroctx.instrument import Program
from pyroctx.instrument.torch.identities import ById
from pyroctx.integrations import torch_internals

_MOST_OF_A_CLASS = 32


def _kept(name: str) -> str:
    return _extension.keep(name.encode(errors="backslashreplace").decode())


class Names:
    def __init__(self, module_class: type) -> None:
        self._module_class = module_class
        self.known = ById[str]()  # as the extension looks them up
        self._outermost = ById[str]()  # where that differs: as in a second model of a class
        self._paths = ById[str]()  # empty for a model
        self._models = ById[str]()
        self._numbered = ById[str]()  # the models that hold a name against others
        # Callers and classes such as a loss that is made for each call. To search the model for
        # each of those would cost a large one a millisecond.
        self._temporary: set[tuple[str | None, str]] = set()

    def of(self, module: Any, caller_id: int) -> str:
        """`caller_id` is that of the module that calls it, or 0."""
        if module not in self.known:
            self._meet(module, caller_id)
        return (not caller_id and self._outermost.get(module)) or self.known.values[id(module)]

    def _meet(self, module: Any, caller_id: int) -> None:
        use = (self.known.values.get(caller_id), torch_internals.class_name(module))
        if use not in self._temporary:
            caller = self.known.find(caller_id) if caller_id else self._owner_of(module)
            if caller is not None and caller is not module:
                self._name_all(caller)
        if module in self.known:
            return
        self._name_all(module)
        if not torch_internals.has_weights(module):
            self._temporary.add(use)
        if torch_internals.is_compiled_graph(module):  # a compiled module's code is a part of it
            self._outermost[module] = self.known.values[id(module)]
            self.known[module] = _kept("")

    def _owner_of(self, module: Any) -> Any:
        """A model is often entered by a method other than __call__, such as `generate`."""
        frame: Any = sys._getframe()
        while frame := frame.f_back:
            caller: Any = Program.first_argument(frame)
            is_module = issubclass(type(caller), self._module_class)
            if is_module and any(each is module for _, each in torch_internals.modules_in(caller)):
                module = caller
        return module

    def _name_all(self, root: Any) -> None:
        """Names it and the modules in it. One that is in no known model is a model."""
        start = self._paths.get(root) or ""
        model = self._models.get(root) or self._name_model(torch_internals.unwrapped(root))
        for path, each in torch_internals.modules_in(root, start):
            self._paths[each], self._models[each] = path, model
            self.known[each] = _kept(path or model)
            if path:
                self._numbered.forget(id(each))
            if path and "#" in model:
                self._outermost[each] = _kept(f"{model}.{path}")
            else:
                self._outermost.forget(id(each))

    def _name_model(self, model: Any) -> str:
        if self._paths.get(model) == "":  # it has been wrapped since
            return self._models.values[id(model)]
        name = torch_internals.class_name(model)
        if torch_internals.is_interchangeable(model):
            return name
        taken = set(self._numbered.values.copy().values())
        choices = [name, *(f"{name}#{number}" for number in range(2, _MOST_OF_A_CLASS + 1))]
        name = next((each for each in choices if each not in taken), f"{name}#more")
        self._numbered[model] = name
        return name
