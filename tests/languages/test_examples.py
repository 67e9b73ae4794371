"""Each language's example, built and run by the commands in its opening comment."""

import os
import re
import shutil
import sys

import pytest


@pytest.fixture
def example(job, root):
    def run(source):
        shutil.copytree((root / "examples" / source).parent, job.folder, dirs_exist_ok=True)
        commands = re.findall(
            r"(?m)^(?://|!|#) {5}(\S.*)", (root / "examples" / source).read_text()
        )
        done = job.command("sh", "-ec", "\n".join(commands), CFLAGS="-O0")
        return done.stdout.splitlines()[-1]

    return run


def without_pyroctx(job, source):
    """The output of a Python that cannot import pyroctx, although tools are asked for."""
    check = "import importlib.util; assert not importlib.util.find_spec('pyroctx')\n"
    done = job.command(sys.executable, "-S", "-c", check + source, tools="timer", PYTHONPATH="")
    assert done.stderr == ""
    return done.stdout


def needs_pyroctx(job, binary):
    return "pyroctx" in "".join(re.findall(r"\[.*\]", job.command("readelf", "-d", binary).stdout))


def test_cpp(job, example):
    assert example("cpp/solver.cpp") == "21097.456"
    roots = "python/roots to 1000"
    assert job.calls() == {"python": 1, roots: 1, f"{roots}/newton": 1003}
    assert job.rows()[roots]["count.skipped"] == 3
    assert not needs_pyroctx(job, "build/libsolver.so")
    source = "import ctypes; ctypes.CDLL('build/libsolver.so').sum_of_roots(0, 9); print('ran')"
    assert without_pyroctx(job, source) == "ran\n"


def test_fortran(job, example):
    assert example("fortran/heat.f90") == "0.079589"
    assert job.calls() == {"solve": 1, "solve/sweep": 50, "sweep": 50}
    assert job.rows()["solve"]["count.cells"] == 50 * 100_000
    assert not needs_pyroctx(job, "build/heat")
    alone = job.command("build/heat", OMP_NUM_THREADS=1)
    assert (alone.stdout, alone.stderr) == ("0.079589\n", "")


def test_cython(job, example):
    pytest.importorskip("Cython")
    assert example("cython/primes.pyx") == "78498"
    assert job.calls() == {"python": 1, "python/sieve": 1}
    assert job.rows()["python/sieve"]["count.primes"] == 78498
    assert without_pyroctx(job, "import primes; print(primes.count_below(100))") == "25\n"


def test_cython_finds_every_mark_with_no_include_path(job):
    pytest.importorskip("Cython")
    import pyroctx

    source = """
        cimport pyroctx
        def work(str name):
            pyroctx.pyroctx_push(name.encode())
            with nogil:
                pyroctx.pyroctx_stop(pyroctx.pyroctx_start("range"))
                pyroctx.pyroctx_mark("mark")
                pyroctx.pyroctx_declare_metadata("key", "value")
                pyroctx.pyroctx_pause()
                pyroctx.pyroctx_resume()
            return pyroctx.pyroctx_pop(), pyroctx.pyroctx_enabled()
    """
    site = os.path.dirname(pyroctx.__path__[0])
    cythonize = [sys.executable, "-m", "Cython.Build.Cythonize", "-i", job.write("all.pyx", source)]
    job.command(*cythonize, PYTHONPATH=site, CFLAGS=f"-O0 -I{pyroctx.get_include()}")
    done = job.run("import all, pyroctx; print(all.work('größe'))", tools="timer")
    assert (done.stdout, job.calls()) == ("(0, True)\n", {"größe": 1, "range": 1})
    assert job.report()["metadata"]["key"] == "value"


def test_numba_compiled_and_then_cached(job, example):
    pytest.importorskip("numba")
    calls = {"compile": 1, "python": 1, "python/odd": 50_000, "python/even": 49_999}
    assert example("numba/collatz.py") == "350"
    assert job.calls() == calls

    again = job.command(sys.executable, "collatz.py", tools="timer", NUMBA_DEBUG_CACHE=1)
    assert "data loaded from" in again.stdout and "data saved to" not in again.stdout
    assert job.calls() == calls
    assert sum(row.get("count.steps") or 0 for row in job.rows().values()) == 10_753_712
