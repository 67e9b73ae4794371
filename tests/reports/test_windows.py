"""`since`: only what happened after an earlier report."""

import pickle
import re
import time

import pytest

import pyroctx
from pyroctx.hooks import Column


class Sizes:
    pyroctx_columns = {
        "sent": Column("bytes"),
        "largest": Column("bytes", merge="max"),
        "size": Column("bytes", merge="histogram"),
    }
    size = 0

    @pyroctx.hookimpl
    def end_region(self, row):
        for name in self.pyroctx_columns:
            row.add(name, self.size)


def call(name, seconds=0, times=1):
    for _ in range(times):
        with pyroctx.region(name):
            time.sleep(seconds)


def by_path(report):
    return {"/".join(row["path"]): row for row in report}


def test_a_window_has_only_the_later_calls():
    with pyroctx.session() as session:
        call("load")
        call("step", 0.2, times=2)
        first = session.report()
        call("step", times=50)
        call("save")
    whole, window = session.report(), session.report(since=first)
    assert {path: row["calls"] for path, row in by_path(window).items()} == {"step": 50, "save": 1}
    step, before, after = (by_path(each)["step"] for each in (window, first, whole))
    assert step["total_ns"] == step["self_ns"] == after["total_ns"] - before["total_ns"]
    assert step["p99_ns"] < 0.15e9 < after["p99_ns"]
    assert step["max_ns"] is None and step["first_ns"] is None
    assert window.wall_ns == whole.wall_ns - first.wall_ns
    assert sum(row["self_ns"] for row in window) + window.unmarked_ns == window.wall_ns


def test_windows_follow_each_other_in_any_view():
    sizes = Sizes()
    with pyroctx.session("timer", sizes) as session:
        earlier, seen = session.report(), []
        for sizes.size, view in [(1000, {}), (10, {"flat": True}), (5000, {"filter": "step"})]:
            call("step", times=3)
            earlier = pickle.loads(pickle.dumps(session.report(since=earlier, **view)))
            (row,) = earlier
            assert row["size_p50"] == pytest.approx(sizes.size, rel=0.03)
            seen.append((row["calls"], row["sent"], row["largest"]))
        assert not session.report(since=earlier)
    assert seen == [(3, 3000, 1000), (3, 30, None), (3, 15000, 5000)]


def test_an_open_parent_stays_and_its_call_counts_where_it_ends():
    with pyroctx.session() as session:
        with pyroctx.region("train"):
            call("step")
            first = session.report()
            call("step")
            second = session.report(since=first)
    rows = by_path(second)
    assert (rows["train"]["calls"], rows["train"]["open"], rows["train/step"]["calls"]) == (0, 1, 1)
    assert [row["calls"] for row in session.report(since=second)] == [1]


def test_the_rank_figures_are_the_windows_too(written):
    run = written()
    for rank, ms in enumerate([[100], [10]]):
        run.timer({"step": ms}, rank=rank, ranks=2, pid=1 + rank)
    first = pyroctx.report(run)
    for rank, ms in enumerate([[100, 1], [10, 5]]):
        run.timer({"step": ms}, rank=rank, ranks=2, pid=1 + rank)
    (row,) = pyroctx.report(since=first)
    assert (row["rank_min_ns"], row["rank_max_ns"], row["slowest_rank"]) == (1e6, 5e6, 1)
    assert (first[0]["slowest_rank"], pyroctx.report(run)[0]["slowest_rank"]) == (0, 0)


def test_a_job_reports_on_itself_though_a_newer_run_exists(job):
    job.write("other.py", "import pyroctx\nwith pyroctx.region('other'): pass")
    source = """
        import os, subprocess, sys, pyroctx
        with pyroctx.region("own"): pass
        env = {key: value for key, value in os.environ.items() if not key.startswith("_PYROCTX")}
        subprocess.run([sys.executable, "other.py"], env=env, check=True)
        first = pyroctx.report()
        with pyroctx.region("later"): pass
        print(first[0]["path"], [row["path"] for row in pyroctx.report(since=first)])
    """
    assert job.run(source, tools="timer").stdout == "['own'] [['later']]\n"
    local = job.run(source, tools="timer", PYROCTX_LOCAL_DIR=job.folder / "local")
    assert local.stdout == "['own'] [['later']]\n"


def test_a_wrong_earlier_report_is_refused(written):
    one, other = written(), written()
    for run in (one, other):
        run.timer({"a": [1]})
    first = pyroctx.report(one)
    with pytest.raises(ValueError, match=f"since: that report is of {one.folder}"):
        pyroctx.report(other, since=first)
    with pytest.raises(ValueError, match="the same `per`, `ranks` and"):
        pyroctx.report(one, since=first, per="rank")
    with pytest.raises(TypeError, match="since: give an earlier report of this run, not list"):
        pyroctx.report(one, since=list(first))


def test_the_manuals_recipe_logs_each_window_to_tensorboard(job, root):
    pytest.importorskip("torch")
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    blocks = re.findall(r"(?s)```python\n(.*?)```", (root / "docs/reports.md").read_text())
    job.run(next(block for block in blocks if "SummaryWriter" in block), tools="timer")
    logged = events.EventAccumulator(str(job.folder / "logs")).Reload()
    assert [each.step for each in logged.Scalars("step/p99_ns")] == [100, 200, 300]
    assert [each.value for each in logged.Scalars("step/calls")] == [100] * 3
    rates, times = logged.Scalars("step/rate.tokens"), logged.Scalars("step/total_ns")
    for rate, total in zip(rates, times, strict=True):
        assert rate.value == pytest.approx(100 * 4096 / (total.value / 1e9), rel=0.001)


@pytest.mark.parametrize("view", [{}, {"flat": True}, {"per": "rank"}])
def test_a_column_that_covers_descendants_reaches_ancestors_that_did_nothing(written, view):
    """As under mpi, gpu or hotspots, while the outer regions are still open."""
    run = written()
    run.sums("waits", "held_ns:tree", {"train/step/send": [5], "setup": [1]}, pid=7)
    earlier = pyroctx.report(run, **view)
    run.sums("waits", "held_ns:tree", {"train/step/send": [8], "setup": [1]}, pid=7)
    window = pyroctx.report(run, since=earlier, **view)
    waits = {row["path"][-1]: row["held_ns"] for row in window}
    assert waits == {"train": 3, "step": 3, "send": 3}
