"""The report's page, as a local file in a real browser, worked by its mouse and keyboard."""

import random
import re
import sys

import pytest

import pyroctx
from pyroctx.reports import Figure
from pyroctx.support.terminal import printable

HOSTILE = [
    "</script><script>window.attacked = 1</script>",
    "<img src=x onerror='window.attacked = 1'>",
    "<a href='x'>link</a> &amp;",
    "<u>$x$</u> %{value} {{7}} <!--",
    "__proto__",
]
# `norm` has two callers, and calls itself.
SOLVER = {
    "solve": [900],
    "solve/step": [400, 400],
    "solve/step/norm": [300, 200],
    "solve/step/norm/norm": [100],
    "solve/step/axpy:for": [50, 50, 50],
    "setup": [100],
    "setup/norm": [60],
}
LABELS = """
    return [...document.querySelectorAll("#labels > span")].map((span) => ({
        text: span.firstChild.data, figure: span.querySelector("small")?.textContent.trim(),
        x: span.offsetLeft, y: span.offsetTop, width: span.offsetWidth,
        fits: span.scrollWidth <= span.clientWidth,
    }));
"""
# How many pixels of the graph have one of the theme's colours.
PIXELS = """
    const canvas = document.querySelector("#boxes canvas");
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const wanted = colour(arguments[0]).match(/\\w\\w/g).map((hex) => parseInt(hex, 16));
    let count = 0;
    for (let at = 0; at < data.length; at += 4) {
        count += wanted.every((value, part) => Math.abs(data[at + part] - value) < 3);
    }
    return count;
"""


def names(page):
    return page.texts("#paths .label")


def cells(page):
    """Each row that is drawn, as a dict by heading."""
    script = """
        return [...document.querySelectorAll("#paths .row")].map((row) =>
            [row.querySelector(".label"), ...[...row.cells].slice(1)].map((e) => e.textContent));
    """
    headings = page.texts("#paths th")
    return [dict(zip(headings, row, strict=True)) for row in page.js(script)]


def click(page, selector, text):
    """A real click on the first such element that has this text."""
    script = """
        const element = document.querySelectorAll(arguments[0])[arguments[1]];
        const { top } = (element.closest("select") ?? element).getBoundingClientRect();
        scrollBy(0, top - innerHeight / 2);  // from under the search bar
        return element;
    """
    page.js(script, selector, page.texts(selector).index(text)).click()
    page.settle()


def box(page, name):
    return next(each for each in page.js(LABELS) if each["text"] == name)


def at_box(page, name, click=False):
    found = box(page, name)
    return page.point("#boxes", found["x"] + found["width"] / 2, found["y"] + 10, click)


def selected(page):
    return page.js("return paths.selected"), page.texts("#paths [aria-selected=true] .label")


def find(page, text):
    page.js("document.activeElement.blur()")
    page.press("/", text)
    return page.texts("#matches")[0]


@pytest.fixture
def solver(written):
    run = written()
    run.timer(SOLVER)
    return run


def test_the_table_sorts_folds_and_resets(written, open_page):
    run = written()
    run.timer({"b": [9], "b/x": [5], "b/y": [1, 1, 1], "a": [2, 2]})
    page = open_page("report", run)
    assert names(page) == ["b", "x", "y", "a"]
    click(page, "#paths th", "calls")
    assert names(page) == ["a", "b", "y", "x"]
    page.find("#paths .fold").click()
    assert names(page) == ["a", "b"]
    click(page, "#paths th", "calls")
    assert names(page) == ["b", "a"]
    click(page, "#paths th", "path")
    assert names(page) == ["a", "b"]
    page.find("#reset").click()
    assert names(page) == ["b", "x", "y", "a"]


def test_a_box_leads_to_its_row_and_back(solver, open_page):
    solver.timer({"setup/tiny": [0.01]})
    page = open_page("report", solver)
    whole = box(page, "solve")["width"]
    assert whole == pytest.approx(9 * box(page, "setup")["width"], rel=0.02)
    assert box(page, "step")["y"] > box(page, "solve")["y"]
    assert box(page, "solve")["figure"] == "900.00 ms"

    page.find("#paths .fold").click()
    at_box(page, "step", click=True)
    assert page.texts("#crumbs button") == ["All", "solve", "step"]
    assert box(page, "step")["width"] > whole
    assert selected(page) == (["solve", "step"], ["step"])
    at_box(page, "step", click=True)
    assert page.texts("#crumbs button") == ["All", "solve"]

    click(page, "#paths .label", "tiny")  # a hundredth of a pixel, and outside the zoom
    assert page.texts("#crumbs button") == ["All", "setup", "tiny"]
    assert page.js(PIXELS, "accent") > whole
    click(page, "#crumbs button", "setup")
    assert box(page, "setup")["width"] > whole
    page.find("#reset").click()
    assert page.texts("#crumbs button") == ["All"] and selected(page) == (None, [])
    assert box(page, "solve")["width"] == whole and not page.js(PIXELS, "accent")


def test_search_lights_counts_and_hides_nothing(solver, open_page):
    solver.timer({"setup/thin/abnormal": [0.001], "setup/thin": [0.001], ("io", "a/b.txt"): [1]})
    page = open_page("report", solver)
    page.find("#paths .fold").click()
    at_box(page, "setup", click=True)
    assert find(page, " NORM ").startswith("4 matches")
    assert page.texts("#paths mark") == ["norm", "norm", "norm", "abnormal"]
    assert page.texts("#crumbs button") == ["All"]
    assert page.js(PIXELS, "match") > 5000 and page.js(PIXELS, "warn")  # a tick for the thin one
    page.press("ENTER", "ENTER")
    assert page.texts("#matches")[0].startswith("2 of 4 matches")
    assert selected(page)[0] == ["solve", "step", "norm", "norm"]

    assert find(page, "solve / norm").startswith("2 matches")
    assert names(page) == ["solve", "step", "norm", "norm"]
    at_box(page, "axpy", click=True)  # its row is shown, though it does not match
    assert selected(page)[1] == ["axpy"]
    assert find(page, "io/a/b.txt").startswith("1 match") and names(page) == ["io", "a/b.txt"]
    assert find(page, "norm/solve") == "0 matches" and not page.js(PIXELS, "match")
    assert find(page, "(") == "0 matches" and "No row" in page.find("#empty").text

    click(page, "#views button", "Flat")
    find(page, "setup/norm")
    assert page.texts("#paths mark") == names(page) == ["norm", "abnormal"]


def test_flat_and_bottom_up_views_agree_with_the_command(written, open_page):
    run, chance = written(), random.Random(1)
    for rank in (0, 1):
        tree = {}
        for _ in range(25):
            path = tuple(chance.choices(["a", "b", "c:for", "d"], k=chance.randint(1, 4)))
            tree[path] = [chance.uniform(1, 3) * 9 ** (4 - len(path)) for _ in range(2)]
        run.timer(tree, rank=rank, ranks=2)
    keys = {"calls": "calls", "total": "total_ns", "self": "self_ns", "min": "min_ns"}
    keys["max"] = "max_ns"

    def check(drawn, rows):
        rows = sorted(rows, key=lambda row: -row["self_ns"])
        assert len(rows) > 2 and [each["path"] for each in drawn] == [r["path"][-1] for r in rows]
        for each, row in zip(drawn, rows, strict=True):
            for heading, key in keys.items():
                assert each[heading] == Figure("count" if key == "calls" else "ns").text(row[key])

    page = open_page("report", run)
    click(page, "#views button", "Flat")
    check(cells(page), pyroctx.report(run, flat=True))
    click(page, "#views button", "Bottom-up")
    rows = pyroctx.report(run, bottom_up=True)
    callers = [row for row in rows if len(row["path"]) == 2 and row["path"][0] == names(page)[0]]
    check(cells(page)[1 : 1 + len(callers)], callers)

    page = open_page("report", run, "--per", "rank")
    click(page, "#views button", "Flat")
    assert names(page)[::5] == ["rank 0", "rank 1"]
    check(cells(page)[6:], pyroctx.report(run, flat=True, ranks=1))


def test_shares_never_add_overlapping_rows(job, open_page):
    source = """
        import pyroctx, time
        with pyroctx.region("solve"), pyroctx.region("solve step"), pyroctx.region("solve"):
            time.sleep(0.3)
    """
    job.run(source, tools="timer")
    report = pyroctx.report(job.output)
    share = f"{report[0]['total_ns'] / report.wall_ns:.1%}"
    for view in ([], ["--flat"], ["--bottom-up"], ["--top", "1"]):
        page = open_page("report", job.output, *view)
        assert at_box(page, "solve")[1].endswith(f", {share} of wall time")
        assert find(page, "solve").endswith(f", {share} of wall time")
        click(page, "#views button", "Flat")
        assert {row["path"]: row["wall"] for row in cells(page)}["solve"] == share


def test_a_search_does_not_add_a_range_to_the_regions_beside_it(job, open_page):
    source = """
        import pyroctx
        handle = pyroctx.range_start("step")
        with pyroctx.region("stencil"):
            pass
        pyroctx.range_stop(handle)
    """
    job.run(source, tools="timer")
    page = open_page("report", job.output)
    assert find(page, "ste") == "2 matches" and find(page, "step").endswith("of wall time")


def test_a_list_by_name_opens_first_and_leads_to_every_box(solver, open_page):
    page = open_page("report", solver, "--flat", "--sort", "self", "--top", "2")
    assert page.texts("#views [aria-pressed=true]") == ["Flat"]
    assert names(page) == ["norm", "step"] and "stddev" in page.texts("#paths th")
    assert "--top 2 left out 3 of the 5 rows of the flat view" in page.find("#notes").text
    click(page, "#paths .label", "norm")
    assert page.texts("#details bdi") == ["solve/step/norm", "solve/step/norm/norm", "setup/norm"]
    at_box(page, "setup", click=True)  # which the list lacks
    assert page.texts("#views [aria-pressed=true]") == ["Tree"] and selected(page)[1] == ["setup"]

    page = open_page("report", solver, "--bottom-up")
    click(page, "#paths .label", "setup")
    assert page.texts("#details bdi") == ["setup/norm"]


def test_the_page_says_what_was_left_out(written, open_page):
    run = written()
    for rank in range(4):
        run.timer(SOLVER, rank=rank, ranks=4)
        run.sums("io", "moved:sum:bytes", {"solve": (1,), "solve/step": (2,), "setup": (1,)})
    page = open_page("report", run, "--ranks", "0,2", "--filter", "^solve$")
    notes = page.find("#notes").text
    assert "--ranks left out ranks 1, 3: the figures are those of ranks 0, 2." in notes
    assert "--filter '^solve$' left out 6 of 7 paths." in notes
    page.find("#measure option:last-child").click()
    assert at_box(page, "solve")[1] == "moved 12 B, 75.0% of all"
    page = open_page("report", run, "--kind", "scan")
    assert page.find("#empty").text == "No path is of kind scan."
    assert "left out" not in "".join(open_page("report", run).texts("#notes"))


def test_open_calls_of_a_killed_process_are_always_drawn(written, open_page):
    run = written()
    done = {f"done{i}": [1000] for i in range(300)} | {"solve/wide": [30_000], "solve/slim": [9]}
    run.timer(done, {"solve": 60, "solve/a": 0, "solve/a/last": 0})
    for view in ([], ["--top", "1"], ["--filter", "wide", "--sort", "path"]):
        page = open_page("report", run, *view)
        assert box(page, "solve")["figure"] == "≥ 60.00 s, open"
        assert ("in spite of" in page.find("#notes").text) == bool(view)
        rows = {row["path"]: row for row in cells(page)}
        assert (rows["last"]["open"], rows["last"]["open for"]) == ("1", "≥ 0 ns")
        solve = box(page, "solve")
        x = solve["width"] * {0: 30_009, 2: 0, 4: 30_000}[len(view)] / 60_000 + 2
        assert page.point("#boxes", x, 50)[0] == "last"  # it has no time, and yet a box
    click(page, "#open button", "solve/a/last")
    assert box(page, "last")["width"] > 1000 and selected(page)[1] == ["last"]


def test_findings_stand_first_and_lead_to_their_paths(written, open_page, monkeypatch):
    from pyroctx.reports.merge.merger import Merger

    def finish(self, finish=Merger.finish):
        report = finish(self)
        report.findings = [
            {"kind": "tail", "path": ["setup", "norm"], "rank": 1, "text": HOSTILE[1] + " `x y`."},
            {"kind": "unmarked", "path": [], "text": "little is marked."},
        ]
        return report

    monkeypatch.setattr(Merger, "finish", finish)
    run = written()
    for rank in (0, 1):
        run.timer(SOLVER, rank=rank, ranks=2)
    page = open_page("report", run, "--per", "rank", "--flat")
    assert page.js("return document.querySelector('header + *').id") == "findings"
    assert HOSTILE[1] in page.find("#findings li").text and page.texts("#findings code") == ["x y"]
    assert page.texts("#findings button") == ["Show path"]
    page.find("#findings button").click()
    assert page.texts("#details bdi") == ["rank 1/setup/norm"]
    page = open_page("report", run, "--filter", "axpy")
    assert "not on this page" in page.find("#findings").text and not page.texts("#findings button")


def test_a_row_opens_its_histogram_and_hot_lines(job, open_page):
    source = """
        import pyroctx, time

        def spin():
            end = time.thread_time() + 0.3
            while time.thread_time() < end:
                sum(range(1000))

        for call in range(100):
            with pyroctx.region("step"):
                if call == 50:
                    spin()
    """
    job.run(source, tools="timer,hotspots")
    page = open_page("report", job.output)
    assert page.texts("#row-0 .tag") == ["lines"] and not page.texts("#details")
    click(page, "#paths .label", "step")
    assert re.search(r"%  spin  \S+:\d", page.find("#row-0 + tr").text)
    bars = page.js("return [...document.querySelectorAll('.bars > div')].map(e => e.ariaLabel)")
    found = [re.fullmatch(r"(.*) to (.*): (\d+) calls? .*", bar).groups() for bar in bars]
    assert sum(int(count) for _, _, count in found) == 100 and 0 < int(found[-1][2]) < 50
    scales = {"s": 1e9, "ms": 1e6}
    low, high = (float(text.split()[0]) * scales[text.split()[1]] for text in found[-1][:2])
    assert 0.99 * low <= job.rows()["step"]["max_ns"] <= 1.01 * high
    click(page, "#paths .label", "step")
    assert not page.texts("#details")


def test_it_works_by_keyboard(solver, open_page):
    page = open_page("report", solver)

    def tab_to(id):
        for _ in range(30):
            page.press("TAB")
            if page.js("return document.activeElement.id") == id:
                return
        pytest.fail(f"the tab key never reaches {id}")

    tab_to("graph")
    page.press("ARROW_DOWN", "ARROW_DOWN", "ARROW_DOWN", "ARROW_RIGHT")
    assert selected(page) == (["solve", "step", "axpy"], ["axpy"])
    assert page.texts("#tooltip:not([hidden]) > div")[0] == "axpy"
    page.press("ARROW_UP", "ENTER")
    assert page.texts("#crumbs button") == ["All", "solve", "step"]
    page.press("BACKSPACE")
    assert page.texts("#crumbs button") == ["All", "solve"]

    tab_to("paths")
    page.press("ARROW_LEFT")
    assert names(page) == ["solve", "step", "setup", "norm"]
    page.press("ARROW_DOWN", "ARROW_RIGHT", "ENTER")
    assert page.texts("#details bdi") == ["setup/norm"]
    page.press("HOME", "ENTER")
    assert selected(page)[0] == ["solve"] and not page.texts("#details")
    page.press("TAB", "ENTER")
    assert names(page)[0] == "setup"
    page.press("/", "axpy", "ESCAPE")
    assert len(names(page)) == 7 and page.find("#search").get_attribute("value") == ""


def test_long_labels_stay_distinct_whole_and_searchable(written, open_page):
    run = written()
    filler = "x" * 450
    labels = [f"{filler}{middle}{filler}.end" for middle in ("ONE", "TWO")]
    labels += [f"{start}{filler}.fit" for start in ("first", "second")]
    run.timer({(label,): [1] for label in labels})
    page = open_page("report", run)
    drawn = page.js(LABELS)
    for texts in (names(page), [each["text"] for each in drawn]):
        assert len(set(texts)) == 4 and all(text.endswith((".end", ".fit")) for text in texts)
    assert all(each["fits"] for each in drawn)
    assert find(page, "xtwox").startswith("1 match")
    page.look(width=480)
    assert page.point("#boxes", 5, 10)[0] in labels
    tip = page.js("return tooltip.element.getBoundingClientRect()")
    assert tip["left"] >= 0 and tip["right"] <= 480 and tip["height"] > 200


def test_a_narrow_window_and_dark_mode(solver, open_page):
    solver.timer({("package.module." * 9 + "fit",) * n: [2000 - n] for n in range(1, 30)})
    page = open_page("report", solver)
    brightness = """
        const sum = (text) => text.match(/\\d+/g).slice(0, 3).reduce((a, b) => a + +b, 0);
        const { color, backgroundColor } = getComputedStyle(document.querySelector("#paths td"));
        const context = document.querySelector("#boxes canvas").getContext("2d");
        const pixel = context.getImageData(9, 9, 1, 1);
        return [color, backgroundColor, pixel.data.join()].map((text) => sum(text) > 400);
    """
    assert page.js(brightness) == [False, True, True]
    page.look(width=480, dark=True)
    assert page.js(brightness) == [True, False, False]
    page.find("#theme").click()
    assert page.js(brightness) == [False, True, True]

    edges = "return [...document.querySelector('#row-0').cells].map(e => e.getBoundingClientRect())"
    assert page.js("return document.documentElement.scrollWidth") <= 480
    before = dict(zip(page.texts("#paths th"), page.js(edges), strict=True))
    assert before["total"]["right"] <= 480 and before["wall"]["right"] <= 480
    assert all(name.endswith(".fit") for name in names(page)[:20])
    page.js("document.querySelector('#table .scroll').scrollLeft = 300")
    path, calls, *_ = page.js(edges)
    assert path["left"] == before["path"]["left"] and calls["left"] < before["calls"]["left"] - 200


def test_names_stay_text(job, open_page):
    written = ["👩\u200d👩\u200d👧 family", "全角\u3000空白"]
    source = f"""
        import pyroctx, time

        for address, name in enumerate({[*HOSTILE, *written, chr(27) + "[2J"]!r}, 1):
            pyroctx.declare_metadata(name, name)
            with pyroctx.region(name):
                pyroctx.allocate(name, address, 10**9, space=name)
                pyroctx.count(name, 1)
    """
    job.run(source, tools="timer,memory", PYROCTX_EXCLUDE=HOSTILE[0] + "never")
    page = open_page("report", job.output)
    assert set(names(page)) == {*HOSTILE, *written, r"\x1b[2J"}
    click(page, "#measure option", "allocated")
    for name in HOSTILE:
        click(page, "#paths .label", name)
        assert page.texts("#details bdi") == [name]
    assert {page.point("#boxes", 80 + 165 * at, 10)[0] for at in range(8)} == set(names(page))
    assert page.js("return window.attacked ?? null") is None
    assert page.texts("img, a, u") == []


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("❤\ufe0f\u200d🔥 می\u200cخ\xa0\u3000", None),
        ("🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f\U0001fae9", None),
        ("a\u200db \u202e\u2028\x85é\n\U000e0067", r"a\u200db \u202e\u2028\x85é\n\U000e0067"),
    ],
)
def test_writing_is_kept_and_what_hides_is_spelt_out(text, shown):
    assert printable(text) == (shown or text)


def test_a_large_deep_run_and_an_empty_one(written, open_page):
    run = written()
    deep = {("deep",) * n: [1000 - n] for n in range(1, 513)}
    run.timer(deep | {f"name{i}": [0.1] for i in range(5000)})
    page = open_page("report", run)
    assert len(names(page)) < 60
    page.js("document.querySelector('#table .scroll').scrollTop = 1e9")
    page.wait(lambda: names(page)[-1] == "name999")
    assert find(page, "name").startswith("5,000 matches")
    find(page, "deep")
    page.find("[aria-label='Previous match']").click()
    page.settle()
    assert len(selected(page)[0]) == 512 and selected(page)[1] == ["deep"]
    assert "488.00 ms" in [each["figure"] for each in page.js(LABELS)]
    assert page.js(PIXELS, "accent")

    run = written()
    run.timer({})
    assert "No region was recorded." in open_page("report", run).find("main").text


def test_a_plugins_columns_have_cells_and_flame_graphs(written, open_page):
    run = written()
    rows = {"a": (1000, 30, 0), "a/b": (3000, 10, ~7)}
    run.sums("io", "moved:sum:bytes wait:sum:ns:inclusive least:min", rows)
    page = open_page("report", run)
    assert cells(page) == [
        {"path": "a", "kind": "region", "moved": "1.00 kB", "wait": "30 ns", "least": "-"},
        {"path": "b", "kind": "region", "moved": "3.00 kB", "wait": "10 ns", "least": "7"},
    ]
    assert page.texts("#measure option") == ["moved", "wait"]
    assert [box(page, name)["figure"] for name in "ab"] == ["4.00 kB", "3.00 kB"]
    page.find("#measure option:last-child").click()
    assert box(page, "a")["width"] == pytest.approx(3 * box(page, "b")["width"], rel=0.01)


def test_a_kernels_row_leads_to_the_graph_of_device_time(written, open_page):
    run = written()
    run.timer({"step": [5]}, pid=7)
    name = "void at::native::{}::gemm<float>(float*)"
    for space, ns in (("a", 7000), ("b", 3000)):
        run.gpu(("step", name.format(space) + ":gpu"), ns)
    page = open_page("report", run)
    assert [each["text"] for each in page.js(LABELS)] == ["step"]
    assert find(page, "native::b") == "1 match, 30.0% of device time"
    click(page, "#paths .label", "gemm<float> #2")
    assert page.texts("#measure option:checked") == ["device time"]
    tip = at_box(page, "gemm<float> #2")
    assert tip[1:3] == [name.format("b"), "device time 3.00 us, 30.0% of all"]


def test_figures_read_as_in_the_terminal(solver, open_page):
    chance = random.Random(2)
    values = [0, 1, -5, 999, 1000, 1125, 1375, 0.5, 2.5, 999.7, 1e-7, 123456789, 2.5e22, None]
    values += [chance.randrange(10**n) for n in range(1, 16)]
    values += [chance.uniform(0, 10**n) for n in range(-6, 14)]
    page = open_page("report", solver)
    for unit in ("count", "ns", "bytes", "flops", "count/s", "bytes/s", "flops/s"):
        given = [each for each in values if each != 2.5e22 or unit != "ns"]
        shown = page.js("return arguments[1].map(v => units.text(arguments[0], v))", unit, given)
        assert shown == [*map(Figure(unit).text, given)]


def test_every_old_run_opens_in_every_view(root, open_page):
    runs = sorted(root.glob("tests/fixtures/*/run"))
    assert len(runs) > 5
    for run in runs:
        page = open_page("report", run)
        rows = pyroctx.report(run)
        assert cells(page)[0]["kind"] == rows[0]["kind"]
        by_name = {row["path"][-1] for row in rows}
        for view in (2, 3):
            page.press("ESCAPE")
            page.js(f"document.querySelector('#views button:nth-child({view})').click()")
            page.js("document.querySelector('#paths .label').click()")
            assert page.texts("#details .name")[0].rpartition(" ")[0] in by_name


def test_a_notebook_has_findings_and_whole_names(solver):
    solver.timer({(f"{'x' * 500}{end}",): [1] for end in "AB"})
    report = pyroctx.report(solver)
    report.findings = [{"kind": "tail", "path": [], "text": "<u>look</u> here."}]
    shown = report._repr_html_()
    assert "<li>&lt;u&gt;look&lt;/u&gt; here.</li>" in shown
    assert all(f">{'x' * 500}{end}<" in shown for end in "AB")


def test_the_readmes_job_makes_a_small_page(job, root, cli, tmp_path):
    job.command(sys.executable, root / "examples/poisson.py", "120", tools="timer,memory")
    cli("report", job.output, "-o", tmp_path / "r.HTM")
    text = (tmp_path / "r.HTM").read_bytes()
    assert text.startswith(b"<!doctype html>") and len(text) < 300_000


@pytest.mark.unsanitized
def test_a_scikit_learn_run_can_be_read(job, open_page):
    pytest.importorskip("sklearn")
    source = """
        from sklearn import cluster, datasets, linear_model, model_selection

        points, classes = datasets.make_classification(500, random_state=0)
        cluster.KMeans(4, n_init=2).fit(points)
        model_selection.cross_val_score(linear_model.LogisticRegression(), points, classes, cv=2)
    """
    script = job.write("learn.py", source)
    job.cli("run", "--instrument", "sklearn.*", script, OMP_NUM_THREADS="1")
    rows = pyroctx.report(job.output)
    assert len(rows) > 1000
    page = open_page("report", job.output)
    find(page, "cross_val_score")
    page.press("ENTER")
    page.find("#graph").send_keys("\n")  # zooms in
    drawn, known = page.js(LABELS), {row["path"][-1] for row in rows}
    assert len(drawn) > 3 and all(each["fits"] for each in drawn)
    for text in [each["text"] for each in drawn] + names(page):
        assert any(name.endswith(text.rpartition("…")[2]) for name in known)
    matches = sum("kmeans" in row["path"][-1].lower() for row in rows)
    assert matches > 5 and find(page, "kmeans").startswith(f"{matches} matches")

    page.press("ESCAPE")
    click(page, "#views button", "Flat")
    hottest = pyroctx.report(job.output, flat=True, sort="self", top=1)[0]["path"][0]
    assert hottest.endswith(names(page)[0].rpartition("…")[2])
