"""Any tool's columns, as its files declare them: in every view, and beside other tools'."""

import csv
import io
import json
import math
import os
import random
import struct

import pytest

import pyroctx

ALL_BITS, SIGN = 2**64 - 1, 2**63


def column(report, key):
    return {"/".join(row["path"]): row[key] for row in report}


def keys(row):
    return [key for key in row if key not in ("path", "kind")]


def cells(report, line):
    return [cell.strip() for cell in str(report).splitlines()[line].split("  ") if cell.strip()]


def test_cells_go_by_the_declared_unit_and_else_by_the_name(written):
    run = written()
    run.sums("io", "a:sum:ns b:sum:bytes c_ns:sum d_bytes:sum e_ns:sum:count", {"x": (1500,) * 5})
    report = pyroctx.report(run)
    assert cells(report, 1) == ["path", "kind", "a", "b", "c", "d", "e ns"]
    assert cells(report, 2) == ["x", "region", "1.50 us", "1.50 kB", "1.50 us", "1.50 kB", "1,500"]


def test_two_columns_never_have_one_heading(written):
    run = written()
    run.timer({"x": [1]})
    run.sums("io", "total:sum", {"x": (3,)})
    assert cells(pyroctx.report(run), 1)[-1] == "total (count)"


def test_flat_counts_a_recursion_once_only_in_inclusive_columns(written):
    run = written()
    rows = {"f": (9, 1, 1, 5), "f/f": (6, 1, 1, 7), "f/f/f": (3, 1, 1, 2)}
    run.sums("io", "busy:sum:inclusive:ns own:sum below:tree worst:max:inclusive", rows)
    [row] = pyroctx.report(run, flat=True)
    assert [row[key] for key in keys(row)] == [9, 3, 3, 7]


def extreme(rule, whole=None, real=None):
    """The two words of a mixed min or max."""
    flip = ALL_BITS * (rule == "min")
    words = [0 if whole is None else (whole & ALL_BITS) ^ SIGN ^ flip, 0]
    if real is not None:
        [bits] = struct.unpack("<Q", struct.pack("<d", real))
        words[1] = bits ^ (ALL_BITS if bits & SIGN else SIGN) ^ flip
    return struct.pack("<QQ", *words)


@pytest.fixture
def mixed(written):
    def row(whole, real):
        added = struct.pack("<qd", whole or 0, real or 0)
        return added + extreme("min", whole, real) + extreme("max", whole, real)

    run = written()
    columns = "all:sum:mixed low:min:mixed:ns high:max:mixed"
    first = {"whole": row(2**60 + 1, None), "both": row(-3, -2.5), "none": row(None, None)}
    run.file("python.p", columns, first | {"top/zero": row(0, None)}, tool="p")
    run.file("python.p", columns, {"whole": row(2, None), "both": row(None, -7.25)}, tool="p")
    return run


def test_mixed_columns_keep_whole_numbers_exact_beside_floats(mixed):
    rows = {row["path"][-1]: [row[key] for key in keys(row)] for row in pyroctx.report(mixed)}
    assert rows == {
        "whole": [2**60 + 3, 2, 2**60 + 1],
        "both": [-12.75, -7.25, -2.5],
        "none": [0, None, None],
        "top": [0, None, None],
        "zero": [0, 0, 0],
    }


def test_no_value_is_never_shown_as_zero_and_sorts_last(mixed, cli):
    assert cells(pyroctx.report(mixed, filter="none"), 2) == ["none", "region", "0", "-", "-"]
    text = cli("report", mixed, "--format=csv", "--sort=high", "--flat").stdout
    assert [(row["path"], row["high"]) for row in csv.DictReader(io.StringIO(text))] == [
        *[("whole", str(2**60 + 1)), ("zero", "0"), ("both", "-2.5"), ("none", ""), ("top", "")]
    ]
    assert '"low": null' in cli("report", mixed, "--format=json").stdout


def test_a_mixed_column_that_holds_no_number_is_damage(written):
    run = written()
    run.timer({"kept": [1]})
    run.file("p", "high:max:mixed", {"a": extreme("max", real=math.nan)})
    assert "damaged: its column high holds what is no number" in pyroctx.report(run).notes[0]


def histogram(path, values, column=1, thread=1):
    """A record for each value, which must add up."""
    for value in values:
        octave, step = divmod(math.floor(16 * math.log2(value)), 16) if value else (64, 0)
        counts = [int(each == step) for each in range(16)]
        yield 7, struct.pack("<IIHH4x16I", path, thread, column, octave, *counts)


def test_histograms_merge_over_threads_ranks_and_a_flat_view(written):
    run, draw = written(), random.Random(1)
    values = [round(draw.lognormvariate(12, 2)) for _ in range(400)]
    for rank, share in enumerate([values[:200], values[200:]]):
        more = [*histogram(2, share[:50]), *histogram(3, share[50:150])]
        more += histogram(3, share[150:], thread=9)
        rows = {"f": (1, 123), "f/f": (1, 456), "g": (1, 0)}
        run.sums("p", "n:sum latency_ns:histogram", rows, more=more, rank=rank, ranks=2)
    f, g = pyroctx.report(run, flat=True)
    assert keys(f) == ["n", "latency_p50_ns", "latency_p90_ns", "latency_p99_ns"]
    for percent in (50, 90, 99):
        true = sorted(values)[4 * percent - 1]
        assert f[f"latency_p{percent}_ns"] == pytest.approx(true, rel=0.022)
    assert g["latency_p50_ns"] is None
    rows = pyroctx.report(run, per="thread", ranks=1, flat=True)
    [ninth] = [row for row in rows if row["thread"] == 9]
    assert ninth["latency_p50_ns"] == pytest.approx(sorted(values[350:])[24], rel=0.022)


def test_a_histogram_counts_zeros_and_keeps_its_unit(written):
    run = written()
    more = histogram(2, [0] * 6 + [1] * 3 + [2000], column=0)
    run.sums("p", "size:histogram:bytes", {"a": (0,)}, more=more)
    report = pyroctx.report(run, sort="size p99")
    assert keys(report[0]) == ["size_p50", "size_p90", "size_p99"]
    assert cells(report, 2)[2:] == ["0 B", "1 B", "2.00 kB"]


@pytest.mark.parametrize(
    "fields", [(2, 1, 0, 3), (2, 1, 2, 3), (2, 1, 1, 65), (2, 1, 1, 64), (77, 1, 1, 3)]
)
def test_an_impossible_histogram_is_damage(written, fields):
    run = written()
    run.timer({"kept": [1]})
    more = [(7, struct.pack("<IIHH4x16I", *fields, *[1] * 16))]
    run.sums("p", "n:sum size:histogram", {"a": (1, 0)}, more=more)
    assert "damaged" in pyroctx.report(run).notes[0]


@pytest.mark.parametrize(
    ("tools", "expected"),
    [
        ([("a", "a", "hits"), ("b", "b", "hits")], ["a.hits", "b.hits"]),
        ([("a", "a", "hits"), ("b", "b", "misses")], ["hits", "misses"]),
        ([("same", "a", "hits"), ("same", "b", "hits")], ["a.hits", "b.hits"]),
        ([("python.a", "a", "hits"), ("python.a_2", "a_2", "hits")], ["a.hits", "a_2.hits"]),
        (
            [("format", "a", "calls"), ("python.b", "b", "peak_bytes")],
            ["format.calls", "b.peak_bytes"],
        ),
        ([("same", "a", "calls"), ("same", "b", "calls")], ["a.calls", "b.calls"]),
        ([("a", "a", "path"), ("python.timer", "timer", "total_ns")], ["a.path", "timer.total_ns"]),
        ([("x", "a", "hits"), ("y", "a", "hits")], ["x.hits", "y.hits"]),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_columns_of_different_tools_are_never_added(written, tools, expected, order):
    run = written()
    for index, (value, (format, tool, name)) in enumerate([*enumerate(tools, 1)][::order]):
        file = run.sums(format, f"{name}:sum", {"x": (value,)}, tool=tool)
        file.rename(file.with_name(f"{index}.pyroctx"))
    report = pyroctx.report(run)
    assert report == [{"path": ["x"], "kind": "region", expected[0]: 1, expected[1]: 2}]
    assert report.notes == []


def test_a_timer_that_ran_twice_is_counted_once(written):
    run = written()
    run.timer({"x": [2]}, tool="second", pid=1)
    run.timer({"x": [1]}, pid=1)
    [row] = pyroctx.report(run)
    assert (row["total_ns"], row["second.total_ns"], row["second.self_ns"]) == (1e6, 2e6, 2e6)


@pytest.mark.parametrize("other", ["hits:max", "hits:sum:ns", "hits:sum:inclusive"])
def test_a_column_that_its_files_declare_differently_is_left_out(written, other):
    run = written()
    for hits in ("hits:sum", other, "hits:sum"):
        run.sums("p", f"{hits} kept:sum", {"x": (5, 1)})
    report = pyroctx.report(run)
    assert report == [{"path": ["x"], "kind": "region", "kept": 3}]
    [note] = report.notes
    assert "the column hits of p is left out, because its files declare it differently" in note


@pytest.mark.parametrize(
    ("declared", "view", "expected"),
    [
        ("sum:inclusive", {}, [10, 20, 30, 1]),
        ("sum:inclusive", {"flat": True}, [10, 20, 30, 1]),
        ("sum", {"flat": True}, [14, 28, 42, 1]),
        ("tree", {}, [14, 28, 42, 1]),
        ("tree", {"flat": True}, [14, 28, 42, 1]),
    ],
)
def test_a_plugins_time_gives_the_rank_figures_if_it_is_the_only_one(
    written, declared, view, expected
):
    run = written()
    for rank, scale in enumerate([1, 3]):
        rows = {"f": (7, 10 * scale), "f/f": (7, 4 * scale)}
        run.sums("p", f"n:sum wait:{declared}:ns", rows, rank=rank, ranks=2)
    report = pyroctx.report(run, **view)
    assert [report[0][key] for key in keys(report[0])[2:]] == expected
    assert report.notes == ["the rank figures are those of wait."]

    run.timer({"f": [1]}, rank=0, ranks=2)
    assert pyroctx.report(run, **view)[0]["rank_max_ns"] == 1e6


def test_a_plugin_alone_has_its_heaviest_rows_first(written):
    run = written()
    run.sums("p", "hits:sum", {"a": (1,), "b": (3,), "c": (2,)})
    assert [*column(pyroctx.report(run, top=2), "hits").items()] == [("b", 3), ("c", 2)]


def test_diff_shows_a_plugins_columns_and_does_not_gate_on_them(written, cli):
    before, after = written(), written()
    for run, scale in ((before, 1), (after, 3)):
        run.timer({"x": [5]})
        run.sums(
            "a", "hits:sum time_ns:sum worst:max:bytes", {"x": (scale, 10**9 * scale, 1000 * scale)}
        )
    after.sums("b", "hits:sum", {"x": (50,), "new": (1,)})
    done = cli("diff", before, after, "--fail-above=10%", "--format=json")
    x, new = json.loads(done.stdout)["rows"]
    assert (x["time_change_ns"], x["a.time_change_ns"], x["a.hits_change"]) == (0, 2e9, 2)
    assert (new["worst_before"], new["worst_change"]) == (None, None)
    assert "only one of the runs had b" in done.stderr
    assert cli("diff", before, after).stdout.splitlines()[3].endswith("3.00 kB  +2.00 kB")


def test_diff_compares_no_two_tools_columns(written, cli):
    before, after = written(), written()
    before.sums("a", "hits:sum", {"x": (1,)})
    after.sums("b", "hits:sum", {"x": (2,)})
    assert "hits" not in cli("diff", before, after, "--format=csv").stdout


def test_a_helpers_file_belongs_to_its_program(written):
    run = written()
    run.timer({"x": [1]}, pid=5)
    run.sums("python.p", "hits:sum", {"x": (2,)}, pid=6, behalf_of=5, tool="p")
    report = pyroctx.report(run, per="process")
    assert [(row["pid"], row["calls"], row["hits"]) for row in report] == [(5, 1, 2)]
    assert str(report).startswith("pyroctx: 1 process,")


def test_a_helper_that_has_its_file_mapped_is_running(written):
    import mmap

    run = written()
    place = {"host": os.uname().nodename, "pid": os.getpid(), "behalf_of": 2**22 + 1}
    file = run.sums("python.p", "hits:sum", {"x": (2,)}, finished=False, **place)
    with file.open("r+b") as stream, mmap.mmap(stream.fileno(), 0):
        [note] = pyroctx.report(run).notes
    assert note == f"still running, and counted so far: 1 process (pid {2**22 + 1})."
