"""What a later version may write is skipped with one note, and the rest is read."""

import pytest

import pyroctx


def figures(report, *keys):
    return {"/".join(row["path"]): tuple(row[key] for key in keys) for row in report}


def test_an_unknown_kind_keeps_its_descendants_in_place(written, cli):
    run = written()
    for _ in range(2):
        run.timer({"a": [10], "a/b": [1], "a/x:future": [6], "a/x:future/b": [4], "y:future": [9]})
    report = pyroctx.report(run)
    assert figures(report, "calls", "total_ns", "self_ns") == {
        "a": (2, 20e6, 6e6),
        "a/x": (None, None, None),
        "a/x/b": (2, 8e6, 8e6),
        "a/b": (2, 2e6, 2e6),
    }
    assert report.notes == ["left out as unknown to this version of pyroctx: paths of kind 999."]
    assert figures(pyroctx.report(run, flat=True), "total_ns") == {"a": (20e6,), "b": (10e6,)}
    for command in (["report", "--sort=self"], ["report", "--format=html"], ["diff", run], ["top"]):
        assert "paths of kind 999" in cli(*command, run).stdout


def test_an_unknown_record_is_passed_over(written):
    run = written()
    for _ in range(2):
        run.timer({"a": [1]}, more=[(63, b"\xff" * 24), (40, b"")])
    report = pyroctx.report(run)
    assert figures(report, "calls") == {"a": (2,)}
    [note] = report.notes
    assert "records of type 40; records of type 63" in note


@pytest.mark.parametrize(
    ("declared", "words", "cause"),
    [
        ("median", 1, "'median'"),
        ("sum:joules", 1, "'joules'"),
        ("median:mixed", 2, "'median' and 'mixed'"),
        ("sum:mixed:later", 2, "'later'"),
    ],
)
def test_an_unknown_rule_or_option_costs_only_its_column(written, declared, words, cause):
    run = written()
    run.sums("p", f"first:sum odd:{declared} last:sum", {"a": (1, *[-1] * words, 3)})
    report = pyroctx.report(run)
    assert report == [{"path": ["a"], "kind": "region", "first": 1, "last": 3}]
    [note] = report.notes
    assert f"the column odd of p, declared as {cause}" in note


@pytest.mark.parametrize("columns", ["a", "a:", ":sum", "a:sum a:sum", "a:s\0m"])
def test_columns_that_no_version_would_write_are_damage(written, columns):
    run = written()
    run.timer({"kept": [1]})
    run.sums("p", columns, {"a": (1, 1)})
    assert "damaged: it does not say what it holds" in pyroctx.report(run).notes[0]
