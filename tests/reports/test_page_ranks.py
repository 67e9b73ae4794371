"""The page's heat map of ranks against paths, in a real browser."""

import pytest

MPI = "wait_ns:tree sent_bytes:tree _calls:sum _waiting:sum _on_device:sum"
LONG = "a_very_long_name_" * 8

# The x of each pixel in a line of a row's canvas that is clearly red, or clearly blue.
COLOURED = """
    const [row, part, hue] = arguments;
    const canvas = document.querySelectorAll("#ranks .map .strip:not(.ruler) canvas")[row];
    const { data } = canvas.getContext("2d").getImageData(0, part * canvas.height, canvas.width, 1);
    const xs = [...Array(canvas.width).keys()];
    const lead = (x) => (data[4 * x] - data[4 * x + 2]) * (hue === "red" ? 1 : -1);
    return [xs.filter((x) => data[4 * x + 3] > 128 && lead(x) > 70), canvas.width];
"""


def add_rank(run, rank, ranks, data_ms, wait_ms, **more):
    """Each rank's step takes as long as the others', so only the waiting tells them apart."""
    who = {"rank": rank, "ranks": ranks, "host": f"node{rank // 8}", "pid": 1000 + rank} | more
    calls = {"step": [data_ms + wait_ms], "step/data": [data_ms], "step/MPI_Barrier": [wait_ms]}
    run.timer(calls, **who)
    run.sums("mpi", MPI, {"step/MPI_Barrier": (wait_ms * 10**6, 0, 1, 0, 0)}, **who)


@pytest.fixture(scope="module")
def thousand(written):
    run = written()
    for rank in range(1000):
        late = 3000 * (rank == 617)
        add_rank(run, rank, 1000, 2000 + late, 3000 - late)
    return run


def said(page):
    return page.texts("#ranks .readout")[0]


def test_one_slow_rank_of_a_thousand_is_seen_and_named(thousand, open_page):
    page = open_page("report", thousand)
    assert page.texts("#ranks .map .label") == ["step/data", "step/MPI_Barrier", "step"]
    assert page.texts("#ranks div.verdict") == [
        "rank 617 +3.00 s",
        "rank 617 waits least",
        "rank 617 +3.00 s",
    ]
    for width, dark in [(480, True), (1400, False)]:
        page.look(width, dark)
        red, room = page.js(COLOURED, 2, 0.25, "red")
        assert 3 <= len(red) <= 6 and red[1] / room == pytest.approx(0.617, abs=0.015)
        blue, _ = page.js(COLOURED, 2, 0.75, "blue")
        assert set(range(room)) - set(blue) == set(red)  # all the others wait
        assert page.js("return document.documentElement.scrollWidth") <= width
    assert page.point("#ranks .strip:last-child canvas", red[1], 5) == [
        "rank 617 on node77",
        "step",
        "work 5.00 s (median 2.00 s)",
        "waiting 0 ns (median 3.00 s)",
    ]

    page.js("document.querySelector('#ranks .map').focus()")
    page.press("ARROW_RIGHT", "ARROW_DOWN")
    assert said(page).startswith("rank 618 on node77 · step/MPI_Barrier · work 0 ns")
    page.press("HOME", "s", "ENTER")
    assert said(page).startswith("rank 617 ")
    assert page.js("return paths.selected") == ["step", "MPI_Barrier"]
    page.find("section:has(#ranks) input").send_keys("\b\b\b999")
    assert said(page).startswith("rank 999 on node124")


def test_an_even_job_is_pale_and_without_mpi_no_waiting_is_claimed(written, open_page):
    run = written()
    for rank in range(8):
        run.timer({"solve": [1000 + rank], "tiny": [0.001 * (1 + 9 * rank)]}, rank=rank, ranks=8)
    page = open_page("report", run)
    assert [page.js(COLOURED, row, 0.5, "red")[0] for row in (0, 1)] == [[], []]
    assert page.texts("#ranks .worse") == []
    assert said(page) == "rank 7 on node1 · solve · time 1.01 s (median 1.00 s)"
    assert "The tool mpi tells it apart" in page.find("section:has(#ranks) small").text


def test_past_the_limits_the_slow_and_the_killed_stay(written, open_page):
    run = written()
    for rank in range(1500):
        calls = {
            f"p{n}": [100 + n * (rank == 1333)] for n in range(35) if rank in (0, 1333) or n > 32
        }
        # It has only just begun, so that this path has no time at all.
        opened = {f"{LONG}/<b>stuck</b>": 0} if rank == 1499 else None
        run.timer(calls, opened, rank=rank, ranks=1500)
    page = open_page("report", run, "--top", "33")
    hint = page.find("section:has(#ranks) small").text
    assert "The 30 of 36 paths" in hint and "of 1,500 ranks: the slowest, the unfinished" in hint
    ranks = page.js("return data.panels.ranks.ranks")
    assert len(ranks) <= 1030 and {1333, 1499} <= set(ranks)
    assert page.texts("#ranks .map .label")[4].endswith("/<b>stuck</b>")
    assert page.texts("#ranks div.verdict small") == ["open on rank 1499"]
    page.js("document.querySelector('#ranks .map').focus()")
    page.press("END", *["ARROW_DOWN"] * 4)
    assert said(page).startswith(f"rank 1499 on node1, killed or still running · {LONG}/<b>stuck")
    assert said(page).endswith("it was last in this region") and page.texts("#ranks b") == []


def test_long_labels_keep_their_end_and_differ(written, open_page):
    run = written()
    for rank in range(2):
        calls = {f"{top}/{LONG}/module.{LONG}.fit": [1 + rank] for top in ("train", "test")}
        run.timer(calls, rank=rank, ranks=2)
    page = open_page("report", run)
    page.look(480)
    labels = page.texts("#ranks .map .label")
    assert len(set(labels)) == 2 and all(each.endswith(".fit") for each in labels)
    assert page.js(
        "return [...document.querySelectorAll('#ranks .label')]"
        ".every(e => e.scrollWidth <= e.clientWidth)"
    )
