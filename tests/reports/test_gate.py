"""What `pyroctx diff` takes for a regression: calls, outliers, several runs, columns and ranks."""

import json
import math
import random
import struct
from collections import Counter

import pytest
from markdown_it import MarkdownIt

COLUMNS = (
    "calls:sum total_ns:sum min_ns:min max_ns:max _squares:real open:sum _open_since:sum"
    " unclosed:sum _durations:histogram:ns _first:min:wide _slowest:max:wide"
)
ONES = 2**64 - 1


def buckets(path, column, values):
    for bucket, count in Counter(int(16 * math.log2(each)) for each in values).items():
        counts = [count * (step == bucket % 16) for step in range(16)]
        yield 7, struct.pack("<IIHH4x16I", path, 1, column, bucket // 16, *counts)


@pytest.fixture
def run(written):
    """Writes a run with histograms. Each argument is a rank: its paths' durations in ms.

    Parents stand before their children.
    """

    def write(*ranks, output=None):
        found = written(output)
        for rank, paths in enumerate(ranks):
            rows, more = {}, []
            for number, (path, calls) in enumerate(paths.items(), 2):
                ns = [round(ms * 1e6) for ms in calls]
                ended = len(ns), sum(ns), min(ns) ^ ONES, max(ns), sum(each**2 for each in ns)
                ends = 1 ^ ONES, ns[0] ^ ONES, max(ns), ns.index(max(ns)) + 1
                rows[path] = struct.pack("<qqQQd32x4Q", *ended, *ends)
                more += buckets(number, 8, ns)
            found.file("timer", COLUMNS, rows, more=more, version=2, rank=rank, ranks=len(ranks))
        return found

    return write


@pytest.fixture
def fails(cli):
    """What fails a 10% gate, as "path: measure". A side is a run, or a list of them."""

    def judge(before, after, *flags):
        several = isinstance(before, list)
        sides = ["--before", *before, "--after", *after] if several else [before, after]
        done = cli("diff", *sides, "--fail-above=10%", "--format=json", *flags, status=None)
        rows = json.loads(done.stdout)["rows"]
        found = [f"{'/'.join(row['path'])}: {name}" for row in rows for name in row["fails"]]
        found += ["all"] * ("(all paths)" in done.stderr)
        assert done.returncode == bool(found), done.stderr
        return found

    return judge


def steps(ms, count=50, seed=1):
    dice = random.Random(seed)
    return [ms * dice.uniform(0.97, 1.03) for _ in range(count)]


WARM = [3000]


@pytest.mark.parametrize(
    ("before", "after", "culprits"),
    [
        pytest.param(steps(10, 100), steps(20), ["step: p50"], id="fewer, slower calls"),
        pytest.param(steps(10), steps(10, 100), ["step: time", "all"], id="more calls"),
        pytest.param(steps(10, 100), steps(10), [], id="fewer calls"),
        pytest.param(
            WARM + steps(10), WARM + steps(50), ["step: time", "step: p50", "all"], id="warm-up"
        ),
        pytest.param(WARM + steps(10), WARM + steps(12.5), ["step: p50"], id="total within limit"),
        pytest.param(WARM + steps(10), [500, *steps(20)], ["step: p50"], id="total fell"),
        pytest.param(
            WARM * 3 + steps(10),
            WARM * 3 + steps(10, 35) + steps(40, 15),
            ["step: call"],
            id="a slower tail behind three warm-ups",
        ),
        pytest.param(
            WARM + steps(10), WARM + steps(10, 150), ["step: time", "all"], id="warm, more calls"
        ),
        pytest.param(steps(10), [*steps(10), 900], [], id="one stall"),
        pytest.param(steps(10), [*steps(10.6, 48), 900, 700], [], id="stalls, and 6% slower"),
        pytest.param(
            steps(10), steps(10, 40) + steps(90, 10), ["step: time", "step: call", "all"], id="tail"
        ),
        pytest.param(steps(0.002, 5000), steps(0.003, 3333), ["step: p50"], id="tiny calls add up"),
        pytest.param(steps(0.002), steps(0.003), [], id="tiny calls that do not"),
    ],
)
def test_calls_and_outliers(run, fails, before, after, culprits):
    assert fails(run({"step": before}), run({"step": after})) == culprits


def in_main(calls, own=10):
    return {"main": [sum(calls) + own], "main/step": calls}


def test_a_stall_fails_none_of_the_regions_around_it_and_is_pointed_out(run, fails, cli):
    before, stalled = run(in_main(steps(10))), run(in_main([*steps(10, 49), 900]))
    assert fails(before, stalled) == []
    table = cli("diff", before, stalled, "--fail-above=10%").stdout
    assert "noise or outliers may explain it: main (time), main/step (time)" in table
    assert fails(before, run(in_main([*steps(10, 49), 900], own=200))) == ["main: time", "all"]
    # A longer warm-up is no accident.
    assert fails(before, run(in_main([900, *steps(10, 49)]))) == ["main: time", "all"]


def test_a_warm_up_on_each_rank_hides_nothing(run, fails):
    before = run(*[{"step": WARM + steps(10)}] * 8)
    assert fails(before, run(*[{"step": WARM + steps(10, 40) + steps(30, 10)}] * 8)) == [
        "step: call"
    ]


def test_the_next_bucket_is_no_change(run, fails):
    edge = 2 ** (372 / 16) / 1e6
    before, after = (run({"step": [9, *[edge * each] * 50, 11]}) for each in (0.999, 1.001))
    assert fails(before, after, "--fail-above=2%", "--gate=p50,p90") == []


def test_released_runs_compare_by_their_mean_call_and_have_no_percentiles(written, run, cli, fails):
    before, after = written(), written()
    before.timer({"step": WARM + steps(10)})
    after.timer({"step": WARM + steps(13)})
    assert fails(before, after) == fails(before, run({"step": WARM + steps(13)})) == ["step: call"]
    assert "p50" not in cli("diff", before, after, "--format=json").stdout
    said = cli("diff", before, after, "--fail-above=10", "--gate=p99", status=2).stderr
    assert "no column named 'p99'" in said


@pytest.mark.parametrize(
    ("before", "after", "is_worse"),
    [
        ([100, 101, 99, 102, 98], [125, 124, 127, 122, 126], True),
        ([100, 101, 99, 300, 98], [125, 124, 127, 122, 400], True),  # disturbed runs hide nothing
        ([100, 170, 99, 300, 98], [125, 124, 190, 122, 400], True),
        ([100, 101, 300], [125, 124, 127], True),
        ([100, 101, 99, 102, 98], [100, 101, 99, 102, 300], False),
        ([100, 101, 99], [100, 101, 300], False),
        ([100, 130, 80, 115, 90], [115, 145, 95, 130, 105], False),  # a noisy machine
        ([100, 101, 99, 102, 98], [125], True),
        ([100, 130, 80, 115, 90], [125], False),
    ],
)
def test_several_runs_measure_the_noise_between_them(run, fails, before, after, is_worse):
    sides = ([run({"step": steps(ms)}) for ms in side] for side in (before, after))
    assert bool(fails(*sides)) == is_worse


def test_on_a_busy_machine_the_fastest_call_decides(run, fails):
    def side(fastest, usual):
        return [run({"a": [fastest, *steps(ms)]}) for ms in usual]

    busy, quiet = (11, 13, 15, 17, 19), (13, 13.1, 13.2, 13.3, 13.4)
    assert fails(side(8, busy), side(10, [ms + 2 for ms in busy])) == ["a: min"]
    assert fails(side(8, quiet), side(10, quiet)) == []  # the usual call is clearly as it was
    assert fails(side(1, busy), side(2, busy)) == []  # a shortcut, unlike the other calls


def test_a_slower_path_is_told_from_a_machine_whose_speed_varies(run, fails):
    def side(paces, **times):
        paths = {"a": 10, "b": 10, "c": 10, "d": 10} | times
        return [run({name: steps(ms * pace) for name, ms in paths.items()}) for pace in paces]

    before, paces = side((1, 1.5, 1.4, 1.1, 1.5)), (1.5, 1, 1, 1.6, 1.3)
    assert fails(before, side(paces, a=12.5)) == ["a: p50"]
    assert fails(before, side(paces)) == []
    assert fails(side([1] * 5), side([1] * 5, b=5, c=5, d=5)) == []  # "a" is only left behind


def test_a_slower_tail_needs_more_evidence_than_slower_calls(run, fails):
    def side(fast, slow):
        return [run({"a": [fast] * 600 + [slow + more] * 400}) for more in (0, 2, 4, 6, 8)]

    assert fails(side(10, 10), side(13, 13), "--gate=time") == ["a: time", "all"]
    assert "a: time" not in fails(side(10, 10), side(10, 17.5))  # as much more in total
    assert "a: time" in fails(side(10, 10), side(10, 25))


def test_the_spread_between_runs_is_students(run, cli):
    sides = [[run({"a": [ms]}) for ms in side] for side in ([98, 102], [108, 112])]
    done = cli("diff", "--before", *sides[0], "--after", *sides[1], "--format=json")
    [row] = json.loads(done.stdout)["rows"]
    assert (row["time_before_ns"], row["time_after_ns"]) == (100e6, 110e6)
    assert row["spread_ns"] == pytest.approx(4.303 * math.sqrt(8) * 1e6, rel=0.02)


def test_an_output_folder_stands_for_each_of_its_runs_once(run, cli, tmp_path):
    old = [run({"a": [ms]}, output=tmp_path / "old") for ms in (9, 10, 11)]
    run({"a": [10]}, output=tmp_path / "new")
    run({"a": [10], "b": [4]}, output=tmp_path / "new")
    (tmp_path / "old" / "notes.txt").touch()
    sides = "--before", tmp_path / "old", old[0], "--after", tmp_path / "new"
    found = json.loads(cli("diff", *sides, "--format=json").stdout)
    assert found["before_runs"] == [str(each.folder) for each in old]
    assert [(row["status"], row["time_after_ns"]) for row in found["rows"]] == [
        ("new", 2e6),
        ("both", 10e6),
    ]
    assert cli("diff", *sides).stdout.startswith("before: 3 runs of 1 process")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["A"], "needs two sides"),
        (["--before", "A"], "needs two sides"),
        (["A", "--before", "A", "--after", "A"], "needs two sides"),
        (["--before", "A", "nowhere", "--after", "A"], "nowhere does not exist"),
        (["A", "A", "--gate=p99"], "need a limit"),
        (["A", "A", "--gate=tmie", "--fail-above=5"], "Did you mean 'time'?"),
        (["A", "A", "--gate= ,", "--fail-above=5"], "no column named"),
        (["--before", "A", "B", "--after", "A", "--fail-above=5"], "differ in their number of"),
    ],
)
def test_bad_arguments(run, cli, arguments, cause):
    runs = {"A": run({"a": [1]}), "B": run({"a": [1]}, {"a": [1]})}
    assert cause in cli("diff", *map(runs.get, arguments, arguments), status=2).stderr


@pytest.mark.parametrize(
    ("flags", "culprits"),
    [
        ([], []),
        (["--gate=misses"], ["a: misses"]),
        (["--gate=hits"], []),
        (["--gate-fall=hits"], ["a: hits"]),
        (["--gate", " Misses;, WORST-WAIT "], ["a: misses", "a: worst_wait"]),
        (["--gate=worst_wait_ns time", "--gate=calls"], ["a: worst_wait"]),
        (["--gate=latency p90"], ["a: latency_p90"]),
        (["--gate=latency_p50,latency_p99"], ["a: latency_p99"]),
    ],
)
def test_a_plugins_columns(run, fails, flags, culprits):
    runs = run({"a": steps(10)}), run({"a": steps(10)})
    for each, values, slow in zip(runs, [(90, 10, 10**5), (70, 30, 10**6)], (1, 3), strict=True):
        more = buckets(2, 3, [10**5] * 700 + [slow * 10**5] * 300)
        columns = "hits:sum misses:sum worst_wait_ns:max latency_ns:histogram"
        each.sums("cache", columns, {"a": (*values, 0)}, more=more)
    assert fails(*runs, *flags) == culprits


def test_a_column_with_no_figure_cannot_pass(run, cli):
    runs = run({"a": [1]}), run({"a": [1]})
    for each in runs:
        each.sums("p", "size:histogram", {"a": (0,)})
    said = cli("diff", *runs, "--fail-above=9", "--gate=size_p50", status=2).stderr
    assert "no path has a figure for size_p50" in said


@pytest.mark.parametrize("count", [50, 100, 1000])
def test_high_percentiles_and_outliers(run, fails, count):
    before = run({"a": WARM + steps(10, count - 1)})
    tail = run({"a": WARM + steps(10, count // 2) + steps(15, count // 2 - 1)})
    assert fails(before, tail, "--gate=p90") == ["a: p90"]
    assert fails(run({"a": steps(10, count)}), before, "--gate=p90,p99") == []
    assert fails(run({"a": steps(10, count)}), before, "--gate=max") == ["a: max"]


def test_different_numbers_of_ranks_compare_by_the_slowest(run, cli, fails):
    one = run({"solve": [200] * 5, "io": [10]})
    ranks = [{"solve": [ms] * 5, "io": [io]} for ms, io in [(70, 10), (77, 1), (50, 1), (70, 1)]]
    four = run(*ranks)
    assert fails(one, four) == []
    done = cli("diff", one, four, "--format=json")
    found = json.loads(done.stdout)
    keys = "time_after_ns", "calls_after", "p50_after_ns"
    assert [[*map(row.get, keys)] for row in found["rows"]] == [[385e6, 5, 77e6], [10e6, 1, 10e6]]
    assert found["by_slowest_rank"] and "1 and 4 ranks" in done.stderr
    for flags in ([], ["--flat"]):
        assert "All paths: time 1.01 s -> 386.00 ms" in cli("diff", one, four, *flags).stdout
    # The sum over the ranks falls here, and the job still takes longer.
    two = run({"solve": [100] * 5}, {"solve": [10] * 5})
    assert fails(four, two) == ["solve: time", "solve: p50", "all"]


def test_one_slow_rank_among_many(run, fails):
    before, after = (run({"a": steps(ms)}, *[{"a": steps(10)}] * 15) for ms in (10, 15))
    assert fails(before, after, "--gate=time,rank max") == ["a: rank_max"]


LABELS = [
    "a|b",
    r"a\|b\\",
    "`x` ``y``",
    "<img src=x onerror=alert(1)> &amp;",
    "[link](http://example.org) **bold** _a_ ~~b~~",
    " @someone #1 $x$ :smile: ",
    "two\n\n# lines",
    "求解",
]


def test_labels_stay_text_in_markdown(run, cli):
    runs = [run({(label,): [ms] for label in LABELS}) for ms in (10, 20)]
    for each in runs:
        each.sums("p", "<b>|*x*:sum", {(LABELS[0],): (1,)})
    text = cli("diff", *runs, "--fail-above=10", "--format=markdown", status=1).stdout
    assert text.startswith("### pyroctx diff: 9 paths worse by more than 10%\n")
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text)
    spans = [span for block in blocks for span in block.children or ()]
    assert {span.type for span in spans} == {"text", "code_inline"}
    assert sum(block.type == "tr_open" for block in blocks) == 1 + len(LABELS)
    code = {span.content for span in spans if span.type == "code_inline"}
    for label in (each.replace("\n", r"\n") for each in LABELS):
        assert {label, f"{label}: time 10.00 ms -> 20.00 ms (+100.0%)"} <= code
    assert "<b>|*x*" in code


def test_markdown_gives_the_verdict_and_fits_a_comment(run, written, cli):
    before, after = (run({f"{n:0300}": [ms] for n in range(1000)}) for ms in (10, 20))
    flags = "--fail-above=10", "--format=markdown"
    text = cli("diff", before, after, *flags, status=1).stdout
    assert len(text) < 10_000 and "970 smaller changes left out" in text and "991 more" in text
    assert "passed, at a limit of 10%" in cli("diff", after, before, *flags).stdout
    (part := written()).timer({"a": [1]}, ranks=2)
    assert "cannot judge\n\n- `1 of 2 ranks" in cli("diff", part, part, *flags, status=2).stdout


COUNTING = """
    import sys, time, pyroctx

    for step in range(40):
        with pyroctx.region("step"):
            time.sleep(0.002 + float(sys.argv[2]) * (step == 20))
            pyroctx.count("tokens", int(sys.argv[1]))
"""


def test_a_rate_fails_when_it_falls_and_not_for_one_stall(job, fails):
    for name, *arguments in (("fast", 1000, 0), ("slow", 10, 0), ("stalled", 10**4, 3)):
        job.run(COUNTING, *arguments, tools="timer", PYROCTX_OUTPUT_DIR=name)
    fast, slow, stalled = (job.folder / name for name in ("fast", "slow", "stalled"))
    assert fails(fast, slow, "--gate=rate.tokens") == ["step: rate.tokens"]
    assert fails([fast], [slow], "--gate=tokens/s") == ["step: rate.tokens"]
    assert fails(slow, fast, "--gate=rate.tokens") == []
    assert fails(slow, fast, "--gate=tokens") == ["step: count.tokens"]
    assert fails(fast, stalled, "--gate=rate.tokens") == []


def test_the_rate_of_several_ranks_is_the_jobs(job, cli):
    job.run(COUNTING, 10, 0, tools="timer", PYROCTX_OUTPUT_DIR="one")
    for rank in (0, 1):
        job.run(
            COUNTING, 10, rank / 10, tools="timer", PYROCTX_RUN_ID="two", PMI_RANK=rank, PMI_SIZE=2
        )
    [row] = json.loads(cli("diff", job.folder / "one", job.output, "--format=json").stdout)["rows"]
    assert row["count.tokens_after"] == 800
    assert row["rate.tokens_after"] == pytest.approx(800e9 / job.rows()["step"]["rank_max_ns"])


def test_real_runs_with_a_warm_up(job):
    source = """
        import sys, time, pyroctx

        for step in range(31):
            with pyroctx.region("step"):
                time.sleep(float(sys.argv[1]) if step else 1)
    """
    for seconds in (0.001, 0.03):
        job.run(source, seconds, tools="timer", PYROCTX_OUTPUT_DIR=seconds)
    assert "step: p50" in job.cli("diff", 0.001, 0.03, "--fail-above=10%", status=1).stderr
