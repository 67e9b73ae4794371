"""How names are folded, and how the terminal cuts them."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pyroctx
from pyroctx.reports.render import labels

BLOCK = "bert.encoder.layer.11.attention.self"


def names(table):
    """The first column of the rows of regions."""
    return re.findall(r"(?m)^(.*?\S) +region ", table)


def test_a_name_drops_what_it_repeats_of_its_parent(written, cli):
    run = written()
    below = [f"{BLOCK}.query", f"{BLOCK}.key", f"{BLOCK}ish"]
    run.timer({(BLOCK,): [9]} | {(BLOCK, name): [3 - at] for at, name in enumerate(below)})
    assert names(cli("report", run).stdout) == [BLOCK, "  .query", "  .key", f"  {BLOCK}ish"]
    assert f"{BLOCK}.query" in names(cli("report", run, "--flat").stdout)
    assert f"  in {BLOCK}" in names(cli("report", run, "--bottom-up").stdout)


def test_the_exit_table_fits_columns_and_keeps_the_ends_of_names(job):
    program = f"""
        import pyroctx
        for name in ["query", "key"]:
            with pyroctx.region("{BLOCK}." + name):
                pass
    """
    lines = job.run(program, tools="timer", COLUMNS=60).stderr.splitlines()[1:4]
    assert max(map(len, lines)) <= 60
    assert {line.split()[0].rpartition(".self.")[2] for line in lines[1:]} == {"query", "key"}


@pytest.mark.parametrize(
    ("pattern", "one", "other"),
    [
        ("model.{}." + "feed_forward." * 8 + "dense", "encoder", "decoder"),
        ("read the whole of " * 5 + "{}", "train", "test"),
        ("a long start " * 5 + "{}" + " and a long end" * 5, "left", "right"),
        ("求解器" * 20 + "{}" + "求解器" * 20, "左", "右"),
    ],
)
def test_names_are_cut_around_their_difference(written, cli, pattern, one, other):
    run = written()
    run.timer({(pattern.format(one),): [2], (pattern.format(other),): [1]})
    first, second = names(cli("report", run).stdout)
    assert one in first and other in second
    assert max(map(labels.cell_len, (first, second))) <= 60


def test_kernels_with_one_short_name_are_numbered(written, cli):
    run = written()
    for size in (2, 4):
        run.gpu((f"void at::vectorized_elementwise_kernel<{size}, at::Fill<float> >(int):gpu",), 9)
    table = cli("report", run).stdout
    assert all(f"Fill<float> in vectorized_elementwise_kernel [{n}]" in table for n in (1, 2))


def test_a_diff_tells_long_paths_apart(written, cli):
    runs = written(), written()
    for ms, run in enumerate(runs, 1):
        run.timer({(top, "a middle " * 5, "the last"): [ms] for top in ("train", "validate")})
    lines = [line for line in cli("diff", *runs).stdout.splitlines() if "the last" in line]
    assert sorted(line[:5] for line in lines) == ["train", "valid"]


@given(
    st.lists(st.lists(st.text("ab. /界\n", max_size=9), max_size=12).map("xxxxxxxx".join)),
    st.integers(24, 60),
)
def test_different_names_never_read_alike(texts, width):
    shown = labels.paths([{"path": [text], "kind": "region"} for text in texts], width)
    assert len(set(shown)) == len(set(texts)) == len(set(zip(shown, texts, strict=True)))
    assert all(labels.cell_len(each) <= width and each.isprintable() for each in shown)


@pytest.fixture
def layers(written):
    run = written()
    for rank in (0, 1):
        calls = {"step": [100]}
        for n in range(32):
            calls |= {f"step/layers.{n}": [3], f"step/layers.{n}/layers.{n}.fc1": [1 + rank]}
        run.timer(calls | {"step/fc2": [1], "step/fc3": [1]}, rank=rank, ranks=2)
    return run


def test_fold_gives_the_layers_one_row(layers, cli):
    rows = json.loads(cli("report", layers, "--flat", "--fold", "--format=json").stdout)["rows"]
    assert {row["path"][0]: (row["calls"], row["self_ns"] / 1e6) for row in rows} == {
        "step": (2, 4),
        "layers.*": (64, 96),
        "layers.*.fc1": (64, 96),
        "fc2": (2, 2),
        "fc3": (2, 2),
    }
    inner = pyroctx.report(layers, fold=True)[2]
    assert inner["path"] == ["step", "layers.*", "layers.*.fc1"]
    assert (inner["rank_max_ns"], inner["slowest_rank"]) == (64e6, 1)
    assert "step/layers.*.fc1" in cli("diff", layers, layers, "--fold").stdout
    with pytest.raises(ValueError, match="`fold`"):
        pyroctx.report(fold=True, since=pyroctx.report(layers))


def test_fold_keeps_hot_lines_and_is_offered_at_exit(job):
    program = """
        import time, pyroctx
        for n in range(120):
            with pyroctx.region(f"layers.{n}"):
                time.sleep(0.004)
    """
    assert "see `pyroctx report --fold`" in job.run(program, tools="timer,hotspots").stderr
    assert re.search(r"layers\.\* .*\n.*job\.py:5", job.cli("report", "--fold").stdout)


def test_the_exit_table_has_the_regions_and_then_the_top_kernels(written):
    from pyroctx.reports import load
    from pyroctx.reports.read import runs

    run = written()
    run.timer({"a": [1], "b": [1], "light": [0.001]})
    for region in "ab":
        for n in range(1, 61):
            run.gpu(f"{region}/k{n}:gpu", n * 10**6)
    table = str(load.from_files(str(run.folder), runs.files_of(run.folder), most=100))
    lines = [line.split() for line in table.splitlines()[2:14]]
    kernels = [f"k{n}" for n in range(60, 52, -1)]
    assert [line[0] for line in lines] == ["a", "b", "light", "--", *kernels]
    assert "1.83" in lines[0] and lines[4][1:5] == ["gpu", "2", "120.00", "ms"]
    assert "52 lighter rows left out" in table
