"""The pages of diff and scaling, in a real browser."""

import json

import pytest

HOSTILE = "<img src=x onerror='window.attacked = 1'></script>"


@pytest.fixture(scope="module")
def sides(written):
    before, after = written(), written()
    same = {f"main/same{n}": [1] for n in range(300)}
    before.timer({"main": [600], "main/solve": [100] * 2, "main/io": [50] * 2} | same)
    changed = {"main/solve": [200] * 2, "main/io": [25] * 2, ("main", HOSTILE): [20]}
    after.timer({"main": [770]} | changed | same)
    return before, after


def test_diff_names_the_path_that_got_slower_and_not_its_parent(sides, open_page):
    page = open_page("diff", *sides, "--fail-above", "10%", status=1)
    assert page.texts(".outcome.bad p") == ["Failed: 3 paths worse by more than 10%."]
    assert page.texts("#worse li button") == ["main/solve", f"main/{HOSTILE}"]
    assert page.texts("#worse li b, #better li b") == [
        "+200.00 ms (+100.0%)",
        "+20.00 ms",
        "-50.00 ms (-50.0%)",
    ]
    for width, dark in [(480, True), (1400, False)]:
        page.look(width, dark)
        bars = page.js("return [...document.querySelectorAll('.ranked i')].map(e => e.offsetWidth)")
        assert [each / bars[0] for each in bars] == pytest.approx([1, 0.1, 0.25], abs=0.01)
        assert page.js("return document.documentElement.scrollWidth") <= width
    page.find("#worse li button").send_keys("\n")
    [row] = page.texts("tr[aria-selected=true]")
    assert row.startswith("main/solve200.00 ms400.00 ms") and row.endswith("FAILS")
    page.find("section:has(#worse) option:nth-child(2)").click()
    assert page.texts("#worse li button")[:2] == ["main/solve", "main"]

    assert len(page.texts("tbody tr")) == 200
    page.js("document.activeElement.blur()")
    page.press("/", "main/SAME29")
    assert page.texts("#matches") == ["11 matches"] and len(page.texts("tbody tr")) == 11
    assert page.texts("img") == [] and page.js("return window.attacked ?? null") is None


def test_the_gate_keeps_its_status_and_the_page_says_what_is_left_out(sides, written, open_page):
    page = open_page("diff", *sides, "--fail-above", "10%", "--top", "1", status=1)
    assert page.texts("tbody td:first-child") == ["main/solve", "main"]  # both fail
    assert page.texts("#notes li") == ["302 smaller changes left out."]
    page = open_page("diff", *sides, "--fail-above", "10%", "--filter", "io", status=0)
    assert page.texts(".outcome.good") == ["Passed, at a limit of 10%."]
    assert page.texts("#worse") == ["Nothing."] and "match 'io'" in page.texts("#notes li")[0]
    (empty := written()).timer({})
    page = open_page("diff", empty, empty, "--fail-above", "10%", status=2)
    assert page.texts(".outcome.warn li") == ["the runs share no path."]
    assert page.texts("#worse") == ["No path to compare."]


def test_paths_that_differ_only_in_their_kind_are_told_apart(written, open_page):
    before, after = written(), written()
    before.timer({"step:range": [5]})
    after.timer({"step": [9]})
    labels = open_page("diff", before, after).texts("tbody td:first-child")
    assert labels == ["step (region)", "step (range)"]


@pytest.fixture(scope="module")
def study(written, tmp_path_factory):
    """`main` takes longer than the run, so that no time is outside all regions."""
    output = tmp_path_factory.mktemp("study")
    for ranks in (1, 2, 4):
        run, solve, write = written(output), 16e6 / ranks, 2e6 / min(ranks, 2)
        calls = {"main": [solve + write], "main/solve": [solve], ("main", HOSTILE): [write]}
        for rank in range(ranks):
            run.timer(calls, rank=rank, ranks=ranks, host=f"node{rank}", program=f"v{ranks}.py")
    return output


def test_scaling_names_the_path_that_stops(study, open_page):
    page = open_page("scaling", study)
    assert f"/{HOSTILE} stops scaling at ranks=4." in page.texts(".outcome.bad p")[0]
    assert page.texts(".ranked li span") == ["+500.00 s of 1,000.00 s, efficiency 50%"]
    assert page.texts("tbody tr:nth-child(4) td") == [f"main/{HOSTILE}", "100%", "100%", "50%"]
    page.find(".tabs button:last-child").click()
    assert page.texts("tbody tr:nth-child(3) td") == ["main/solve", "1.00", "2.00", "4.00"]
    page.look(480, dark=True)
    page.find("#efficiency .legend button:nth-child(2)").click()
    page.js("document.querySelector('#efficiency canvas').focus()")
    page.press("END")
    assert page.texts("#efficiency .readout") == [f"main/{HOSTILE} · efficiency 50% at ranks=4"]
    assert page.js("return document.documentElement.scrollWidth") <= 480
    assert page.texts("img") == []

    page = open_page("scaling", study, "--by", "program")
    assert page.texts("th") == ["path", "program=v1.py", "program=v2.py", "program=v4.py"]
    assert page.texts("h2") == ["Speed-up by program", "Time by program", "All paths"]


def test_the_outputs_suffix_picks_the_format(sides, study, cli, tmp_path):
    for command in (["diff", *sides], ["scaling", study]):
        for name in ("a.HTM", "a.json", "a.txt"):
            assert cli(*command, "-o", tmp_path / name).stdout == ""
        assert (tmp_path / "a.HTM").read_text() == cli(*command, "--format", "html").stdout
        assert (tmp_path / "a.txt").read_text() == cli(*command).stdout
        assert json.loads((tmp_path / "a.json").read_text())["rows"]
        assert "own files" in cli(*command, "-o", tmp_path / "a.pyroctx", status=2).stderr
    cli("diff", *sides, "-o", tmp_path / "a.md")
    assert (tmp_path / "a.md").read_text().startswith("### pyroctx diff")
