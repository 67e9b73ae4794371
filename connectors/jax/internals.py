"""All that leans on JAX's private names. Tested with 0.10 and 0.11.

Each function registers its own undoing, and raises if this version of JAX differs. None imports
anything: `import jax` has loaded these modules.
"""

import contextlib
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from typing import Any

TRACING = "tracing"
_STAGES = {
    "/jax/core/compile/jaxpr_trace_duration": TRACING,
    "/jax/core/compile/jaxpr_to_mlir_module_duration": "lowering",
    "/jax/core/compile/backend_compile_duration": "XLA",
}

Stage = Callable[[str], AbstractContextManager[None]]


def _private(name: str) -> Any:
    return sys.modules[f"jax._src.{name}"]


def version() -> str:
    return str(getattr(sys.modules.get("jax"), "__version__", "of an unknown version"))


def _replace(undo: ExitStack, owner: Any, name: str, value: object) -> None:
    undo.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)


@contextlib.contextmanager
def _both(outer: AbstractContextManager[None], inner: Any) -> Iterator[Any]:
    with outer, inner as value:
        yield value


def watch_stages(undo: ExitStack, stage: Stage) -> None:
    """Runs each stage of a compilation inside `stage(its name)`.

    These are the spans of `jax.monitoring`, whose listeners will not do: a program that calls
    `clear_event_listeners` takes away the ends and leaves the begins.
    """
    dispatch = _private("dispatch")
    timed = dispatch.log_elapsed_time

    def log_elapsed_time(*arguments: Any, **keywords: Any) -> Any:
        inner, name = timed(*arguments, **keywords), _STAGES.get(keywords.get("event", ""))
        return _both(stage(name), inner) if name else inner

    _replace(undo, dispatch, "log_elapsed_time", log_elapsed_time)


def watch_other_tracing(undo: ExitStack, stage: Stage) -> None:
    """JAX announces no tracing of a `jit` below `grad` or `vmap`, or of the body of a `scan`."""
    core, staging = _private("core"), _private("interpreters.partial_eval").DynamicJaxprTrace
    checked = core.ensure_no_leaks

    def ensure_no_leaks(trace: Any, *arguments: Any, **keywords: Any) -> Any:
        # No reference to the trace may outlast this call: it would count as a leak.
        inner = checked(trace, *arguments, **keywords)
        return _both(stage(TRACING), inner) if isinstance(trace, staging) else inner

    _replace(undo, core, "ensure_no_leaks", ensure_no_leaks)


def watch_slow_calls(undo: ExitStack, called: Callable[[Any], None]) -> None:
    """Passes on the outputs of calls that go through Python: first calls, and any with effects."""
    executor = _private("interpreters.pxla").ExecuteReplicated
    execute = executor.__call__

    def call(*arguments: Any, **keywords: Any) -> Any:
        outputs = execute(*arguments, **keywords)
        called(outputs)
        return outputs

    _private("traceback_util").register_exclusion(__file__)
    _replace(undo, executor, "__call__", call)


class FastCalls:
    """Passes on the outputs of calls on jit's C++ path, which stays in use.

    That path has one slot for a function, meant for `jax_debug_nans`, which goes first.
    """

    def __init__(self, called: Callable[[Any], None]) -> None:
        self._slot = _private("api")._post_hook_state
        self._unset = _private("config").config_ext.unset
        self._hook = lambda function, arguments, keywords, outputs: called(outputs)

    def listen(self, on: bool) -> None:
        if self._slot.get_global() is (None if on else self._hook):
            self._slot.set_global(self._hook if on else None)

    def repair_thread(self) -> None:
        """`with debug_nans(False)`, as in `jnp.var`, leaves the slot empty on its thread."""
        if self._slot.get_local() is None and self._slot.get_global() in (None, self._hook):
            self._slot.set_local(self._unset)


def arrays_among(outputs: Any) -> list[Any]:
    """The first and the last. A call's outputs finish together, but either may be dropped early."""
    leaves = sys.modules["jax"].tree_util.tree_leaves(outputs)
    return [each for each in leaves[:1] + leaves[1:][-1:] if hasattr(each, "is_ready")]


def is_unfinished(array: Any) -> bool:
    """It does not wait. False if there is no telling, as for an array that was donated."""
    try:
        return not array.is_deleted() and not array.is_ready()
    except RuntimeError:  # donated just now
        return False
