"""The README's example."""

import sys


def test_it_solves_the_problem_and_shows_time_and_memory(job, root):
    done = job.command(sys.executable, root / "examples/poisson.py", 40, tools="timer,memory")
    assert float(done.stdout.split()[-1]) < 1e-7
    iterations = int(done.stdout.split()[4])
    stencil = job.rows()["solve/iteration/stencil"]
    assert (stencil["kind"], stencil["calls"]) == ("for", iterations)
    assert stencil["peak_bytes"] // (40 * 40 * 8) == 1
    kernels = [row for row in job.rows().values() if row["kind"] != "region"]
    assert len(kernels) == 7 and all(row["rate.bytes"] for row in kernels)
    assert stencil["count.bytes"] == iterations * 14 * 40 * 40 * 8
    assert "bytes/s" in done.stderr and "B/s" in done.stderr
    assert "high-water mark" in done.stderr


def test_a_wrong_answer_fails(job, root):
    source = (root / "examples/poisson.py").read_text()
    done = job.run(source.replace("u += step", "u -= step"), 10, status=1)
    assert "did not converge" in done.stderr
