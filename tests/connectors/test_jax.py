"""What a report says of a JAX program: what compiled, and whose time is not that of its work."""

import importlib.util
import json
import re
import textwrap

import pytest

needs_jax = pytest.mark.skipif(not importlib.util.find_spec("jax"), reason="could not import 'jax'")

# `slow` takes 0.2 s or more, however fast the machine is. A GPU gets a larger matrix.
PRELUDE = """
import json, os, sys, threading, time, timeit
import pyroctx
from pyroctx import region
import jax, jax.numpy as jnp

def work(x):
    return jax.lax.fori_loop(0, rounds, lambda _, y: jnp.tanh(y @ y), x)
slow = jax.jit(work)
size = 600 if jax.default_backend() == "cpu" else 4096
x = jnp.ones((size, size)).block_until_ready()
one_round = min(timeit.repeat(lambda: (x @ x).block_until_ready(), number=1, repeat=5))
rounds = max(40 if size < 1000 else 600, int(0.2 / one_round))
"""


def run(job, source, tools="timer"):
    script = PRELUDE + textwrap.dedent(source)
    return job.run(script, tools=tools, XLA_PYTHON_CLIENT_PREALLOCATE="false")


def outlasted(text):
    """The seconds by which each region that the note names was outlasted."""
    found = re.findall(r"(\S+) \(by at least ([\d.]+) (m?)s\)", text)
    return {name: float(number) / (1000 if milli else 1) for name, number, milli in found}


@needs_jax
def test_only_regions_that_end_before_their_work_are_named(job):
    done = run(
        job,
        """
        donating = jax.jit(lambda y: (work(y), y.sum()), donate_argnums=0)
        state, _ = jax.block_until_ready(donating(x + 0))
        jax.jit(jnp.var)(x).block_until_ready()  # it uses jit's hook, and leaves that empty
        with region("first_call"):
            y = slow(x)
        y.block_until_ready()
        with region("step"):
            began = time.monotonic()
            with region("compute"):
                y = slow(x)
                with region("no_jax_inside"):
                    pass
            with region("no_jax_after"):
                time.sleep(0.02)
            with region("log"):
                y.block_until_ready()
            print(time.monotonic() - began)
        with region("waits"):
            slow(x).block_until_ready()
        with region("reads"):
            float(slow(x)[0, 0])
        for _ in range(2):
            with region("donates"):
                state, _ = donating(state)
        state.block_until_ready()
        with region("drops_its_result"):
            slow(x)
        slow(x).block_until_ready()
        """,
    )
    [note] = job.report()["notes"]
    assert done.stderr.count(note) == 1 and "block_until_ready" in note
    late = outlasted(note)
    assert set(late) == {"first_call", "step/compute", "donates", "drops_its_result"}
    assert late["step/compute"] < float(done.stdout) * 1.01


@needs_jax
def test_work_that_is_left_running_at_exit_is_seen(job):
    done = run(job, "with region('last'):\n    slow(x)")
    assert list(outlasted(done.stderr)) == ["last"]


@needs_jax
def test_a_program_that_waits_gets_no_note_and_keeps_its_fast_path_and_results(job):
    source = """
        def step(name):
            with region(name):
                return slow(x).block_until_ready()
        step("warm_up")
        threads = [threading.Thread(target=step, args=["shared"]) for _ in range(2)]
        [each.start() for each in threads], [each.join() for each in threads]

        small, seen = jax.jit(lambda y: {"a": jnp.sin(y), "b": None}), set()
        value = small(jnp.arange(4.0))["a"]
        small(value)
        sys.setprofile(lambda frame, *_: seen.add(frame.f_code.co_name))
        with region("small"):
            value = small(value)["a"].block_until_ready()
        sys.setprofile(None)
        assert "cache_miss" not in seen
        with jax.checking_leaks():
            gradient = jax.grad(jax.jit(lambda y: jnp.cos(y).sum()))(value)
        print(value.tolist(), gradient.tolist())

        jax.config.update("jax_debug_nans", True)
        log = jax.jit(jnp.log)
        log(value + 1), log(value + 1)
        try:
            with region("nan"):
                log(value - 2)
        except FloatingPointError:
            print("caught")
    """
    plain = run(job, source, tools="").stdout
    assert run(job, source).stdout == plain and plain.endswith("caught\n")
    assert job.report()["notes"] == []


@needs_jax
def test_compiling_is_a_row_and_traced_regions_are_named(job):
    done = run(
        job,
        """
        @jax.jit
        def inner(y):
            with region("inside_jit"):
                time.sleep(0.2)
                return jnp.sin(y)
        outer = jax.jit(lambda y: inner(y) + 1)
        small, other = jax.block_until_ready((jnp.ones(3), jnp.ones(4)))

        said = []
        jax.monitoring.register_event_duration_secs_listener(
            lambda event, seconds, **_: said.append(seconds * ("backend_compile" in event)))
        for name, argument in [("first", small), ("again", small), ("new_shape", other)]:
            with region(name):
                outer(argument).block_until_ready()
        print(sum(said))
        jax.monitoring.clear_event_listeners()

        try:
            with region("fails"):
                jax.jit(lambda y: y[9, 9])(small)
        except IndexError:
            pass
        total = pyroctx.region("below_grad")(lambda y: y.sum())
        jax.grad(jax.jit(total))(small)
        jax.lax.scan(pyroctx.region("in_scan")(lambda a, b: (a + b, b)), 0.0, small)
        with region("eager"):
            jnp.cos(small).block_until_ready()
        """,
    )
    rows = job.rows()
    for name in ("first", "new_shape"):
        stages = [rows[f"{name}/compile/{each}"] for each in ("tracing", "lowering", "XLA")]
        assert [each["calls"] for each in stages] == [1, 1, 1]
        assert rows[f"{name}/compile/tracing/inside_jit"]["total_ns"] > 0.19e9
    assert not any(path.startswith("again/") for path in rows)
    ours = sum(rows[f"{name}/compile/XLA"]["total_ns"] for name in ("first", "new_shape"))
    assert ours > float(done.stdout) * 0.99e9 > 0
    assert "fails/compile/tracing" in rows and "eager/compile/XLA" in rows
    [note] = job.report()["notes"]
    assert note.startswith("JAX only traced below_grad, in_scan and inside_jit: ")


@needs_jax
def test_sessions_get_their_own_note_and_leave_jax_as_it_was(job):
    source = """
        def internals():
            from jax._src import api, core, dispatch
            hook = api._post_hook_state.get_global()
            return hook, core.ensure_no_leaks, dispatch.log_elapsed_time, threading.active_count()
        before = internals()
        assert not [name for name in sys.modules if name.startswith("pyroctx.connectors")]
        notes = []
        for name in ("one", "two"):
            with pyroctx.session() as session, region(name):
                y = slow(x)
            notes += session.report().notes
            y.block_until_ready()
        assert internals() == before
        print(json.dumps(notes))
    """
    notes = json.loads(run(job, source, tools="").stdout)
    assert [list(outlasted(each)) for each in notes] == [["one"], ["two"]]


def test_nothing_is_loaded_for_a_program_with_no_jax(job):
    source = """
        import sys, pyroctx
        pyroctx.mark("m")
        print([name for name in sys.modules if "jax" in name])
    """
    assert job.run(source, tools="timer").stdout == "[]\n"
    assert not list(job.output.glob("*/jax.*"))


def test_an_unknown_version_gets_one_warning_and_the_job_goes_on(job):
    job.write("jax.py", "__version__ = '9.0'")
    done = job.run("import pyroctx, jax\nwith pyroctx.region('a'): pass", tools="timer")
    [warning] = [line for line in done.stderr.splitlines() if "JAX" in line]
    assert "JAX 9.0" in warning and "The job goes on" in warning
    assert job.calls() == {"a": 1}
