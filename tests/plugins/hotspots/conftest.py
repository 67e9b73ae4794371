"""Planted shares are compared with what the same process measured, so they hold under load."""

import json
import sys
import textwrap
from collections import Counter

import pytest

HELPERS = """
import json, os, sys, threading, time, pyroctx
from time import perf_counter as now

truth = {}

def spin(cpu_seconds):
    end = time.thread_time() + cpu_seconds
    while time.thread_time() < end:
        for _ in range(2000):
            pass

def timed(name, work, *arguments):
    began = now()
    work(*arguments)
    truth[name] = truth.get(name, 0) + now() - began
"""


class Sampled:
    """A finished run's report, and the `truth` that its program left."""

    def __init__(self, job, done):
        self.said = done.stderr
        self.truth = json.loads(done.stdout.splitlines()[-1]) if done.stdout else None
        self.report = job.report()
        self.spots, self.notes = self.report["hotspots"], self.report["notes"]
        self.rows = {"/".join(row["path"]): row for row in self.report["rows"]}

    def samples(self, key, **wanted):
        """By the values of one key, among the hotspots that have the wanted values."""
        counts = Counter()
        for spot in self.spots:
            spot = spot | {"path": "/".join(spot["path"])}
            if spot.items() >= wanted.items():
                counts[spot[key]] += spot["samples"]
        return counts

    def shares(self, key, **wanted):
        counts = self.samples(key, **wanted)
        return Counter({value: count / counts.total() for value, count in counts.items()})

    def top(self, key, **wanted):
        return self.samples(key, **wanted).most_common(1)[0][0]

    def true_shares(self):
        return {name: each / sum(self.truth.values()) for name, each in self.truth.items()}


@pytest.fixture
def sampled(job):
    """Runs source under the tool, with HELPERS imported."""

    def run(source, tools="timer,hotspots", before=(), **keywords):
        job.write("helpers.py", HELPERS)
        text = f"from helpers import *\n{textwrap.dedent(source)}"
        text += "\nif __name__ == '__main__': print(json.dumps(truth))"
        command = *before, sys.executable, job.write("job.py", text)
        return Sampled(job, job.command(*command, tools=tools, **keywords))

    run.of = lambda done: Sampled(job, done)
    return run


@pytest.fixture(scope="session")
def perf_allowed(tmp_path_factory):
    """Whether this machine lets a process sample itself, by a probe that is not the tool's."""
    import ctypes
    import os
    import struct

    number = {"x86_64": 298, "aarch64": 241}[os.uname().machine]
    task_clock = struct.pack("<IIQQQQQ", 1, 128, 1, 10**6, 1, 0, 0b1100001).ljust(128, b"\0")
    event = ctypes.CDLL(None).syscall(number, task_clock, 0, -1, -1, 0)
    return event >= 0 and not os.close(event)


@pytest.fixture
def native(perf_allowed):
    if not perf_allowed:
        pytest.skip("this machine has no perf events for us")
