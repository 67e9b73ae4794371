"""The page's charts over time, in a real browser."""

import os
import re
import struct

MEMORY = "allocated_bytes:tree peak_bytes:max allocations:tree _open:sum"
SECOND, GB = 10**9, 10**9
HOSTILE = "</script><img src=x onerror='window.attacked = 1'> &amp;"


def add_process(run, start, gigabytes, booted=0, finished=True, **who):
    """From `start`, in seconds after an agreed moment, it holds each amount for a second.

    Its host's monotonic clock counts from `booted` seconds before that moment.
    """
    start_ns = (booted + start) * SECOND
    slots = [each * GB for each in gigabytes for _ in ("tracked", "resident")]
    head = start_ns, SECOND, len(gigabytes) - 1, slots[-1], max(slots)
    end = start_ns + len(gigabytes) * SECOND
    timeline = struct.pack("<519Q", *head, *slots, *[0] * (512 - len(slots)), end, 1)
    peak_ns = start_ns + gigabytes.index(max(gigabytes)) * SECOND
    ledger = struct.pack("<IIQQQI", 0, 0, slots[-1], max(slots), peak_ns, 2)
    rows = {"load": (0, 0, 0, int(not finished))}
    file = run.sums("memory", MEMORY, rows, more=[(64, timeline), (65, ledger)], version=2, **who)
    with file.open("r+b") as stream:
        stream.seek(32)
        stream.write(struct.pack("<QqQ", start_ns, (2 * 10**9 - booted) * SECOND, end * finished))


def spans(page, chart=0):
    lines = page.js(f"return data.panels.charts[{chart}].lines")
    return {each["label"]: [each["series"][0]["x"][at] for at in (0, -1)] for each in lines}


def test_processes_of_two_hosts_share_one_clock(written, open_page):
    run, here = written(), os.uname().nodename
    add_process(run, 0, [1, 1, 1, 1], booted=500, rank=0, ranks=3, host=here)
    add_process(
        run, 2, [2, 7, 2], booted=500, rank=1, ranks=3, host=here, finished=False, pid=2**30
    )
    add_process(run, 5, [3, 3], booted=90_000, rank=2, ranks=3, host="far")
    page = open_page("report", run)
    assert spans(page) == {
        f"rank 0 on {here}": [0, 4],
        f"rank 1 on {here}": [2, 5],
        "rank 2 on far": [5, 7],
    }
    assert page.texts("#chart-0 .marks li") == [
        f"rank 1 on {here}, at 5.00 s: killed in load",
        f"rank 1 on {here}, at 3.00 s: peak 7.00 GB tracked, in load",
        f"rank 1 on {here}, at 3.50 s: highest reading 7.00 GB resident",
    ]
    [peak] = page.texts("#chart-1 .marks li")
    assert re.fullmatch(rf"{here}, at [34].00 s: peak at most 8.00 GB resident", peak)

    page.look(480, dark=True)
    width = page.js("return document.querySelector('#chart-0 canvas').clientWidth")
    assert page.point("#chart-0 canvas", width - 12, 140) == [
        "rank 2 on far",
        "tracked 3.00 GB at 7.00 s",
    ]
    page.js("document.querySelector('#chart-0 canvas').focus()")
    page.press("HOME", "ARROW_RIGHT", "ARROW_RIGHT", "ARROW_DOWN")
    assert page.texts("#chart-0 .readout") == [f"rank 1 on {here} · resident 7.00 GB at 3.50 s"]
    assert page.js("return document.documentElement.scrollWidth") <= 480


def test_no_limit_hides_a_process_that_did_not_finish(written, open_page):
    run = written()
    for rank in range(1100):
        lost = rank >= 60
        add_process(run, 0, [1 if lost else 9], rank=rank, ranks=1100, finished=not lost)
    page = open_page("report", run)
    assert set(spans(page)) == {f"rank {rank}" for rank in range(60, 1100)}
    assert "60 other process(es) left out" in page.find("section:has(#chart-0) small").text
    assert "and 1,037 more, at 1.00 s: killed or still running in load" in page.texts(".alert")[0]


def test_a_real_child_starts_later_and_its_kill_is_marked(job, open_page):
    source = """
        import os, time, pyroctx

        pyroctx.mark("start")
        time.sleep(0.5)
        if not os.fork():
            with pyroctx.region("grow"):
                pyroctx.allocate("block", 1, 10**9)
                os.kill(os.getpid(), 9)
        os.wait()
    """
    job.run(source, tools="memory")
    page = open_page("report", job.output)
    parent, child = sorted(spans(page).values())
    assert parent[0] + 0.5 <= child[0] <= parent[1]
    assert page.texts(".alert")[0].endswith(": killed in grow")


def test_a_readers_chart_keeps_its_extremes_and_its_words_stay_text(written, install, open_page):
    source = f"""
        from pyroctx.reports import Reader

        class Charts(Reader):
            def finish(self, summary):
                text = {HOSTILE!r}
                long = [(n / 1000, 9e9 if n == 54_321 else -1e9) for n in range(100_000)]
                noted = [(text, 1, 2e9, text)]
                summary.add_chart(text, "bytes/s", {{text: {{text: long}}}}, text, noted, noted)
                summary.add_chart("empty", "count", {{"nobody": {{"nothing": []}}}})
                summary.add_chart("one point", "ns", {{"a": {{"b": [(0, 0)]}}}})
    """
    install("readers", source, queue="Charts")
    run = written()
    run.file("queue", "", {})
    page = open_page("report", run)
    assert page.texts("#chart-0 .marks li") == [f"{HOSTILE}, at 1.00 s: {HOSTILE}"] * 2
    assert len(page.js("return data.panels.charts[0].lines[0].series[0].x")) < 3000
    page.find("#chart-0 .legend button").click()
    assert page.texts("#chart-0 .readout") == [f"{HOSTILE} · {HOSTILE} 9.00 GB/s at 54.32 s"]
    assert page.texts("img") == [] and page.js("return window.attacked ?? null") is None
    for chart in (1, 2):
        page.js(f"document.querySelector('#chart-{chart} canvas').focus()")
        page.press("ARROW_DOWN", "END")
    assert page.texts("#chart-2 .readout") == ["a · b 0 ns at 0 ns"]
