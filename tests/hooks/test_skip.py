"""PYROCTX_SKIP leaves out each path's first calls."""

import threading
import time

import pytest

import pyroctx
from pyroctx.hooks import ConfigError, Option


def turns_heard(monkeypatch, base=object, **variables):
    """Which of ten calls a plugin hears."""

    class Turns(base):
        @pyroctx.hookimpl
        def end_region(self):
            heard.append(turn)

    for name, value in variables.items():
        monkeypatch.setenv(f"PYROCTX_{name}", value)
    heard = []
    with pyroctx.session(Turns):
        for turn in range(10):  # noqa: B007
            with pyroctx.region("step"):
                pass
    return heard


@pytest.mark.parametrize(
    ("variables", "turns"),
    [
        ({"SKIP": " 7 "}, [7, 8, 9]),
        ({"SKIP": "1,000"}, []),
        ({"SKIP": "3", "EVERY": "3"}, [3, 6, 9]),
        ({"SKIP": "8", "SHARE": "0.999999"}, [8, 9]),
        ({"SKIP": "2", "TURNS_SKIP": "9"}, [9]),
        ({"SKIP": "2", "TURNS_SKIP": "0"}, [*range(10)]),
    ],
)
def test_the_first_calls_are_left_out(monkeypatch, variables, turns):
    assert turns_heard(monkeypatch, **variables) == turns


@pytest.mark.parametrize("value", ["-1", "2.5", "yes", "9" * 20])
def test_a_bad_value_fails_at_start_up(monkeypatch, value):
    with pytest.raises(ConfigError, match=r"PYROCTX_SKIP: bad value .* whole number from 0"):
        turns_heard(monkeypatch, SKIP=value)


@pytest.mark.parametrize("declares", [True, False])
@pytest.mark.parametrize("value", ["4", "^io"])
def test_a_plugin_keeps_its_own_option_of_that_name(monkeypatch, declares, value):
    given = []

    class Own:
        if declares:
            pyroctx_options = {"skip": Option("", "names to pass over")}

        @pyroctx.hookimpl
        def initialize(self, options):
            given.append(options["skip"])

    assert turns_heard(monkeypatch, base=Own, TURNS_SKIP=value) == [*range(10)]
    assert turns_heard(monkeypatch, base=Own, SKIP="8") == [8, 9]
    assert given == [value, value]


def test_calls_are_counted_over_all_threads_and_not_during_a_pause(monkeypatch, calls):
    def work():
        for _ in range(50):
            with pyroctx.region("work"):
                pass

    monkeypatch.setenv("PYROCTX_SKIP", "70")
    with pyroctx.session() as session:
        pyroctx.pause()
        work()
        pyroctx.resume()
        threads = [threading.Thread(target=work) for _ in range(8)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert calls(session) == {"work": 330}


def test_each_process_warms_up_by_itself_and_the_report_says_so(job):
    source = """
        import os, pyroctx
        def steps():
            for turn in range(5):
                with pyroctx.region("step"):
                    pyroctx.range_stop(pyroctx.range_start("io"))
        steps()
        if os.fork():
            os.wait()
        else:
            steps()
    """
    done = job.run(source, tools="timer,logger", PYROCTX_TIMER_SKIP=2)
    assert job.calls() == {"step": 6, "io": 6}
    assert done.stderr.count("begin region 'step'") == 10
    assert "timer skipped the first 2 calls of each path in each process" in done.stderr
    assert "extra pop" not in done.stderr and "sampled" not in done.stderr


@pytest.mark.parametrize("cpu", ["0", "1"])
def test_self_times_add_up_though_a_skipped_call_holds_calls_that_count(monkeypatch, rows, cpu):
    def layers(count):
        for _ in range(count):
            with pyroctx.region("layer"):
                time.sleep(0.002)

    class Witness:
        """Hears the same calls, and gives each one's time to the nearest heard call around it."""

        @pyroctx.hookimpl
        def begin_region(self):
            inside.append(0)

        @pyroctx.hookimpl
        def end_region(self, path, elapsed_ns):
            key = "/".join(path)
            own[key] = own.get(key, 0) + elapsed_ns - inside.pop()
            inside[-1] += elapsed_ns

    inside, own = [0], {}
    monkeypatch.setenv("PYROCTX_SKIP", "2")
    monkeypatch.setenv("PYROCTX_TIMER_CPU", cpu)
    with pyroctx.session("timer", Witness) as session, pyroctx.region("main"):
        for turn in range(5):
            with pyroctx.region("step"):
                layers(3)
                time.sleep(0.001)
                if turn == 4:
                    with pyroctx.region("check"):
                        layers(4)
    found = rows(session)
    assert {path: row["calls"] for path, row in found.items()} == {
        "main": 0,
        "main/step": 3,
        "main/step/layer": 13,
        "main/step/check": 0,
        "main/step/check/layer": 2,
    }
    assert {path: row["self_ns"] for path, row in found.items() if row["self_ns"]} == own
    assert sum(row["self_ns"] for row in found.values()) == inside[0]


def test_a_tool_that_takes_all_device_work_skips_each_kernel_under_each_path(job):
    tool = """
        #include <pyroctx.h>
        #include <stdio.h>
        static void mark(pyroctx_tool *tool, const pyroctx_event *work) {
            printf("%d ", (int)work->elapsed_ns);
        }
        const char *pyroctx_tool_open(pyroctx_tool *tool) {
            *tool = (pyroctx_tool){PYROCTX_ABI, PYROCTX_BIT(PYROCTX_GPU), PYROCTX_ALL_DEVICE_WORK,
                                   .mark = mark};
            return NULL;
        }
    """
    source = """
        #include <pyroctx.h>
        int main(void) {
            pyroctx_initialize();
            for (int i = 0; i < 8; i++) {
                pyroctx_push(i < 4 ? "forward" : "backward");
                pyroctx_emit(&(pyroctx_event){PYROCTX_GPU, .path = pyroctx_current_path(),
                                              .elapsed_ns = i, .name = pyroctx_intern("gemm", 4)});
                pyroctx_pop();
            }
        }
    """
    library = job.compile(job.write("tool.c", tool), "work.so")
    program = job.compile(job.write("program.c", source), "program")
    done = job.command(program, tools=library, PYROCTX_SKIP=2, PYROCTX_EVERY=5)
    assert done.stdout == "2 3 6 7 "
