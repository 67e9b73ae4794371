"""Runs generated programs that mark in every way, mostly wrong, and prints what the marks return.

Usage: programs.py FIRST_SEED COUNT [SCHEDULER...]. With COUNT 0 it prints that seed's source.
"""

import asyncio
import contextlib
import functools
import gc
import importlib
import os
import random
import sys
import threading

import pyroctx

LAYERS = 3  # a function calls only those of the next layer, so every program ends
SORTS = ("plain", "generator", "manager", "coroutine", "stream")
DECORATORS = ["", "", "@region", "@kernel('k')", "@shared[0]", "@region('p')\n@partial"]
SIMPLE = [
    *["say(push('a'))"] * 4,
    *["say(pop())"] * 4,
    "say(start('r'))",
    "shared[{i}].__enter__()",
    "shared[{i}].__exit__(None, None, None)",
    "stack.enter_context(shared[{i}])",
    "stack.close()",
    "advance({n})",
    "advance({n})",
    "close({n})",
]
CALLS = [
    "plain{f}()",
    "resting.append(keep(generator{f}()))",
    "resting.append(keep(coroutine{f}()))",
    "list(keep(generator{f}()))",
    "in_thread(plain{f})",
    "in_greenlet(plain{f})",
]
OWN = {
    "plain": ["switch()"],
    "manager": [],
    "generator": ["yield", "yield"],
    "coroutine": ["await pause()", "await pause()"],
    "stream": ["yield", "await pause()"],
}
AWAITS = ["await keep(coroutine{f}())", "[_ async for _ in keep(stream{f}())]"]


def block(rng, sort, layer, depth):
    calls = layer + 1 < LAYERS
    lines = []
    for _ in range(rng.randint(1, 4)):
        fields = {"i": rng.randrange(2), "n": rng.randrange(9)}
        fields["f"] = f"{layer + 1}_{rng.randrange(2)}"
        if depth and rng.random() < 0.35:
            heads = ["with region('w'):", "with shared[{i}]:", "with kernel('k'):", "try:", "try:"]
            head = rng.choice(heads + ["with manage(manager{f}):"] * calls)
            lines += [head.format(**fields), *block(rng, sort, layer, depth - 1)]
            if head == "try:":
                lines += ["finally:", "    say(pop())", *block(rng, "manager", layer, 0)]
        else:
            awaits = AWAITS * (sort in ("coroutine", "stream"))
            choices = SIMPLE + OWN[sort] * 2 + (CALLS + awaits) * calls
            lines.append(rng.choice(choices).format(**fields))
    return ["    " + line for line in lines]


def source(seed):
    rng, lines = random.Random(seed), []
    for layer in range(LAYERS):
        for sort in SORTS:
            for number in range(2):
                start = "async def" if sort in ("coroutine", "stream") else "def"
                lines += [rng.choice(DECORATORS), f"{start} {sort}{layer}_{number}():"]
                lines += block(rng, sort, layer, 2)
                lines += ["    yield"] * (sort in ("generator", "manager", "stream"))
                lines += block(rng, sort, layer, 1)
    return "\n".join(lines)


class Program:
    """What the generated functions call."""

    def __init__(self, seed, schedulers):
        self.said, self.resting, self.kept = [], [], []
        self.greenlets = self.scheduler = None
        if "greenlet" in schedulers:
            self.greenlets = importlib.import_module("greenlet")
        self.names = {name: getattr(self, name) for name in dir(self) if name[0] != "_"} | {
            "say": self.said.append,
            "push": pyroctx.range_push,
            "pop": pyroctx.range_pop,
            "start": pyroctx.range_start,
            "region": lambda name: self.keep(pyroctx.region(name)),
            "kernel": lambda name: self.keep(pyroctx.kernel(name)),
            "shared": [pyroctx.region("s"), pyroctx.kernel("s")],
            "stack": contextlib.ExitStack(),
            "partial": functools.partial,
        }
        exec(source(seed), self.names)

    def keep(self, thing):
        """A later scope or generator at its address would pass for it, by the allocator's luck."""
        frames = [getattr(thing, name, None) for name in ("gi_frame", "cr_frame", "ag_frame")]
        self.kept.append((thing, frames))
        return thing

    def manage(self, function):
        made = contextlib.contextmanager(function)()
        self.keep(made.gen)
        return made

    def _step(self, number, step):
        """Out of the list meanwhile, since it may not resume itself."""
        if self.resting:
            runner = self.resting.pop(number % len(self.resting))
            outer, self.scheduler = self.scheduler, None
            with contextlib.suppress(StopIteration, StopAsyncIteration):
                step(runner)
            self.scheduler = outer

    def advance(self, number):
        self._step(number, lambda runner: (runner.send(None), self.resting.append(runner)))

    def close(self, number):
        self._step(number, lambda runner: runner.close())

    def pause(self):
        return self.keep(self.scheduler.sleep(0)) if self.scheduler else Pause()

    def in_thread(self, function):
        thread = threading.Thread(target=function)
        thread.start()
        thread.join()

    def in_greenlet(self, function):
        if self.greenlets:
            self.kept.append(child := self.greenlets.greenlet(function))
            while not child.dead:
                child.switch()
                self.said.append(pyroctx.range_push("between"))

    def switch(self):
        if self.greenlets and (parent := self.greenlets.getcurrent().parent):
            parent.switch()

    async def _asyncio_tasks(self):
        self.scheduler = asyncio
        sys.set_asyncgen_hooks(None, None)  # the loop would close what is left in a random order
        await asyncio.gather(*(self.keep(self.names[f"coroutine0_{i % 2}"]()) for i in range(3)))

    async def _trio_tasks(self):
        """One at a time, since Trio's order is random."""
        self.scheduler = sys.modules["trio"]
        sys.set_asyncgen_hooks(None, None)
        for i in range(2):
            self.said.append(pyroctx.range_push("parent"))
            async with self.scheduler.open_nursery() as nursery:
                nursery.start_soon(lambda i=i: self.keep(self.names[f"coroutine0_{i}"]()))

    def _run(self, schedulers):
        self.resting += (
            self.keep(self.names[f"{sort}0_0"]()) for sort in ("generator", "coroutine")
        )
        self.names["plain0_0"]()
        asyncio.run(self._asyncio_tasks())
        if "trio" in schedulers:
            importlib.import_module("trio").run(self._trio_tasks)
        self.scheduler = None
        self.names["plain0_1"]()
        for _ in range(3):
            self.advance(0)
        while self.resting:
            self.close(0)
        self.said.append(pyroctx.range_push("last"))


class Pause:
    def __await__(self):
        yield


def main(first, count, *schedulers):
    if not int(count):
        print(source(int(first)))
    gc.disable()
    for seed in range(int(first), int(first) + int(count)):
        program = Program(seed, schedulers)
        program.in_thread(functools.partial(program._run, schedulers))
        print(seed, *program.said)
        KEPT.append(program)


KEPT = []
if __name__ == "__main__":
    main(*sys.argv[1:])
    sys.stdout.flush()
    os._exit(0)  # or the generators that are left would run their clean-ups
