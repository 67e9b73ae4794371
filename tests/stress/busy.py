"""A program that does everything at once, each on a thread of its own, and witnesses its counts.

A pause can begin at any moment, so the witness is two bounds for each activity: the calls that
the tools must have counted, and those that they may have.
"""

import asyncio
import contextlib
import ctypes
import faulthandler
import itertools
import mmap
import os
import signal
import threading
import time
import traceback
import warnings

import numpy as np

import pyroctx
from pyroctx.hooks import ConfigError

warnings.simplefilter("ignore", DeprecationWarning)  # of `fork` with threads
faulthandler.register(signal.SIGALRM, chain=True)  # a process that hangs says where, and dies
gpu = ctypes.CDLL(os.environ["PYROCTX_GPU_DRIVER"])
TOKENS = 3
LISTENING, PAUSED = 0, 2  # the odd phases are those in between
phase = 0


class Witness:
    """In shared memory, so that it outlives a forked process."""

    def __init__(self):
        self._counts = memoryview(mmap.mmap(-1, 4096)).cast("Q")

    def bounds(self):
        return {name: self._counts[2 * at :][:2].tolist() for at, name in enumerate(ACTIVITIES)}

    def has_seen(self, calls):
        return all(least >= calls for least, _ in self.bounds().values())

    def call(self, name):
        at, first = 2 * list(ACTIVITIES).index(name), phase
        self._counts[at + 1] += 1
        with pyroctx.region(name):
            pyroctx.count("tokens", TOKENS)
            ACTIVITIES[name]()
        if phase == first:
            self._counts[at] += first % 4 == LISTENING
            self._counts[at + 1] -= first % 4 == PAUSED


numbers = itertools.count()
session_tools = itertools.cycle(["timer", "memory", "hotspots", "resources", "trace", "tally.py"])


def marks():
    number = next(numbers)
    waiting = pyroctx.range_start("range")
    pyroctx.range_push(f"name {number % 40}")
    pyroctx.mark(f"mark {number % 500}")
    pyroctx.declare_metadata("number", str(number))
    pyroctx.allocate("block", 8, 100, space="Own")
    pyroctx.deallocate("block", 8, 100, space="Own")
    pyroctx.range_pop()
    pyroctx.range_stop(waiting)


def arrays():
    with pyroctx.kernel("sort"):
        np.sort(np.ones(50_000))


@pyroctx.region
def items():
    with pyroctx.region("item"):
        yield from range(3)


def generators():
    dropped, moved = items(), items()
    next(dropped), next(moved)
    with pyroctx.region("rest"):
        list(moved)


@pyroctx.region
async def task():
    await asyncio.sleep(0)
    await asyncio.to_thread(np.ones, 10)


def tasks():
    async def both():
        await asyncio.gather(task(), task())

    asyncio.run(both())


def pool():
    pyroctx.parallel_for("fill", 4, lambda part: np.ones(100), chunk=1)


def device():
    gpu.use_device(0)
    gpu.launch(b"kernel", 1000, 0)
    gpu.copy(1000)


def threads():
    thread = threading.Thread(target=arrays)
    thread.start()
    thread.join()


def sessions():
    """One tool at a time: the bus has few places left, and a forked child starts a session too."""
    try:
        with pyroctx.session(next(session_tools)), pyroctx.region("inside"):
            np.ones(10)
    except ConfigError as error:
        # If the machine stalls for seconds, a finished tool keeps its place for a while.
        assert "tools can run at once" in str(error)


ACTIVITIES = {
    each.__name__: each
    for each in (marks, arrays, generators, tasks, pool, device, threads, sessions)
}


def pauses():
    global phase
    for step, seconds in ((pyroctx.pause, 0.01), (pyroctx.resume, 0.2)):
        phase += 1
        step()
        phase += 1
        time.sleep(seconds)


def die(*error):
    traceback.print_exception(*error[:3])
    os._exit(1)


@contextlib.contextmanager
def working(witness, *others):
    """Repeats each activity and each of `others` while the block lasts."""
    stop = threading.Event()

    def repeat(work, *arguments):
        # It slows down, or a loaded machine would make the run long and its files dear to read.
        for calls in itertools.count():
            if stop.wait(min(calls / 2000, 0.05)):
                return
            work(*arguments)

    threading.excepthook = lambda error: die(*error)
    jobs = [(witness.call, name) for name in ACTIVITIES] + [(each,) for each in others]
    started = [threading.Thread(target=repeat, args=job) for job in jobs]
    for thread in started:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in started:
            thread.join()
    with pyroctx.session("timer"):  # no place is lost for good
        pass


def wait_until(condition):
    while not condition():
        time.sleep(0.002)
