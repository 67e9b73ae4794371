import sys

import pytest

TESTS = """
    import pytest, pyroctx
    @pytest.mark.parametrize("n", [1, 2])
    def test_passes(n):
        assert pyroctx.range_push("inside") == 0
        pyroctx.range_pop()
    def test_fails(): assert False
"""
PASSES = "test_it.py::test_passes"
ROWS = {
    **{f"{PASSES}[{n}]{inside}": 1 for n in (1, 2) for inside in ("", "/inside")},
    "test_it.py::test_fails": 1,
}


@pytest.mark.parametrize("workers", [[], ["-n", "2"]])
def test_each_test_is_a_region(job, workers):
    if workers:
        pytest.importorskip("xdist")
    job.write("test_it.py", TESTS)
    done = job.command(sys.executable, "-m", "pytest", "--pyroctx", *workers, status=1)
    assert "1 failed, 2 passed in" in done.stdout
    assert done.stderr.count("test_fails") == 1
    assert job.calls() == ROWS


def test_under_pyroctx_run_pytest_has_nothing_to_warn_of(job):
    job.write("test_it.py", TESTS)
    done = job.cli("run", "-m", "pytest", "--pyroctx", "-W", "error", status=1)
    assert "1 failed, 2 passed in" in done.stdout
    assert job.calls() == ROWS


def test_without_the_option_nothing_starts(job):
    job.write(
        "test_it.py",
        """
        import os, sys
        def test_off(request):
            assert request.config.pluginmanager.has_plugin("pyroctx")
            assert not {"pyroctx.runtime.process", "pyroctx.instrument"} & set(sys.modules)
            assert not [name for name in os.environ if "PYROCTX" in name]
        """,
    )
    assert job.command(sys.executable, "-m", "pytest").stderr == ""
    assert not job.output.exists()
