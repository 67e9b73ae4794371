"""Runs that earlier releases wrote still open, whole.

Each folder in fixtures/ holds a run with a file of each format that was new, and what its release
made of it. Never rewrite one: a new format version gets a new folder. Version 1's gpu file came
from a stand-in driver. Version 2 has a Python plugin's columns of every rule. timer-2 has
histograms of both widths and counts, with version 2 of trace, and of gpu from the stand-in.
gpu-3 is from the stand-in too, with a duty. killed has every tool and a plugin, on two ranks of
which one was killed in a region.
"""

import hashlib
import importlib.metadata
import json
from pathlib import Path

import pytest

import pyroctx
from pyroctx.reports.read import files

FIXTURES = sorted(Path(__file__).with_name("fixtures").iterdir())


def as_far_as(now, then):
    """`now` without the keys that later releases have added."""
    if isinstance(then, dict):
        return {key: as_far_as(now[key], value) for key, value in then.items()}
    if isinstance(then, list):
        return [as_far_as(*pair) for pair in zip(now, then, strict=True)]
    return now


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda folder: folder.name)
@pytest.mark.parametrize(
    ("command", "expected"),
    [("report --format json", "report.json"), ("export --format chrome -o -", "trace.json")],
)
def test_an_old_run_reads_as_it_did(job, fixture, command, expected):
    text = (fixture / expected).read_text()
    # A note's wording may improve. What it states may not change.
    then = json.loads(text.replace("heard no name that matches", "left out the names that match"))
    now = json.loads(job.cli(*command.split(), fixture / "run").stdout)
    assert as_far_as(now, then) == then


def test_each_version_of_each_format_has_a_fixture():
    """tests/stress checks the same of each type of record that the tools write."""
    opened = [files.open_file(str(path)) for each in FIXTURES for path in each.glob("run/*")]
    kept = {(file.format, file.version) for file in opened}
    kept |= {("container", file.data[8]) for file in opened}
    readers = importlib.metadata.entry_points(group="pyroctx.readers")
    newest = {each.name: each.load().version for each in readers if each.dist.name == "pyroctx"}
    newest |= {"container": files.VERSION, "python.sizes": 1}
    assert kept >= {(name, 1 + older) for name, last in newest.items() for older in range(last)}
    assert len(newest) >= 10


def test_the_released_fixture_is_as_it_was_released():
    paths = sorted(Path(__file__).with_name("fixtures").glob("version-1/**/*.*"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()
    assert digest[:16] == "754dfa8644435872"


def test_a_python_plugins_columns_hold_what_was_added():
    """The plugin added -2, 0.5 and 7 to each column of solve, but 0, 100 and 4,000 to `size`."""
    solve, axpy = pyroctx.report(Path(__file__).with_name("fixtures") / "version-2/run")
    assert [solve[key] for key in ("added", "least_ns", "most")] == [5.5, -2, 7]
    assert (solve["size_p50"], solve["size_p99"]) == pytest.approx((100, 4000), rel=0.022)
    assert [axpy[key] for key in ("added", "least_ns", "size_p50")] == [0, None, None]


def test_counts_and_percentiles_hold_what_was_sent():
    """Three steps each counted 4,096 tokens and half a flop, and copied for 100, 200 and 400 ns."""
    report = pyroctx.report(Path(__file__).with_name("fixtures") / "timer-2/run")
    rows = {row["path"][-1]: row for row in report}
    step, copies = rows["step"], rows["Memcpy HtoD"]
    assert (step["count.tokens"], step["count.flops"], copies["count.bytes"]) == (12_288, 1.5, 5600)
    middle = step["total_ns"] - step["min_ns"] - step["max_ns"]
    assert (step["p50_ns"], copies["p50_ns"]) == pytest.approx((middle, 200), rel=0.03)


@pytest.mark.parametrize("old", ["version-1", "timer-2"])
def test_a_diff_with_a_newer_run_finds_no_column_at_odds(job, old):
    before, after = (Path(__file__).with_name("fixtures") / each / "run" for each in (old, "gpu-3"))
    assert "differently, so it is left out" not in job.cli("diff", before, after).stdout
