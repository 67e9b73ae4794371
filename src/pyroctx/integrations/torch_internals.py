"""All that we use of PyTorch's private names, for marks and for the instrumenters.

It is written for PyTorch 2.4 to 2.13, and asks for a feature where it can, not for a version. What
fails costs one warning. This module imports no part of PyTorch before the program has.
"""

import contextlib
import ctypes
import functools
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from pyroctx.hooks import echo

OLDEST = (2, 4)
# By module, the function in which torch.compile works: on a frame, on a backward graph at its first
# use, and on a GPU kernel's variants at its first launch.
COMPILERS = {
    "torch._dynamo.convert_frame": ["_compile"],
    "torch._inductor.compile_fx": ["compile_fx_inner"],
    "torch._inductor.runtime.triton_heuristics": ["CachingAutotuner", "autotune_to_one_config"],
}
# The classes that only wrap a module, and the attribute that holds it.
_WRAPPERS = {
    "OptimizedModule": "_orig_mod",
    "DistributedDataParallel": "module",
    "DataParallel": "module",
    "FullyShardedDataParallel": "_fsdp_wrapped_module",
    "ActivationWrapper": "_checkpoint_wrapped_module",
}


def _version() -> str:
    return str(getattr(sys.modules.get("torch.version"), "__version__", "of this version"))


@contextlib.contextmanager
def or_warn(consequence: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        numbers = tuple(int(part) for part in _version().split(".")[:2] if part.isdigit())
        too_old = numbers and numbers < OLDEST
        cause = "it is older than {}.{}".format(*OLDEST) if too_old else repr(error)
        echo(f"pyroctx: {consequence} in PyTorch {_version()}: {cause}")


def teach_dynamo(
    results: Mapping[object, object], scopes: tuple[type, ...], stand_in: type, proxy: type
) -> None:
    """Makes torch.compile pass over marks. PyTorch has no public way that works for all of them.

    A call of a key of `results` gives its value. If that is `stand_in`, the result is a context
    manager and a decorator that does nothing, as is an instance of `scopes`. A `proxy` is its
    target.
    """
    from torch._dynamo.guards import GuardBuilder
    from torch._dynamo.source import AttrSource
    from torch._dynamo.variables import ConstantVariable, VariableTracker
    from torch._dynamo.variables.builder import VariableBuilder
    from torch._dynamo.variables.ctx_manager import NullContextVariable

    class Scope(NullContextVariable):  # type: ignore[misc]
        """A graph can be broken inside it. In a context manager that dynamo traces, it cannot."""

        def module_name(self) -> str:
            return stand_in.__module__

        def fn_name(self) -> str:
            return stand_in.__name__

        def call_function(self, translator: object, args: list[Any], kwargs: object) -> Any:
            return args[0]

    class Function(VariableTracker):  # type: ignore[misc]
        def __init__(self, value: object, **keywords: object) -> None:
            super().__init__(**keywords)
            self.value = value

        def python_type(self) -> type:
            return type(self.value)

        def as_python_constant(self) -> object:
            return self.value

        def call_function(self, translator: object, args: list[Any], kwargs: object) -> Any:
            if results[self.value] is not stand_in:
                return ConstantVariable.create(results[self.value])
            try:
                is_label = not args or issubclass(args[0].python_type(), str)
            except NotImplementedError:
                is_label = False
            return Scope() if is_label else args[0]

    functions, wrap = {id(each) for each in results}, VariableBuilder._wrap
    type_match, id_match = GuardBuilder.TYPE_MATCH, GuardBuilder.ID_MATCH

    def wrap_marks(builder: Any, value: Any) -> Any:
        if id(value) in functions:
            builder.install_guards(id_match)
            return Function(value, source=builder.source)
        if type(value) in (*scopes, stand_in):
            builder.install_guards(type_match)
            return Scope(source=builder.source)
        if issubclass(type(value), proxy):
            source = AttrSource(builder.source, "_pyroctx_target")
            return VariableBuilder(builder.tx, source)(value._pyroctx_target)
        return wrap(builder, value)

    VariableBuilder._wrap = wrap_marks


def never_compile(functions: Iterable[object]) -> None:
    """Where torch.compile leaves a frame to Python, it still compiles what that frame calls."""
    with or_warn("torch.compile may compile an instrumenter's callbacks"):
        for function in functions:
            if code := getattr(function, "__code__", None):
                sys.modules["torch._dynamo"].eval_frame.skip_code(code)


def outside_compiler(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, with all that it calls hidden from torch.compile. Give it to never_compile."""
    set_callback = sys.modules["torch"]._C._dynamo.eval_frame.set_eval_frame

    @functools.wraps(function)
    def hidden(*arguments: object) -> Any:
        callback = set_callback(None)
        try:
            return function(*arguments)
        finally:
            set_callback(callback)

    return hidden


def script_as(classes: tuple[type, ...], stand_in: type) -> None:
    """TorchScript finds a class by its name, so these get the name of the compiled stand-in."""
    names = sys.modules["torch._jit_internal"]
    name_of, can_compile = names._qualified_name, names.can_compile_class

    @functools.cache
    def compile_once() -> None:
        with or_warn("TorchScript cannot take `with region`"):
            resolver = names.createResolutionCallbackForClassMethods(stand_in)
            script = sys.modules["torch.jit._script"]
            script._compile_and_register_class(stand_in, resolver, name_of(stand_in))

    @functools.wraps(name_of)
    def name_or_stand_in(obj: object, *args: object, **kwargs: object) -> Any:
        if any(obj is each for each in classes):
            compile_once()
            obj = stand_in
        return name_of(obj, *args, **kwargs)

    @functools.wraps(can_compile)
    def unless_ours(cls: type) -> Any:
        """In the pure build they are written in Python, and TorchScript would try their source."""
        return not any(cls is each for each in classes) and can_compile(cls)

    vars(names).update(_qualified_name=name_or_stand_in, can_compile_class=unless_ours)


def operator_mode(around: Callable[[Any], contextlib.AbstractContextManager[None]]) -> Any:
    """A context manager, in which each operator runs inside `around(operator)`."""
    from torch.utils._python_dispatch import TorchDispatchMode

    class Mode(TorchDispatchMode):  # type: ignore[misc]
        supports_higher_order_operators = True

        # torch.compile compiles nothing under a mode, unless that says one of these.
        @classmethod
        def ignore_compile_internals(cls) -> bool:
            return True

        @classmethod
        def is_infra_mode(cls) -> bool:
            return not hasattr(TorchDispatchMode, "ignore_compile_internals")

        def __torch_dispatch__(
            self, operator: Any, types: object, args: Any = (), kwargs: Any = None
        ) -> Any:
            with around(operator):
                return operator(*args, **(kwargs or {}))

    return Mode()


def optimizer_setup(torch: Any) -> Any:
    """The method that every optimizer calls when it is made or unpickled."""
    return torch.optim.Optimizer._patch_step_function


def was_set_up(optimizer_class: Any) -> bool:
    return getattr(optimizer_class.step, "hooked", False)


def is_optimizer_step(record: Any) -> bool:
    """Whether this is the record_function that PyTorch puts around each step."""
    return str(record.name).startswith("Optimizer.step#")


def handle_of(record: Any) -> object:
    """A record_function gets a new handle each time that it starts, and keeps it afterwards."""
    return getattr(record, "record", object())


def in_backward(torch: Any) -> bool:
    return bool(torch._C._current_graph_task_id() != -1)


def attach_to_engine(torch: Any, attach: Callable[[int, int], str | None]) -> None:
    """Shows the extension a node with a known sequence number, from which it learns their layout.
    No tensor is made, and the engine is not started."""
    node, number = torch._C._functions.UndefinedGrad(), 0x7079726F637478
    node._set_sequence_nr(number)
    address = ctypes.c_void_p.from_address(id(node) + object.__basicsize__).value
    if problem := attach(address or 0, number):
        raise RuntimeError(problem)


class CheckpointSteps(NamedTuple):
    called: Any  # in forward, with an object that stands for the call
    recomputes: Any  # its second argument is a weak reference to that object
    has_recomputed: Any
    reentrant_backward: Any  # the other kind: it recomputes, and then runs a pass of its own


def checkpoint_steps(checkpoint: Any) -> CheckpointSteps:
    frame = checkpoint._CheckpointFrame
    return CheckpointSteps(
        frame.__init__,
        checkpoint._recomputation_hook.__init__,
        frame.check_recomputed_tensors_match,
        checkpoint.CheckpointFunction.backward,
    )


def _wrapped_name(module: object) -> str | None:
    own_classes = (kind for kind in type(module).__mro__ if kind.__module__.startswith("torch."))
    return next((_WRAPPERS[k.__name__] for k in own_classes if k.__name__ in _WRAPPERS), None)


def _children(module: object) -> list[tuple[str, Any]]:
    """Unlike PyTorch's own methods, this hashes no module, and works during a constructor."""
    children = vars(module).get("_modules")
    return [pair for pair in children.items() if pair[1] is not None] if children else []


def unwrapped(module: Any) -> Any:
    """The model inside the wrappers of torch.compile, DDP and the like."""
    inner = dict(_children(module)).get(_wrapped_name(module) or "")
    return module if inner is None else unwrapped(inner)


def modules_in(root: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """As `named_modules`, but a wrapper has the same path as the module in it."""
    seen, waiting = set(), [(path, root)]
    while waiting:
        path, module = waiting.pop()
        if id(module) not in seen:
            seen.add(id(module))
            yield path, module
            children = _children(module)
            wrapped = _wrapped_name(module) if children else None
            for name, child in reversed(children):
                inner = path if name == wrapped else f"{path}.{name}" if path else name
                waiting.append((inner, child))


def parameters_in(root: Any) -> Iterator[Any]:
    for _, module in modules_in(root):
        yield from (each for _, each in module._parameters.items() if each is not None)


def has_weights(module: Any) -> bool:
    return next(parameters_in(module), None) is not None


def class_name(model: Any) -> str:
    """As the program wrote it, before TorchScript or FSDP gave the model another class."""
    kind = type(model)
    if isinstance(model, sys.modules["torch.jit"].ScriptModule):
        return str(model.original_name)
    return str(
        kind.__bases__[-1].__name__ if kind.__bases__[0].__name__ == "FSDPModule" else kind.__name__
    )


def is_interchangeable(module: Any) -> bool:
    """Whether it is a copy that DataParallel made, or as a loss has no weights of its own."""
    is_pytorchs = type(module).__module__.startswith("torch.")
    return vars(module).get("_is_replica", False) or (is_pytorchs and not has_weights(module))


def is_compiled_graph(module: Any) -> bool:
    """Whether it is a graph as torch.compile makes them, which is given its weights."""
    return isinstance(module, sys.modules["torch.fx"].GraphModule) and is_interchangeable(module)


def batch_fetcher(torch: Any) -> Any:
    """The method that gives a DataLoader's next batch, with workers or without."""
    return torch.utils.data.dataloader._BaseDataLoaderIter.__next__


def batches_of(iterator: Any) -> int:
    return int(iterator._num_yielded)


def _sampler_in(sampler: Any) -> Any:
    """The one that orders the items, inside those that make batches or share them out."""
    known = getattr(sampler, "__dict__", {})
    inner = known.get("batch_sampler", known.get("sampler"))
    return sampler if inner is None else _sampler_in(inner)


def data_of(torch: Any, source: Any) -> tuple[object, bool]:
    """The data set of a DataLoader or of its iterator, and whether we know that it is shuffled."""
    data, sampler = torch.utils.data, _sampler_in(source._index_sampler)
    shuffles = isinstance(sampler, data.RandomSampler) or (
        isinstance(sampler, data.DistributedSampler) and vars(sampler).get("shuffle", False)
    )
    return source.dataset if isinstance(source, data.DataLoader) else source._dataset, shuffles


def length_of(torch: Any, iterator: Any) -> int:
    """Its number of batches, or sys.maxsize. A sampler of the program's own is not asked, since it
    may be slow to answer, or draw random numbers."""
    data, batcher = torch.utils.data, iterator._index_sampler
    sampler = batcher.sampler if type(batcher) is data.BatchSampler else batcher
    plain = (data.SequentialSampler, data.RandomSampler, data.DistributedSampler)
    return len(batcher) if type(sampler) in plain else sys.maxsize


def version_of(tensor: Any) -> int:
    """How often it has been changed in place. A tensor made for inference does not count that."""
    try:
        return int(tensor._version)
    except (RuntimeError, ValueError):
        return 0


def nvtx_binding(torch: Any) -> tuple[object, str]:
    """The owner and the name of the object through which torch.cuda.nvtx calls NVTX."""
    return torch.cuda.nvtx, "_nvtx"
