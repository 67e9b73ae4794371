"""Which stack is running: a task's, a greenlet's or the thread's, as in python/schedulers.c."""

import _thread
import _weakref
import sys

from pyroctx.hooks.pure.levels import COROUTINE, Stack, runners

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _ThisThread(_thread._local):
    def __init__(self) -> None:
        self.stack = Stack(is_threads=True)


_this_thread = _ThisThread()
# By the id of each task and greenlet. The weak reference removes the entry.
_stacks: dict[int, tuple[Stack, object]] = {}


def _task() -> object:
    """`getattr` has defaults, since another thread may be in the middle of importing a module."""
    asyncio = sys.modules.get("asyncio.tasks")
    if current_task := getattr(asyncio, "current_task", None):
        loop = sys.modules["asyncio.events"]._get_running_loop()
        if loop is not None and (task := current_task(loop)) is not None:
            return task
    trio = sys.modules.get("trio._core._run")
    return trio and getattr(getattr(trio, "GLOBAL_RUN_CONTEXT", None), "task", None)


def _works_for_task(greenlet: "Any") -> bool:
    """The event loop may run in a greenlet, and a task may lend one its context (SQLAlchemy)."""
    if greenlet.gr_context is None:  # a task's own code always has one
        return False
    is_lent = greenlet.parent.gr_context is greenlet.gr_context
    return is_lent or any(each.f_code.co_flags & COROUTINE for each in runners(sys._getframe()))


def running_stack() -> Stack:
    task = _task()
    module = sys.modules.get("greenlet")
    if getcurrent := module and getattr(module, "getcurrent", None):
        greenlet = getcurrent()
        # The greenlet that stands for the thread has no parent.
        if greenlet.parent is not None and (task is None or not _works_for_task(greenlet)):
            task = greenlet
    if task is None:
        return _this_thread.stack
    if (key := id(task)) not in _stacks:
        forget = _stacks.pop
        _stacks[key] = Stack(is_threads=False), _weakref.ref(task, lambda _: forget(key, None))
    return _stacks[key][0]
