"""A process that lives long, with ever new names and many sessions."""

import pytest

UNHEARD = {
    "marks": 'pyroctx.mark(f"request {i}")',
    "excluded regions": 'pyroctx.range_push(f"request {i}"), pyroctx.range_pop()',
    "excluded ranges": 'pyroctx.range_stop(pyroctx.range_start(f"request {i}"))',
    "excluded decorators": 'i % 10 or pyroctx.region(f"request {i}")(lambda: 0)()',
    "metadata": 'pyroctx.declare_metadata("step", i)',
    "blocks": 'pyroctx.allocate(f"b{i}", 8, 8), pyroctx.deallocate(f"b{i}", 8, 8)',
}
RESIDENT = """
        def resident():
            with open("/proc/self/statm") as file:
                return int(file.read().split()[1]) * 4096
"""


@pytest.mark.unsanitized
@pytest.mark.parametrize("sort", UNHEARD)
def test_names_that_no_tool_hears_take_no_room(job, sort):
    source = f"""
        import gc, pyroctx
        {RESIDENT}
        sizes = []
        for half in range(2):
            for i in range(half * 450_000, (half + 1) * 450_000):
                if i % 10_000 == 0:
                    gc.collect()  # a free-threaded Python frees code only then, and waits long
                {UNHEARD[sort]}
            sizes.append(resident())
        with pyroctx.region("checkpoint"):
            pass
        print(sizes[1] - sizes[0])
    """
    done = job.run(source, tools="timer", PYROCTX_EXCLUDE="^request")
    assert job.calls() == {"checkpoint": 1}
    assert int(done.stdout) < 2_000_000 and "overflow" not in done.stderr


def test_the_last_value_of_each_key_is_kept_in_a_file_that_stays_small(job):
    source = """
        import os, pyroctx
        for i in range(300_000):
            pyroctx.declare_metadata("step", i), pyroctx.declare_metadata("bar", "#" * (i % 70))
        os.kill(os.getpid(), 9)
    """
    job.run(source, tools="timer", status=-9)
    assert job.report()["metadata"] == {"step": "299999", "bar": "#" * (299_999 % 70)}
    assert sum(file.stat().st_size for file in job.output.glob("*/*")) < 100_000


def test_marks_that_a_tool_hears_leave_room_for_regions(job):
    source = """
        import pyroctx
        for i in range(450_000):
            pyroctx.mark(f"request {i}")
        with pyroctx.region("checkpoint"):
            pass
    """
    said = job.run(source, tools="timer,trace").stderr
    assert job.calls() == {"checkpoint": 1}
    assert said.count("The first was 'request ") == 1


@pytest.mark.unsanitized
def test_finished_sessions_give_their_paths_and_labels_back(job):
    source = f"""
        import pyroctx
        {RESIDENT}
        sizes = []
        for number in range(12):
            with pyroctx.session("timer"):
                for i in range(45_000):
                    with pyroctx.region(f"request {{number}} {{i}}"):
                        pass
            sizes.append(resident())
        with pyroctx.session("timer") as session, pyroctx.region("fresh"):
            pass
        assert [row["path"] for row in session.report()] == [["fresh"]]
        assert sizes[-1] - sizes[5] < 8_000_000, sizes
    """
    assert job.run(source).stderr == ""


def test_a_session_has_room_beside_a_tool_whose_table_is_full(job):
    source = """
        import pyroctx
        for i in range(60_000):
            with pyroctx.region(f"request {i}"):
                pass
        with pyroctx.session("timer") as session, pyroctx.region("fresh"):
            pass
        print([row["path"] for row in session.report()])
    """
    assert job.run(source, tools="timer").stdout == "[['fresh']]\n"


def test_a_region_that_is_open_between_sessions_keeps_its_name_or_has_none(job):
    source = """
        import pyroctx
        with pyroctx.session("timer"):
            for i in range(20_000):
                pyroctx.range_push(f"request {i}"), pyroctx.range_pop()
            pyroctx.range_push("open")
        with pyroctx.session("timer") as session:
            for i in range(30_000):
                pyroctx.range_push(f"other {i}"), pyroctx.range_pop()
        paths = [row["path"] for row in session.report()]
        assert sorted(paths) == sorted([f"other {i}"] for i in range(30_000))
    """
    job.run(source)


def test_the_note_of_an_overflow_names_its_labels(job):
    source = """
        import pyroctx

        with pyroctx.region("serve"):
            for i in range(60_000):
                with pyroctx.region(f"request {i}"):
                    pass
    """
    assert "under 'serve', such as 'request " in job.run(source, tools="timer").stderr
    assert [note for note in job.report()["notes"] if "such as 'request " in note]
    source = "import pyroctx\nfor _ in range(600): pyroctx.range_push('walk')"
    assert "more than 512 deep, with 'walk' 512 time(s)" in job.run(source, tools="timer").stderr


@pytest.mark.parametrize("before", [0, 4090, 9000])
def test_a_level_that_each_request_leaves_open_never_fills_the_stack(job, before):
    source = f"""
        import contextlib
        from concurrent.futures import ThreadPoolExecutor
        import pyroctx

        @pyroctx.region("handle")
        def handle():
            pyroctx.range_push("left open")

        def stream():
            with contextlib.ExitStack() as stack:
                stack.enter_context(pyroctx.region("stream"))
                yield

        def serve(requests):
            for _ in range(requests):
                handle()
                items = stream()
                next(items)
                pool.submit(list, items).result()

        pool = ThreadPoolExecutor(1)
        serve({before} // 2)
        with pyroctx.session("timer") as session, pyroctx.region("all"):
            serve(5000)
        print({{"/".join(row["path"]): row["calls"] for row in session.report()}})
    """
    assert eval(job.run(source).stdout) == {
        "all": 1,
        **dict.fromkeys(["all/handle", "all/handle/left open", "stream"], 5000),
        "all/stream": 0,  # a call counts where it ends
    }


@pytest.mark.parametrize("tools", ["", "timer"])
def test_levels_stay_right_in_a_very_deep_recursion(job, tools):
    source = """
        import sys, pyroctx

        def down(depth):
            with pyroctx.region("with"):
                assert pyroctx.range_push("push") == 2 * depth + 1
                if depth < 5000:
                    down(depth + 1)
                assert pyroctx.range_pop() == 2 * depth + 1

        sys.setrecursionlimit(20_000)
        down(0)
        assert (pyroctx.range_push("after"), pyroctx.range_pop()) == (0, 0)
    """
    assert "extra pop" not in job.run(source, tools=tools).stderr
