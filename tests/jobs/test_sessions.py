"""A session hears the processes that are started inside it."""

import textwrap

import pytest

WORK = """
import multiprocessing, subprocess, sys, pyroctx

def work(name):
    with pyroctx.region(name):
        pass

def show(session):
    print({row["path"][0]: row["calls"] for row in session.report()})

if __name__ == "__main__":
"""


def run(job, main, *arguments, **keywords):
    return job.run(WORK + textwrap.indent(textwrap.dedent(main), "    "), *arguments, **keywords)


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_each_session_hears_its_own_pool(job, method):
    main = """
        context, sessions = multiprocessing.get_context(sys.argv[1]), []
        def use_a_pool(name):
            with context.Pool(2) as pool:
                pool.map(work, [name] * 4)
        for name in ("first", "second"):
            with pyroctx.session() as session:
                use_a_pool(name)
            sessions.append(session)
        use_a_pool("outside")
        for session in sessions:
            show(session)
    """
    done = run(job, main, method)
    assert (done.stdout, done.stderr) == ("{'first': 4}\n{'second': 4}\n", "")
    assert not job.output.exists()


def test_nested_sessions_and_the_process_wide_tools_all_hear_a_subprocess(job):
    main = """
        with pyroctx.session() as outer, pyroctx.session() as inner:
            subprocess.run([sys.executable, "-c", "import job; job.work('child')"], check=True)
        show(outer), show(inner)
    """
    assert run(job, main, tools="timer").stdout == "{'child': 1}\n" * 2
    assert job.calls() == {"child": 1}


def test_a_pool_that_outlives_the_session(job):
    main = """
        with pyroctx.session() as first:
            pool = multiprocessing.get_context("spawn").Pool(1)
            pool.map(work, ["inside"])
        with pyroctx.session() as second:
            pool.map(work, ["later"])
        show(first), show(second), print(second.report().notes[0])
    """
    done = run(job, main)
    assert done.stdout.startswith("{'inside': 1}\n{}\nthe session did not record 1 worker")
    assert done.stderr.count("did not record 1 worker") == 1


def test_joblib(job):
    pytest.importorskip("joblib")
    main = """
        from joblib import Parallel, delayed
        with pyroctx.session() as session:
            Parallel(n_jobs=2)(delayed(work)("work") for _ in range(6))
        show(session)
    """
    assert run(job, main).stdout == "{'work': 6}\n"


def test_a_class_with_columns_goes_along_and_an_object_says_that_it_does_not(job):
    tools = """
        import pyroctx
        from pyroctx.hooks import Column
        class Hits:
            pyroctx_columns = {"hits": Column("count")}
            @pyroctx.hookimpl
            def end_region(self, row): row.add("hits", 1)
        class Keeper:
            @pyroctx.hookimpl
            def end_region(self): pass
    """
    job.write("tools.py", tools)
    main = """
        from tools import Hits, Keeper
        with pyroctx.session(Hits, Keeper()) as session:
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                pool.map(work, ["work"] * 3)
        print(session.report()[0]["hits"])
    """
    done = run(job, main)
    assert done.stdout == "3\n"
    assert done.stderr.startswith("pyroctx: Keeper did not run in spawned child processes.")
