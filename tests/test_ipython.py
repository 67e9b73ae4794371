import subprocess

import pytest

pytest.importorskip("IPython")


def cells(job, *sources):
    """What a shell prints for each cell, and whether the cell succeeded."""
    source = f"""
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance(colors="nocolor")
        for cell in {["%load_ext pyroctx", *sources]!r}:
            print(shell.run_cell(cell).success, end="\\f", flush=True)
    """
    done = job.run(source, IPYTHONDIR=job.folder / "ipython", stderr=subprocess.STDOUT)
    return done.stdout.split("\f")[1:-1]


def calls(output):
    rows = [line.split() for line in output.splitlines() if " region " in line]
    return {row[0]: int(row[2]) for row in rows}


def test_each_cell_shows_its_own_table(job):
    _, first, second, third = cells(
        job,
        "import colorsys, pyroctx\ndef earlier(): return colorsys.rgb_to_hls(0, 0, 0)",
        "%%pyroctx --instrument 'colorsys.*' --instrument nope\nx = earlier()\n6 * 7",
        "%%pyroctx\ndef new(): earlier()\nwith pyroctx.region('marked'): new(), new()\n6 * 7;",
        "x, pyroctx.enabled()",
    )
    assert calls(first) == {"colorsys.rgb_to_hls": 1}
    assert "'nope' matched nothing" in first
    assert first.endswith(": 42\nTrue")
    assert calls(second) == {"marked": 1, "__main__.new": 2, "__main__.earlier": 2}
    assert ": 42\n" not in second
    assert "((0.0, 0.0, 0.0), False)" in third
    assert not job.output.exists()


def test_a_cell_that_raises_fails_and_keeps_its_table(job):
    [failed] = cells(job, "%%pyroctx\ndef divide(): return 1 / 0\ndivide()")
    assert calls(failed) == {"__main__.divide": 1}
    assert failed.count("ZeroDivisionError: division by zero") == 1
    assert "return 1 / 0" in failed
    assert failed.endswith("False")


def test_a_mistake_in_the_options_gets_one_line(job):
    lines = ["--tools timr", "--instrument a..b", "--unknown", "--tools 'open"]
    causes = ["Did you mean 'timer'", "bad pattern", "unrecognized", "No closing quotation"]
    outputs = cells(job, *(f"%%pyroctx {line}\nprint('ran')" for line in lines))
    for output, cause in zip(outputs, causes, strict=True):
        message, succeeded = output.splitlines()
        assert cause in message
        assert succeeded == "False"
