"""Random programs, run against the bus and against a small model of it at the same time.

These do not balance, and tools come and go in them. test_model_parents.py has those that switch.
"""

import asyncio
import contextlib
import threading
from collections import Counter

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import pyroctx

names = st.sampled_from("abc")
leaves = st.one_of(
    st.tuples(st.sampled_from(["push", "start", "mark"]), names),
    st.tuples(st.sampled_from(["pop", "stop", "pause", "resume", "resume", "switch"]), st.none()),
)
programs = st.recursive(
    st.lists(leaves, max_size=4),
    lambda body: st.lists(
        st.one_of(
            leaves,
            st.tuples(st.sampled_from(["region", "kernel"]), names, body),
            st.tuples(st.just("session"), st.integers(0, 6), body),
            st.tuples(st.just("thread"), body),
            st.tuples(st.just("tasks"), st.lists(body, max_size=3)),
        ),
        max_size=5,
    ),
    max_leaves=25,
)


class Fragile:
    def __init__(self, patience):
        self.patience = patience

    @pyroctx.hookimpl
    def begin_region(self):
        self.patience -= 1
        assert self.patience >= 0

    end_parallel = begin_region


class Machine:
    """A stack is a list of (who opened it, path), and belongs to a thread or a task."""

    def __init__(self, make_recorder):
        self.make_recorder = make_recorder
        self.expected = []  # a Counter for each open session
        self.checks = []
        self.ranges = []
        self.paused = False

    def begin(self, parent, name, kind):
        if self.paused or not self.expected:
            return parent
        for counter in self.expected:
            counter[(*parent, name), kind] += 1
        return (*parent, name)

    def leaf(self, stack, operation, name):
        if operation == "push":
            assert pyroctx.range_push(name) == len(stack) - 1
            stack.append(("push", self.begin(stack[-1][1], name, "region")))
        elif operation == "pop":
            popped = stack[-1][0] == "push" and stack.pop()
            assert pyroctx.range_pop() == (len(stack) - 1 if popped else -1)
        elif operation == "start":
            self.ranges.append(pyroctx.range_start(name))
            self.begin((), name, "range")
        elif operation == "stop" and self.ranges:
            pyroctx.range_stop(self.ranges.pop(0))
        elif operation == "mark":
            pyroctx.mark(name)
        elif operation in ("pause", "resume"):
            self.paused = operation == "pause"
            getattr(pyroctx, operation)()

    def enter(self, stack, operation, argument):
        """The real context manager, and what to do to the model once it is left."""
        if operation == "session":
            recorder, counter = self.make_recorder(), Counter()
            session = pyroctx.session(Fragile(argument), "timer", recorder)
            self.expected.append(counter)
            self.checks.append((session, recorder, counter))
            return session, lambda: self.forget(counter)
        depth = len(stack)
        kind = "for" if operation == "kernel" else "region"
        stack.append(("with", self.begin(stack[-1][1], argument, kind)))
        return getattr(pyroctx, operation)(argument), lambda: stack.__delitem__(slice(depth, None))

    def forget(self, counter):
        self.expected = [each for each in self.expected if each is not counter]

    def run(self, stack, program):
        for operation, *arguments in program:
            if operation in ("region", "kernel", "session"):
                manager, leave = self.enter(stack, operation, arguments[0])
                with manager:
                    self.run(stack, arguments[1])
                leave()
            elif operation == "thread":
                self.in_thread(arguments[0])
            elif operation == "tasks":
                asyncio.run(self.gather(arguments[0]))
            else:
                self.leaf(stack, operation, arguments[0])

    async def run_task(self, stack, program):
        for operation, *arguments in program:
            if operation in ("region", "kernel", "session"):
                manager, leave = self.enter(stack, operation, arguments[0])
                with manager:
                    await self.run_task(stack, arguments[1])
                leave()
            elif operation == "tasks":
                await self.gather(arguments[0])
            elif operation == "switch":
                await asyncio.sleep(0)
            else:
                self.run(stack, [(operation, *arguments)])

    async def gather(self, programs):
        await asyncio.gather(*(self.run_task([("root", ())], each) for each in programs))

    def in_thread(self, program):
        failures = []

        def work():
            try:
                self.run([("root", ())], program)
            except BaseException as error:
                failures.append(error)

        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
        if failures:
            raise failures[0]


def assert_balanced(events):
    open_now = Counter()
    for hook, arguments in events:
        verb, _, what = hook.partition("_")
        identity = arguments.get("kernel_id") or arguments.get("range_id")
        key = (what, arguments["name"], arguments["thread_id"], identity)
        open_now[key] += {"begin": 1, "start": 1, "end": -1, "stop": -1}.get(verb, 0)
        assert open_now[key] >= 0
    assert not +open_now


@settings(max_examples=300, derandomize=True, deadline=None, suppress_health_check=HealthCheck)
@given(programs, st.booleans())
def test_streams_balance_and_the_timer_counts_as_the_model(make_recorder, program, inside):
    machine = Machine(make_recorder)
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(pyroctx.resume)
        machine.in_thread([("session", 3, program)] if inside else program)
    for session, recorder, expected in machine.checks:
        assert_balanced(recorder.events)
        counted = Counter()
        for row in session.report():
            counted[tuple(row["path"]), row["kind"]] += row["calls"]
            assert row["open"] == 0
        assert +counted == expected
