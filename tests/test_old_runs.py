"""Runs that earlier releases wrote still open, whole.

Each folder in fixtures/ holds a run with a file of every format, and what its release made of it.
Never rewrite one: a new format version gets a new folder. The gpu file came from a stand-in driver.
"""

import json
from pathlib import Path

import pytest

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
    then = json.loads((fixture / expected).read_text())
    now = json.loads(job.cli(*command.split(), fixture / "run").stdout)
    assert as_far_as(now, then) == then
