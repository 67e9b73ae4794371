"""pdb works as ever in marked and instrumented code."""

import sys

import pytest

PROGRAM = """
    import sys
    import pyroctx

    mark = pyroctx.region if sys.argv[1:] else lambda function: function

    @mark
    def work(n):
        total = 0
        breakpoint()
        total += 1
        for i in range(n):
            total += 10
        exec("print('in exec')")
        return total

    print("result", work(2))
"""


@pytest.mark.parametrize(
    "commands",
    [
        "next;jump 12;continue",
        "next;next;jump 9;continue;continue",
        "until 14;step;quit",
        "until 14;step;step;step;step;step;where;continue",
        "next;total = 5;return;next;continue",
    ],
)
@pytest.mark.parametrize("how", ["instrumented", "marked"])
def test_a_dialogue_with_pdb_is_the_same(job, how, commands):
    script = job.write("debugged.py", PROGRAM)
    typed = {"input": commands.replace(";", "\n") + "\ny\n", "status": None}
    plain = job.command(sys.executable, script, **typed)
    if how == "marked":
        ours = job.command(sys.executable, script, "marked", tools="timer", **typed)
    else:
        ours = job.cli("run", script, **typed)
    assert (ours.stdout, ours.returncode) == (plain.stdout, plain.returncode)
    assert ("result" in plain.stdout) != commands.endswith("quit")
    assert job.calls()["work" if how == "marked" else "__main__.work"] == 1
