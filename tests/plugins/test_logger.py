import re

import pytest

SOURCE = """
    import pyroctx
    with pyroctx.region("solve"), pyroctx.kernel("axpy"):
        pyroctx.mark("two\\nlines")
    pyroctx.range_stop(pyroctx.range_start("io"))
"""
LINES = [
    "begin region 'solve'",
    "  begin for 'axpy' (kernel 1)",
    "    mark 'two\\nlines'",
    "  end for 'axpy'",
    "end region 'solve'",
    "start range 'io' (id 1)",
    "stop range 'io'",
]


def without_figures(text):
    return re.sub(r"(?m)^\[\d+\] | after [\d.]+ ms$", "", text).splitlines()


def test_one_indented_line_for_each_event(job):
    done = job.run(SOURCE, tools="logger")
    assert (done.stdout, without_figures(done.stderr)) == ("", LINES)
    assert not job.output.exists()


def test_lines_can_go_to_a_file(job):
    assert job.run(SOURCE, tools="logger", PYROCTX_LOGGER_FILE="events.log").stderr == ""
    assert without_figures((job.folder / "events.log").read_text()) == LINES
    done = job.run(SOURCE, tools="logger", PYROCTX_LOGGER_FILE="no/events.log", status=1)
    assert "PYROCTX_LOGGER_FILE: cannot write" in done.stderr


@pytest.mark.unsanitized
def test_nothing_is_kept_of_threads_that_have_ended(job):
    source = """
        import sys, threading, pyroctx
        work = pyroctx.region("work")(lambda: None)
        def blocks_after(threads):
            for _ in range(threads):
                thread = threading.Thread(target=work)
                thread.start(), thread.join()
            return sys.getallocatedblocks()
        print(-blocks_after(100) + blocks_after(500))
    """
    assert int(job.run(source, tools="logger", PYROCTX_LOGGER_FILE="log").stdout) < 250
