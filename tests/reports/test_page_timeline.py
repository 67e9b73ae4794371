"""The page's timeline, in a real browser."""

import json
import re

import pytest

HOSTILE = "</script><img src=x onerror='window.attacked = 1'>"
KILLED = f"""
    import asyncio, os, threading, time, pyroctx

    async def fetch():
        with pyroctx.region("fetch"):
            await asyncio.sleep(0.01)

    async def both():
        await asyncio.gather(fetch(), fetch())

    def helper():
        with pyroctx.region({HOSTILE!r}):
            pyroctx.mark("here")

    for _ in range(3):
        with pyroctx.region("step"), pyroctx.kernel("axpy"):
            pyroctx.count("tokens", 5)
            time.sleep(0.02)
    asyncio.run(both())
    thread = threading.Thread(target=helper)
    thread.start()
    thread.join()
    with pyroctx.region("step"), pyroctx.region("stuck"):
        time.sleep(1)
        os.kill(os.getpid(), 9)
"""
# Each file has `pid` events of a microsecond, inside a span that is open.
READER = """
    import numpy as np
    from pyroctx.reports import Batch, Reader

    class Disk(Reader):
        def timeline(self, process):
            count, start = process.file.pid, process.file.start_ns
            track = process.track("lane", "GPU 0 stream 7")
            outer, inner = process.name_id("serve", "io"), process.name_id("read", "gpu")
            yield Batch([Batch.OPEN_SLICE], [start], [2000 * count + 1], [track], [outer])
            times = start + 2000 * np.arange(count)
            yield Batch(times * 0, times, times * 0 + 1000, times * 0 + track, times * 0 + inner)
"""
BLUE_PIXELS = """
    const canvas = document.querySelector("#timeline canvas");
    const { data } = canvas.getContext("2d").getImageData(0, arguments[0], canvas.width, 1);
    return data.filter((red, at) => at % 4 === 0 && data[at + 2] - red > 100).length;
"""


def said(page):
    return page.texts("#timeline .readout")[0]


def in_view(page):
    """How long the stretch in view is, in seconds."""
    page.settle()
    number, unit = page.texts("section:has(#timeline) .span")[0].split()[:2]
    return float(number.replace(",", "")) * {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}[unit]


def focus(page):
    page.js("document.querySelector('#timeline .frame').focus()")


def test_a_killed_process_with_threads_and_tasks(job, cli, open_page):
    job.run(KILLED, tools="timer,trace", status=-9)
    page = open_page("report", job.output)
    [process] = page.js("return data.panels.timeline.processes")
    titles = [re.sub(r"\d+", "N", track["title"]) for track in process["tracks"]]
    assert titles == ["main thread", "thread N", "task N", "task N", "tokens"]
    # The timer is the witness.
    rows = json.loads(cli("report", job.output, "--format", "json").stdout)["rows"]
    rows = {"/".join(row["path"]): row for row in rows}
    *steps, _ = process["tracks"][0]["rows"][0]["lengths"]
    assert sum(steps) == rows["step"]["total_ns"]

    focus(page)
    page.press("0")
    whole = in_view(page)
    page.press("ARROW_DOWN", "ARROW_UP")
    assert "killed, last seen at" in said(page)
    page.press("ARROW_DOWN", "ARROW_DOWN", "END")
    # It lasts to the last sign of life, although no event came after its begin.
    assert said(page).startswith("step/stuck · region, open for at least ")
    open_ns = process["tracks"][0]["rows"][1]["lengths"][-1]
    assert open_ns == pytest.approx(rows["step/stuck"]["open_ns"], abs=3e8)
    page.press("HOME", "ENTER")
    first = process["tracks"][0]["rows"][1]["lengths"][0]
    assert said(page).startswith("step/axpy · for, ")
    assert in_view(page) == pytest.approx(1.1 * first / 1e9, rel=0.01)
    for width, dark in [(480, True), (1400, False)]:
        page.look(width, dark)
        assert page.point("#timeline canvas", width / 2, 72)[0] == "step/axpy"
        assert page.js("return document.documentElement.scrollWidth") <= width
    page.press("w")
    assert in_view(page) == pytest.approx(0.55 * first / 1e9, rel=0.01)
    page.press("0", "ARROW_DOWN")
    assert in_view(page) == whole and said(page).startswith(f"{HOSTILE} · region")
    assert page.texts("img, .left-out") == []
    page.press("f")
    assert page.find("#search").get_attribute("value") == HOSTILE
    assert page.texts("#matches")[0].startswith("1 match")

    # Dragging along the axis zooms, and the search lights up what it finds.
    page.point("#timeline canvas", 400, 10)
    box = page.js("return document.querySelector('#timeline canvas').getBoundingClientRect()")
    for kind, x in [("mousePressed", 130), ("mouseMoved", 730), ("mouseReleased", 730)]:
        event = {"type": kind, "x": box["x"] + x, "y": box["y"] + 10, "button": "left"}
        page.browser.execute_cdp_cmd("Input.dispatchMouseEvent", event | {"clickCount": 1})
    assert in_view(page) == pytest.approx(whole * 600 / (box["width"] - 130), rel=0.02)
    page.press("0")
    lit = []
    for text in ("step/stuck", "no such name"):
        page.js("paths.search(arguments[0])", text)
        page.settle()
        lit.append(page.js(BLUE_PIXELS, 66))
    assert lit[0] > 0 == lit[1]


def test_a_long_trace_keeps_its_end_and_says_how_to_get_the_rest(job, open_page):
    source = """
        import pyroctx

        with pyroctx.region("main"):
            for name in ["early"] * 100_000 + ["late"] * 200_000 + ["last"]:
                with pyroctx.region(name):
                    pass
    """
    job.run(source, tools="trace")
    page = open_page("report", job.output)
    [text] = page.texts(".left-out")
    assert "the last 200,000 events" in text and "About 100,002 earlier ones" in text
    assert f"run pyroctx export {next(job.output.glob('[!.]*'))} " in text
    focus(page)
    page.press("ARROW_DOWN", "ARROW_DOWN", "HOME")
    assert said(page).startswith("main/late")
    page.press("END")
    assert said(page).startswith("main/last")

    # What the trace itself dropped is marked as missing, but no export would bring it back.
    job.run(source, tools="trace", PYROCTX_TRACE_MAX_SIZE="64kB", PYROCTX_OUTPUT_DIR="small")
    page = open_page("report", job.folder / "small")
    assert "hatched" in page.texts("section:has(#timeline) small")[0]
    assert page.texts(".left-out") == []


def test_past_the_limit_of_processes_the_unfinished_keep_their_open_regions(
    written, install, open_page
):
    install("readers", READER, disk="Disk")
    run = written()
    for rank in range(80):
        who = {"rank": rank, "ranks": 80, "pid": 10 + rank, "finished": rank < 10}
        run.file("disk", "", {}, **who)
        run.timer({"a": [1 + 99 * (rank == 5)]}, **who)
    page = open_page("report", run)
    processes = page.js("return data.panels.timeline.processes")
    # The slowest rank comes first.
    assert [each["rank"] for each in processes] == [5, *range(10, 80)]
    assert [each["events"] for each in processes[-8:]] == [83, *[1] * 7]
    [text] = page.texts(".left-out")
    assert "leaves out 9 finished processes. Of 7 unfinished processes it has only the" in text
    focus(page)
    page.press(*["PAGE_DOWN"] * 12)
    assert re.match(r"serve · io, open for at least .* stream 7 of rank 79", said(page))

    page = open_page("report", run, "--ranks", "2-3")
    assert page.js("return data.panels.timeline.processes.map(each => each.events)") == [13, 14]
    assert page.texts(".left-out") == []
