"""Random programs with shared objects, generators, tasks and greenlets, against a model.

Each becomes real source. Beside every mark stands a call to the model, which knows a parent from
Python's own scopes, and a generator's from whoever called next().
"""

import asyncio
import contextlib
import gc
import textwrap
import threading
import time
from collections import Counter

import pytest
from hypothesis import HealthCheck, given, note, settings
from hypothesis import strategies as st

import pyroctx

greenlet = pytest.importorskip("greenlet")

WORK_NS = 500_000
MARKS = {
    "new": "with pyroctx.region({name!r}):\n{body}",
    "shared": "with SHARED[{name!r}]:\n{body}",
    "stack": "with ExitStack() as stack:\n    stack.enter_context(SHARED[{name!r}])\n{body}",
    "manager": "with manager({name!r}):\n{body}",
    "push": "pyroctx.range_push({name!r})\ntry:\n{body}\nfinally:\n    pyroctx.range_pop()",
}
names = st.sampled_from("ab")
leaves = st.one_of(
    st.sampled_from(["suspend", "suspend", "suspend", "work", "switch", "hang", "collect"]).map(
        lambda x: (x,)
    ),
    st.tuples(st.sampled_from(["next", "next", "next", "close", "drop"]), st.integers(0, 2)),
    st.tuples(st.just("mark"), st.just("shared"), names, st.just([])),
)
programs = st.recursive(
    st.lists(leaves, min_size=1, max_size=4),
    lambda body: st.lists(
        st.one_of(
            leaves,
            *[st.tuples(st.just("mark"), st.sampled_from(list(MARKS)), names, body)] * 2,
            st.tuples(st.just("call"), names, body),
            st.tuples(st.just("cleanup"), st.none() | names, body),
            *[st.tuples(st.just("generator"), st.none() | names, body)] * 2,
            st.tuples(
                st.sampled_from(["threads", "tasks", "greenlets"]), st.lists(body, max_size=3)
            ),
        ),
        min_size=1,
        max_size=5,
    ),
    max_leaves=40,
)


def indented(text):
    return textwrap.indent(text or "pass", "    ")


def modelled(name, body, sort):
    return f"with s.inside({name!r}):\n{indented(source_of(body, sort))}"


def function(name, body, sort, arguments=""):
    """Defines `f`, whose sort is plain, generator or task."""
    inner = modelled(name, body, sort) if name else source_of(body, sort)
    inner += "\nyield from ()" * (sort == "generator")
    head = f"@pyroctx.region({name!r})\n" * bool(name) + "async " * (sort == "task")
    return f"{head}def f({arguments}):\n{indented(inner)}\n"


def statement(sort, operation, *arguments):
    match operation, arguments:
        case "mark", (how, name, body):
            return MARKS[how].format(name=name, body=indented(modelled(name, body, sort)))
        case "call", (name, body):
            verb = {"plain": "", "generator": "yield from ", "task": "await "}[sort]
            return f"{function(name, body, sort)}{verb}f()"
        case "cleanup", (name, body) if sort == "generator":
            last = [("mark", "new", name, [("work",)]) if name else ("work",)]
            tried, cleanup = (indented(source_of(each, sort)) for each in (body, last))
            return f"try:\n{tried}\nfinally:\n{cleanup}"
        case "cleanup", (_, body):
            return source_of(body, sort) or "pass"
        case "generator", (name, body):
            return f"{function(name, body, 'generator', 's')}model.start(s, f)"
        case "threads" | "tasks" | "greenlets", (bodies,):
            inner = "task" if operation == "tasks" else "plain"
            made = "".join(
                f"{function('root', each, inner, 's')}all.append(f)\n" for each in bodies
            )
            return f"all = []\n{made}model.{operation}(all)"
        case "suspend", ():
            return {"generator": "yield", "task": "await asyncio.sleep(0)"}.get(sort, "pass")
        case "hang", ():
            return "await asyncio.Future()" if sort == "task" else "pass"
    return f"model.{operation}(s, *{arguments})"


def source_of(body, sort):
    return "\n".join(statement(sort, *each) for each in body)


class Scope:
    """The open regions of a thread, a task, a greenlet or a generator."""

    def __init__(self, counts):
        self.counts, self.base, self.names = counts, (), []
        self.closed_under = None

    def path(self):
        return (*self.base, *self.names)

    def inside(self, name):
        if self.closed_under is not None:  # a generator that is given up moves only if it marks
            self.base = self.closed_under
        self.names.append(name)
        return self

    def __enter__(self):
        pass

    def __exit__(self, *exception):
        self.counts[self.path()] += 1  # a call counts where it ends
        self.names.pop()


class Model:
    def __init__(self):
        self.counts, self.generators, self.switching, self.failures = Counter(), [], set(), []
        self.worked = Counter()

    def start(self, scope, function):
        own = Scope(self.counts)
        self.generators.insert(0, (function(own), own))
        self.next(scope, 0)

    def _pick(self, index):
        idle = [each for each in self.generators if not each[0].gi_running]
        return idle[index % len(idle)] if idle else None

    def next(self, scope, index):
        if picked := self._pick(index):
            picked[1].base = scope.path()
            if next(picked[0], "ended"):
                self.generators.remove(picked)

    def drop(self, scope, index):
        if picked := self._pick(index):
            self.generators.remove(picked)
            picked[1].closed_under = scope.path()
            return picked[0]

    def close(self, scope, index):
        if generator := self.drop(scope, index):
            generator.close()

    def work(self, scope):
        time.sleep(WORK_NS / 1e9)
        if scope.closed_under is None:
            self.worked[scope.path()] += WORK_NS

    def collect(self, scope):
        gc.collect()

    def switch(self, scope):
        if greenlet.getcurrent() in self.switching:
            greenlet.getcurrent().parent.switch()

    def _in_thread(self, function, *arguments):
        def work():
            try:
                function(*arguments)
            except BaseException as error:
                self.failures.append(error)

        thread = threading.Thread(target=work)
        thread.start()
        thread.join()

    def threads(self, functions):
        for each in functions:
            self._in_thread(each, Scope(self.counts))

    def greenlets(self, functions):
        running = [greenlet.greenlet(lambda f=f: f(Scope(self.counts))) for f in functions]
        self.switching.update(running)
        while running := [each for each in running if not each.dead]:
            for each in running:
                each.switch()

    def tasks(self, functions):
        async def main():
            loop = asyncio.get_running_loop()
            loop.set_exception_handler(lambda _, told: self.failures.append(told.get("exception")))
            for each in functions:
                asyncio.create_task(each(Scope(self.counts)))  # noqa: RUF006  to be collected
            for _ in range(50):
                await asyncio.sleep(0)

        self._in_thread(lambda: asyncio.run(main()))


@contextlib.contextmanager
def manager(name):
    with pyroctx.region(name):
        yield


@pytest.fixture(scope="module", autouse=True)
def quick_collections():
    gc.freeze()
    yield
    gc.unfreeze()


@settings(max_examples=400, derandomize=True, deadline=None, suppress_health_check=HealthCheck)
@given(programs)
def test_each_call_lands_in_the_models_row_and_times_add_up(program):
    model = Model()
    source = statement("plain", "threads", [program])
    note(source)
    shared = {name: pyroctx.region(name) for name in "ab"}
    known = {"model": model, "SHARED": shared, "ExitStack": contextlib.ExitStack}
    with pyroctx.session("timer") as session:
        exec(source, {**globals(), **known})
        while model.generators:
            model.drop(Scope(None), 0)
        gc.collect()
    assert not any(model.failures)
    rows = session.report()
    assert {tuple(row["path"]): row["calls"] for row in rows if row["calls"]} == model.counts
    top = [row for row in rows if len(row["path"]) == 1]
    assert sum(row["self_ns"] for row in rows) == sum(row["total_ns"] for row in top)
    assert all(row["self_ns"] >= 0.99 * model.worked[tuple(row["path"])] for row in rows)
    assert not any(row["open"] for row in rows)
