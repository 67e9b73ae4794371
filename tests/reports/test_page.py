"""The HTML report, as a local file in a real browser."""

import pytest

HOSTILE = [
    "</script><script>window.attacked = 1</script>",
    "<img src=x onerror='window.attacked = 1'>",
    "<a href='x'>link</a> &amp;",
    "<b>$x$</b> %{value} {{7}} <!--",
]


class Page:
    def __init__(self, browser):
        self.browser = browser

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return self.browser.execute_script(script, selector)

    def names(self):
        return self.texts("#paths td:first-child")

    def sort_by(self, heading):
        self.find(f"#paths th:nth-child({self.texts('#paths th').index(heading) + 1})").click()

    def traces(self, chart):
        return self.browser.execute_script(f"return document.getElementById('{chart}').data")


@pytest.fixture
def show(browser, cli, tmp_path):
    def load(run, *view):
        cli("report", run, "-o", tmp_path / "report.html", *view)
        browser.get((tmp_path / "report.html").as_uri())
        return Page(browser)

    yield load
    # The page's policy forbids every fetch, and the browser logs each attempt.
    assert [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"] == []


def test_the_table_sorts_folds_and_finds(written, show):
    run = written()
    run.timer({"b": [9], "b/x": [5], "b/y": [1, 1, 1], "a": [2, 2]})
    page = show(run)
    assert page.names() == ["b", "x", "y", "a"]
    page.sort_by("calls")
    assert page.names() == ["a", "b", "y", "x"]
    page.sort_by("calls")
    assert page.names() == ["b", "x", "y", "a"]
    page.find("#paths td button").click()
    assert page.names() == ["b", "a"]
    page.find("#search").send_keys(" Y")
    assert page.names() == ["b", "y"]


def test_the_flame_graph_is_to_scale_even_inside_an_open_call(written, show):
    run = written()
    run.timer({"solve/wide": [30], "solve/slim": [10]}, {"solve": 5})
    page = show(run)
    page.find("#flame .slice")
    boxes = page.browser.execute_script(
        "return Object.fromEntries([...document.querySelectorAll('#flame .slice')]"
        ".map(e => [e.__data__.data.data.label, e.querySelector('path').getBoundingClientRect()]))"
    )
    assert boxes["wide"]["width"] == pytest.approx(3 * boxes["slim"]["width"], rel=0.02)
    assert boxes["wide"]["y"] < boxes["solve"]["y"]
    assert "solve 0 ns + open" in [" ".join(text.split()) for text in page.texts("#flame text")]
    assert "had not ended" in page.find("#notes").text


def test_imbalance_starts_at_the_worst_path(written, show):
    run = written()
    for rank, ms in enumerate([10, 70, 10]):
        run.timer({"even": [500], "skewed": [ms]}, rank=rank, ranks=3)
    page = show(run)
    assert page.texts("#path option") == ["skewed (slowest +133%)", "even (slowest +0%)"]
    assert page.traces("ranks")[0]["y"] == [0.01, 0.07, 0.01]
    page.find("#path option:last-child").click()
    assert page.traces("ranks")[0]["y"] == [0.5] * 3

    page = show(run, "--per", "rank", "--top", "1")
    assert page.names() == ["rank 0", "even", "rank 1", "even", "rank 2", "even"]
    assert page.traces("flame")[0]["values"][0] == 1.5e9


def test_names_stay_text_and_memory_is_drawn(job, show):
    source = f"""
        import pyroctx, time

        for address, name in enumerate({HOSTILE!r}, 1):
            pyroctx.declare_metadata(name, name)
            with pyroctx.region(name):
                pyroctx.allocate(name, address, 10**9, space=name)
                time.sleep(0.05)
    """
    job.run(source, tools="timer,memory", PYROCTX_EXCLUDE=HOSTILE[0] + "never")
    page = show(job.output)
    assert set(page.names()) == set(HOSTILE)
    page.find("#flame .slice")
    labels = " ".join(page.texts("#flame text"))
    assert all(name[:31] in labels for name in HOSTILE)
    assert page.browser.execute_script("return window.attacked ?? null") is None
    assert page.texts("img, a, b") == []
    tracked, _resident = page.traces("memory")
    assert max(tracked["y"]) == len(HOSTILE) * 10**9


def test_a_large_deep_run_and_an_empty_one(written, show):
    run = written()
    deep = {("deep",) * n: [1000 - n] for n in range(1, 513)}
    run.timer(deep | {f"name{i}": [1] for i in range(5000)})
    page = show(run)
    assert len(page.names()) == 500
    page.find("#more").click()
    assert len(page.names()) == 2500

    run = written()
    run.timer({})
    assert "No region was recorded." in show(run).find("main").text


def test_a_plugins_columns_have_cells_and_flame_graphs(written, show):
    run = written()
    rows = {"a": (1000, 30, 0), "a/b": (3000, 10, ~7)}
    run.sums("io", "moved:sum:bytes wait:sum:ns:inclusive least:min", rows)
    page = show(run)
    assert page.texts("#paths th") == ["path", "kind", "moved", "wait", "least"]
    assert page.texts("#paths td:nth-child(n+3)") == [
        "1.00 kB",
        "30 ns",
        "-",
        "3.00 kB",
        "10 ns",
        "7",
    ]
    assert page.texts("#measure option") == ["moved", "wait"]
    [flame] = page.traces("flame")
    assert (flame["values"], flame["text"]) == ([4000, 4000, 3000], ["", "4.00 kB", "3.00 kB"])
    page.find("#measure option:last-child").click()
    assert page.traces("flame")[0]["values"] == [30, 30, 10]


def test_a_readers_chart_is_drawn_and_its_words_stay_text(written, install, show):
    source = f"""
        from pyroctx.reports import Reader

        class Charts(Reader):
            def finish(self, summary):
                text = {HOSTILE[2]!r}
                summary.chart(text, "ns", {{text: {{text: [(0, 1e9), (1, 3e9)]}}}}, text)
    """
    install("readers", source, ranks="Charts")
    run = written()
    for rank in (0, 1):
        run.timer({"a": [1 + rank]}, rank=rank, ranks=2)
    run.file("ranks", "", {})
    page = show(run)
    assert page.traces(page.find(".chart").get_attribute("id"))[0]["y"] == [1, 3]
    assert page.traces("ranks")[0]["y"] == [0.001, 0.002]
    assert page.texts(".chart .legendtext") == [HOSTILE[2]] and page.texts("a") == []
