import sys
import threading
import time

import numpy as np
import pytest

import pyroctx
from pyroctx import range_pop, range_push, region


def in_thread(function):
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()


def test_every_hook_gets_its_arguments(heard):
    before = time.monotonic_ns()
    with region("r"), pyroctx.kernel("k", kind="scan", device=3):
        pyroctx.mark("m")
    range_id = pyroctx.range_start("io")
    pyroctx.range_stop(range_id)
    pyroctx.fence()
    pyroctx.allocate("x", 4096, 80, space="HIP")
    pyroctx.deallocate("x", 4096, 80, space="HIP")
    pyroctx.declare_metadata("size", 64)
    after = time.monotonic_ns()

    assert [hook for hook, _ in heard.events] == [
        *("begin_region", "begin_parallel", "mark", "end_parallel", "end_region"),
        *("start_range", "stop_range", "begin_fence", "end_fence"),
        *("allocate", "deallocate", "declare_metadata"),
    ]
    got = dict(heard.events)
    assert {each["thread_id"] for each in got.values()} == {threading.get_native_id()}
    times = [each["time_ns"] for each in got.values()]
    assert times == sorted(times)
    assert before - 100_000 < times[0] and times[-1] < after + 100_000
    begin, end = got["begin_parallel"], got["end_parallel"]
    assert (begin["name"], begin["kind"], begin["device"]) == ("k", "scan", 3)
    assert end == {**begin, "time_ns": end["time_ns"], "elapsed_ns": times[3] - times[1]}
    assert got["stop_range"]["range_id"] == range_id
    block = {"name": "x", "space": "HIP", "address": 4096, "nbytes": 80}
    assert block.items() <= got["allocate"].items() & got["deallocate"].items()
    assert (got["declare_metadata"]["key"], got["declare_metadata"]["value"]) == ("size", "64")


def test_kernel_ids_rise_and_a_device_may_have_a_name(heard):
    for device in (None, "cuda:1", np.int64(0)):
        with pyroctx.kernel("k", device=device):
            pass
    begins = [each for hook, each in heard.events if hook == "begin_parallel"]
    assert [each["device"] for each in begins] == [None, "cuda:1", 0]
    assert np.diff([each["kernel_id"] for each in begins]).tolist() == [1, 1]


def test_levels_are_the_same_on_and_off(either_way):
    assert [range_push("a"), range_push("b"), range_pop(), range_pop()] == [0, 1, 1, 0]
    assert range_pop() == -1
    with region("a"):
        assert range_pop() == -1
        assert range_push("left open") == 1
    assert [range_push("deep") for _ in range(5000)] == list(range(5000))
    assert [range_pop() for _ in range(5001)] == list(range(4999, -2, -1))


@pytest.mark.parametrize("label", [None, 5, b"x", ["x"], int])
def test_a_label_must_be_text(either_way, label):
    for function in (region, pyroctx.kernel, range_push, pyroctx.range_start, pyroctx.mark):
        with pytest.raises(TypeError, match=rf"label must be a str, not {type(label).__name__}\b"):
            function(label)
    assert range_pop() == -1


def test_other_bad_arguments_name_their_cause(either_way):
    with pytest.raises(ValueError, match="'for', 'reduce' or 'scan', not 'while'"):
        pyroctx.kernel("k", kind="while")
    with pytest.raises(ValueError, match=r"nbytes must be from 0 .* not -1"):
        pyroctx.allocate("x", 1, -1)
    with pytest.raises(TypeError, match="address must be an int, not str"):
        pyroctx.deallocate("x", "0x10", 1)
    with pytest.raises(TypeError, match="range id must be an int"):
        pyroctx.range_stop("io")


def test_a_subclass_of_str_is_a_label(heard):
    with region(name=np.str_("a")):
        pyroctx.mark(np.str_("m"))
    assert heard.stream() == ["+a", "!m", "-a"]


def test_with_closes_its_own_region_and_what_was_left_inside(heard):
    with pytest.raises(KeyError), region("outer"):
        range_pop()
        range_push("leak")
        raise KeyError
    with region("next"):
        pass
    assert heard.stream() == ["+outer", "+leak", "-leak", "-outer", "+next", "-next"]


def test_one_region_object_serves_recursion_and_threads(calls):
    shared = region("r")

    def recurse(depth=2):
        with shared:
            if depth:
                recurse(depth - 1)

    with pyroctx.session() as session, region("main"):
        in_thread(recurse)
        in_thread(recurse)
    assert calls(session) == {"main": 1, "r": 2, "r/r": 2, "r/r/r": 2}


def test_pause_hides_begins_but_not_the_ends_of_what_began(heard):
    with region("before"):
        pyroctx.pause()
        assert not pyroctx.enabled()
        range_push("hidden")
        pyroctx.mark("hidden")
        range_pop()
    with region("hidden too"):
        pyroctx.resume()
        assert pyroctx.enabled()
        pyroctx.mark("m")
    assert heard.stream() == ["+before", "-before", "!m"]


def test_a_session_hears_whole_spans_only(make_recorder, capsys):
    inner = make_recorder()
    range_push("earlier")
    early = pyroctx.range_start("earlier")
    with pyroctx.session(inner):
        range_pop()
        pyroctx.range_stop(early)
        range_push("later")
        late = pyroctx.range_start("later range")
    assert range_pop() == 0
    pyroctx.range_stop(late)
    assert inner.stream() == ["+later", "+later range", "-later range", "-later"]
    assert capsys.readouterr().err.splitlines() == [
        "pyroctx: closed 2 unclosed region(s) or range(s), which the program left open."
    ]
    assert not pyroctx.enabled()


def test_a_session_ends_what_another_thread_has_open(make_recorder):
    inside, leave = threading.Event(), threading.Event()

    def work():
        with region("worker"):
            inside.set()
            leave.wait()

    thread = threading.Thread(target=work)
    with pyroctx.session(recorder := make_recorder()):
        thread.start()
        inside.wait()
    leave.set()
    thread.join()
    assert recorder.stream() == ["+worker", "-worker"]


def test_a_session_reports_while_it_runs_and_leaves_no_file(calls, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pyroctx.session("timer") as session:
        with region("a"):
            pass
        assert calls(session) == {"a": 1}
    assert "calls" in str(session.report())
    assert list(tmp_path.iterdir()) == []


def test_the_seventeenth_tool_is_refused_and_nothing_stays_loaded(make_recorder):
    with pytest.raises(ValueError, match="at most 16 tools"):
        pyroctx.session(*(make_recorder() for _ in range(17))).__enter__()
    with pyroctx.session(*(make_recorder() for _ in range(16))):
        assert pyroctx.enabled()


def test_off_imports_nothing_heavy_and_creates_no_file(job):
    done = job.run("""
        import sys
        before = set(sys.modules)
        import pyroctx
        with pyroctx.region("a"):
            pyroctx.mark("m")
        print(*(name for name in set(sys.modules) - before if not name.startswith("pyroctx")))
    """)
    assert (done.stdout, done.stderr) == ("\n", "")
    assert [path.name for path in job.folder.iterdir()] == ["job.py"]


@pytest.mark.skipif(not hasattr(sys, "_is_gil_enabled"), reason="before Python 3.13")
def test_importing_leaves_the_gil_as_it_was(job):
    source = (
        "import sys; a = sys._is_gil_enabled(); import pyroctx; assert a == sys._is_gil_enabled()"
    )
    assert "Warning" not in job.run(source, tools="timer").stderr
