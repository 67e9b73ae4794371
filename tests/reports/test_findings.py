"""Findings as a part of reports: views, formats, third parties' rules, and whom to blame."""

import json
import re

import pytest

import pyroctx

MINUTE = 60_000  # ms. A written run takes an hour
RULES = """
from pyroctx.reports import Reader
def each_path(rows, wall_ns):
    for row in rows:
        text = f"{row['path'][-1]} has {row['kept']} in {row['total_ns']} of {wall_ns}"
        yield {"path": row["path"], "loss_ns": row["kept"], "text": text}
def broken(rows, wall_ns):
    yield {"path": (), "loss_ns": 99, "text": "half done"}
    BROKEN
class R(Reader):
    def finish(self, summary):
        summary.add_rule("broken", broken)
        summary.add_rule("mine", each_path)
"""


@pytest.fixture
def tool_run(written, install):
    def make(amounts, broken="1 / 0"):
        install("readers", RULES.replace("BROKEN", broken), good="R")
        run = written()
        run.timer({path: [59 * MINUTE] for path in amounts}, pid=1)
        run.sums("good", "kept:sum", {path: (n,) for path, n in amounts.items()}, pid=1)
        return run

    return make


def test_five_are_given_and_the_largest_loss_comes_first(tool_run, cli):
    run = tool_run({("a",) * depth: n for depth, n in enumerate([3, 7, 1, 6, 2, 5, 4], 1)})
    report = pyroctx.report(run)
    assert [len(each["path"]) for each in report.findings] == [2, 4, 6, 7, 1]
    text = f"a has 7 in {59 * 60 * 10**9} of {3600 * 10**9}"
    assert report.findings[0] == {"kind": "mine", "path": ["a", "a"], "text": text}
    assert f"\nfinding 1 (mine): {text}\nfinding 2 " in str(report)
    assert json.loads(cli("report", run, "--format=json").stdout)["findings"] == report.findings
    for view in ({"flat": True}, {"top": 1}, {"per": "thread"}, {"filter": "nothing"}):
        assert pyroctx.report(run, **view).findings == report.findings
    assert pyroctx.report(run, since=report).findings == []


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("raise SystemExit(3)", "SystemExit: 3"),
        ("yield 'text'", "a finding is a dict with path, text, loss_ns"),
        ("yield dict(path='a/b', loss_ns=1, text='t')", "path is a tuple of names, and not 'a/b'"),
        ("yield dict(path=(), loss_ns=1e999, text='t')", "no finite number"),
        ("yield dict(path=(), loss_ns=1, text=None)", "text is a sentence"),
        ("rows.clear(), rows[0]", "IndexError"),
    ],
)
def test_a_rule_that_fails_costs_only_itself(tool_run, broken, cause):
    report = pyroctx.report(tool_run({"a": 5}, broken))
    assert [each["kind"] for each in report.findings] == ["mine"] and report[0]["kept"] == 5
    (note,) = report.notes
    assert note.startswith("the rule broken of good failed") and cause in note


def test_a_name_cannot_reach_the_terminal_through_a_finding(tool_run):
    report = pyroctx.report(tool_run({("a\x1b[2J\nb",): 5}))
    assert "a\x1b[2J\nb has 5" in report.findings[0]["text"]
    assert "\x1b" not in str(report) and "\nb has" not in str(report)


def test_the_manuals_rule_works(root, written, install):
    source = re.search(r"(?s)```python\n(.*?)```", (root / "docs/findings.md").read_text())[1]
    install("readers", source, cache="CacheReader")
    run = written()
    run.sums("cache", "misses:sum", {"load": (999,), "load/parse": (1234,)})
    text = "load/parse misses the cache 1,234 times; enlarge it."
    found = {"kind": "cold_cache", "path": ["load", "parse"], "text": text}
    assert pyroctx.report(run).findings == [found]


def job_of(written, first, second, minutes, **keywords):
    """Each rank spends its minutes in `first`, and the rest of 50 in `second`."""
    run = written()
    for rank, own in enumerate(minutes):
        parts = {"step": 50, f"step/{first}": own, f"step/{second}": 50 - own}
        calls = {path: [each * MINUTE / 10] * 10 for path, each in parts.items()}
        run.timer(calls, rank=rank, **{"ranks": len(minutes)} | keywords)
    return run


@pytest.mark.parametrize(
    ("first", "second", "minutes", "said"),
    [
        ("data", "backward", [1, 31], "in step/data, and they wait for it in step/backward; check"),
        ("flux", "Halo exchange", [10, 40], "in step/flux, and they wait for it in step/Halo"),
        ("flux", "norm", [10, 40, 10], "and they spend 1,800.0 s more in step/norm; add the tool"),
        ("flux", "barrier", [10, 40, 10, 10, 39, 10], "in step/flux (as does rank 4), and they"),
    ],
)
def test_a_straggler_by_the_timer_alone(written, first, second, minutes, said):
    (found,) = pyroctx.report(job_of(written, first, second, minutes)).findings
    assert (found["kind"], found["path"], found["rank"]) == ("straggler", ["step", first], 1)
    assert found["text"].startswith("rank 1 spends 1,800.0 s more than the others ")
    assert said in found["text"]


@pytest.mark.parametrize(
    ("first", "second", "minutes", "keywords"),
    [
        pytest.param("flux", "norm", [10, 40], {}, id="either of two may be the one that waits"),
        pytest.param("flux", "compile", [10, 40], {}, id="no name says so"),
        pytest.param("flux", "barrier", [1, 40, 40], {}, id="one only waits for the others"),
        pytest.param("flux", "barrier", [30, 35, 31], {}, id="a small difference"),
        pytest.param("flux", "barrier", [10, 40], {"ranks": 3}, id="a rank is missing"),
        pytest.param("flux", "barrier", [10, 40], {"filter": {"every": 2}}, id="sampled"),
    ],
)
def test_no_rank_is_blamed_on_a_guess(written, first, second, minutes, keywords):
    report = pyroctx.report(job_of(written, first, second, minutes, **keywords))
    assert report.findings == [] and "the rule" not in str(report.notes)


def test_one_slow_rank_among_many_is_found_though_its_path_is_light_on_average(written):
    run = job_of(written, "retry", "barrier", [0] * 150 + [20] + [0] * 49)
    (found,) = pyroctx.report(run).findings
    assert (found["path"], found["rank"]) == (["step", "retry"], 150)


def test_ranks_that_all_wait_for_input_have_no_straggler(written):
    (found,) = pyroctx.report(job_of(written, "data", "backward", [40, 40])).findings
    assert found["text"].startswith(
        "step/data waits 2,400.0 s on the mean rank for input, 240.0 s a call and 80% of step; "
    )


def test_a_long_call_is_not_stuck_while_calls_end_inside_it(job):
    source = """
        import os, time, pyroctx
        with pyroctx.region("epoch"): pass
        with pyroctx.region("epoch"):
            for _ in range(100):
                with pyroctx.region("step"): time.sleep(0.02)
            os._exit(0)
    """
    job.run(source, tools="timer")
    assert job.rows()["epoch"]["open_ns"] > 10**9 and job.findings("stuck") == {}


def test_no_view_changes_a_real_runs_findings(job, cli):
    source = """
        import time, pyroctx
        for step in range(30):
            with pyroctx.region("step"):
                with pyroctx.region("layer.0"), pyroctx.region("work"):
                    time.sleep(1.5 * (step == 0))
                with pyroctx.region("layer.1"), pyroctx.region("work"):
                    time.sleep(0.5 * (step % 10 == 5))
        for number in range(150):  # more than the table at exit shows
            with pyroctx.region(f"light {number}"): pass
    """
    at_exit = job.run(source, tools="timer").findings
    found = {each["kind"]: each["path"] for each in pyroctx.report(job.output).findings}
    assert found["warm_up"] == ["step", "layer.0", "work"]
    assert found["tail"] == ["step", "layer.1", "work"]
    for view in (
        "--flat",
        "--bottom-up",
        "--top=1",
        "--filter=light",
        "--sort=path",
        "--per=thread",
    ):
        assert cli("report", job.output, view).findings == at_exit
    # A folded row mixes the layers, and so has no first call or median of its own.
    assert not [each for each in pyroctx.report(job.output, fold=True).findings if each["path"][1:]]
