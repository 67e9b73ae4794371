"""speedscope's and Hatchet's formats, as those programs read them."""

import json
import signal
from collections import Counter

import pytest

PROGRAM = """
    import threading, time
    from pyroctx import kernel, range_start, range_stop, region, allocate

    def solve():
        with region("solve"):
            for _ in range(20):
                with kernel("</script>"), region(""):
                    time.sleep(0.0001)

    first, second = range_start("read"), range_start("write")
    with region("main"):
        allocate("grid", 16, 800, "Cuda")
        thread = threading.Thread(target=solve)
        thread.start()
        range_stop(first)
        solve()
        thread.join()
    range_stop(second)
"""


def totals_of(file):
    """The time of each path in a speedscope file, whose events must be in order and nest."""
    totals = Counter()
    for profile in file["profiles"]:
        times = [event["at"] for event in profile["events"]]
        assert times == sorted(times)
        stack = []
        for event in profile["events"]:
            name = file["shared"]["frames"][event["frame"]]["name"]
            if event["type"] == "O":
                stack.append(name)
                totals["/".join(stack)] -= event["at"]
            else:
                totals["/".join(stack)] += event["at"]
                assert stack.pop() == name
    return dict(totals)


def timed(job):
    return {path: row["total_ns"] for path, row in job.rows().items()}


def export(job, name):
    job.cli("export", "-o", name)
    return job.folder / name


@pytest.mark.parametrize(("tools", "profiles"), [("timer,trace", 4), ("timer", 1)])
def test_speedscope_has_the_timers_totals(job, speedscope, tools, profiles):
    job.run(PROGRAM, tools=tools)
    seen = speedscope(export(job, "run.speedscope.json"))
    assert len(seen["profiles"]) == profiles
    assert totals_of(seen) == timed(job)


def test_speedscope_says_what_was_open(job, speedscope):
    job.run(
        """
        import os, signal, pyroctx
        with pyroctx.region("main"):
            with pyroctx.region("done"):
                pass
            os.kill(os.getpid(), signal.SIGKILL)
        """,
        tools="trace",
        status=-signal.SIGKILL,
    )
    totals = totals_of(speedscope(export(job, "run.speedscope.json")))
    assert totals.keys() == {"main (open)", "main (open)/done"}
    assert totals["main (open)"] > totals["main (open)/done"] > 0


def test_speedscope_stays_in_order_across_batches(job):
    job.run(
        """
        import threading
        from pyroctx import region

        def work():
            with region("outer"):
                for _ in range(20_000):
                    with region("a"), region("b"):
                        pass

        threads = [threading.Thread(target=work) for _ in range(2)]
        [thread.start() for thread in threads]
        """,
        tools="timer,trace",
    )
    assert totals_of(json.loads(export(job, "run.speedscope.json").read_text())) == timed(job)


def hatchet_rows(job):
    hatchet = pytest.importorskip("hatchet")
    frame = hatchet.GraphFrame.from_literal(json.loads(export(job, "t.hatchet.json").read_text()))
    assert "solve" in frame.tree()
    return {
        "/".join(each.frame["name"] for each in node.path()): row
        for node, row in frame.dataframe.iterrows()
    }


@pytest.mark.parametrize("removed", ["trace", "timer"])
def test_hatchet_has_the_timers_figures_from_either_tool(job, removed):
    job.run(PROGRAM, tools="timer,trace,memory")
    rows = job.rows()
    [file] = job.output.glob(f"*/{removed}.*")
    file.unlink()
    seen = hatchet_rows(job)
    assert seen.keys() == rows.keys()
    for path, row in rows.items():
        assert seen[path]["time (inc)"] == row["total_ns"] / 1e9
        assert seen[path]["time"] == row["self_ns"] / 1e9
        assert seen[path]["calls"] == row["calls"]
        assert seen[path]["peak_bytes"] == row["peak_bytes"]
    assert seen["main"]["peak_bytes"] >= 800


def test_hatchet_leaves_out_what_the_trace_filtered(job):
    job.run(PROGRAM, tools="timer,trace", PYROCTX_TRACE_EXCLUDE="main")
    next(job.output.glob("*/timer.*")).unlink()
    seen = hatchet_rows(job)
    assert "main" not in seen and seen["solve"]["calls"] == 2


def test_the_deepest_tree_is_written(job):
    job.run(
        """
        import pyroctx
        for _ in range(512):
            pyroctx.range_push("deep")
        """,
        tools="timer",
    )
    text = export(job, "t.hatchet.json").read_text()
    assert text.count('"children": [') == 512 and text.endswith("]}" * 512 + "]\n")


@pytest.fixture
def plugin_run(written):
    run = written()
    run.sums("io", "moved:sum:bytes wait:sum:ns:inclusive", {"a": (1000, 30), "a/b": (3000, 10)})
    return run


def test_speedscope_has_a_profile_for_each_of_a_plugins_sums(plugin_run, cli, speedscope, tmp_path):
    cli("export", plugin_run, "-o", tmp_path / "io.speedscope.json")
    seen = speedscope(tmp_path / "io.speedscope.json")
    assert [
        (each["name"], each["unit"], totals_of(seen | {"profiles": [each]}))
        for each in seen["profiles"]
    ] == [
        ("wait: all processes and threads", "nanoseconds", {"a": 30, "a/b": 10}),
        ("moved: all processes and threads", "bytes", {"a": 4000, "a/b": 3000}),
    ]


def test_hatchet_takes_a_plugins_time_where_there_is_no_other(plugin_run, cli):
    [a] = json.loads(cli("export", plugin_run, "-f", "hatchet", "-o", "-").stdout)
    assert a["metrics"] == {"time (inc)": 30e-9, "time": 20e-9, "moved": 1000, "wait": 30}
