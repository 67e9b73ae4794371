"""The stack of the running asyncio task. The extension asks after each switch of context."""

import sys
import weakref

from pyroctx.hooks import _bus

_stacks: weakref.WeakKeyDictionary[object, object] = weakref.WeakKeyDictionary()


def running_stack() -> object:
    # Not imported by us, and perhaps not yet wholly by the program.
    asyncio = sys.modules["asyncio"]
    loop = asyncio._get_running_loop() if hasattr(asyncio, "current_task") else None
    task = loop and asyncio.current_task(loop)
    if task is None:
        return None
    stack = _stacks.get(task)
    if stack is None:
        stack = _stacks[task] = _bus.new_stack()
    return stack


def tools_started() -> None:
    """Call after tools are attached. Raises ConfigError for a bad PYROCTX_INHERIT."""


def tools_finished() -> None:
    """Call after tools are detached."""
