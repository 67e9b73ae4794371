import itertools
import signal
import sys
import time

import pluggy
import pytest

import pyroctx
from pyroctx import hookimpl, region
from pyroctx.hooks import ConfigError, Option, Unavailable, specs


def plugin(**hooks):
    return type("Plugin", (), {name: staticmethod(hook) for name, hook in hooks.items()})()


def failing(hook, error):
    def fail():
        raise error

    return plugin(**{hook: hookimpl(fail)})


async def asynchronous(name):
    pass


def wrapping(name):
    yield


@pytest.mark.parametrize(
    ("hooks", "message"),
    [
        (
            {"begin_regoin": hookimpl(lambda name: 0)},
            "no hook 'begin_regoin'. Did you mean 'begin_region'",
        ),
        ({"mark": hookimpl(lambda nam: 0)}, "no argument 'nam'. Did you mean 'name'"),
        ({"begin_region": hookimpl(lambda elapsed_ns: 0)}, "no argument 'elapsed_ns'"),
        ({"mark": hookimpl(lambda name="x": 0)}, "'name' has a default"),
        ({"mark": hookimpl(lambda *, name: 0)}, "'name' is keyword-only"),
        ({"mark": hookimpl(lambda **rest: 0)}, "'rest' is variadic keyword"),
        ({"mark": hookimpl(asynchronous)}, "async def"),
        ({"mark": hookimpl(wrapper=True)(wrapping)}, "wrapper"),
    ],
)
def test_what_would_be_silently_wrong_is_refused(hooks, message):
    with pytest.raises(ConfigError, match=message), pyroctx.session(plugin(**hooks)):
        pass
    assert not pyroctx.enabled()


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"pyroctx_options": {"bins": 20}}, "pyroctx_options must map each name to an Option"),
        ({"pyroctx_options": [Option(20, "")]}, "pyroctx_options must map each name to an Option"),
        ({"pyroctx_companions": ("jaxx",)}, "no companion named 'jaxx'. Did you mean 'jax'"),
        ({"pyroctx_native": lambda self, options: "my.so"}, "returned 'my.so'. Return Native"),
    ],
)
def test_a_wrong_declaration_is_refused_with_its_remedy(declared, message):
    tool = type("Plugin", (), {"initialize": hookimpl(lambda self: None), **declared})
    with pytest.raises(ConfigError, match=message), pyroctx.session(tool):
        pass
    assert not pyroctx.enabled()


@pytest.mark.parametrize("text", ["10000", "10,000", " 10_000", "10 000"])
def test_a_whole_number_may_have_thousands_separators(monkeypatch, text):
    seen = []
    tool = plugin(initialize=hookimpl(lambda options: seen.append(options["n"])))
    tool.pyroctx_options = {"n": Option(1, "")}
    monkeypatch.setenv("PYROCTX_PLUGIN_N", text)
    with pyroctx.session(tool):
        assert seen == [10000]


PLACES = [{}, {"tryfirst": True}, {"trylast": True}]


@pytest.mark.parametrize("places", list(itertools.product(PLACES, repeat=3)))
def test_the_order_is_pluggys(places):
    called = []

    def numbered(number, place):
        begin = hookimpl(**place)(lambda: called.append(number))
        return plugin(begin_region=begin, end_region=hookimpl(lambda: called.append(number)))

    plugins = [numbered(number, place) for number, place in enumerate(places)]
    manager = pluggy.PluginManager("pyroctx")
    manager.add_hookspecs(specs)
    for each in reversed(plugins):  # pluggy calls the last registered first
        manager.register(each)
    manager.hook.begin_region(**dict.fromkeys(manager.hook.begin_region.spec.argnames))
    expected, called[:] = called.copy(), []

    with pyroctx.session(plugins[0], "timer", *plugins[1:]), region("a"):
        pass
    assert called == expected + expected[::-1]


@pytest.mark.parametrize("hook", ["initialize", "begin_region", "end_region", "finalize"])
def test_a_tool_that_raises_is_reported_once_and_the_rest_go_on(heard, capsys, hook):
    with pyroctx.session(failing(hook, KeyError("boom"))):
        for _ in range(2):
            with region("a"):
                pass
    said = capsys.readouterr().err
    assert (said.count("switched off"), said.count("KeyError: 'boom'")) == (1, 1)
    assert "in fail" in said
    assert heard.stream() == ["+a", "-a"] * 2


@pytest.mark.parametrize("hook", ["begin_region", "end_region"])
@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit, KeyError])
def test_interrupts_always_pass_and_others_when_strict(heard, monkeypatch, hook, error):
    monkeypatch.setenv("PYROCTX_STRICT", "1" if error is KeyError else "0")
    with pyroctx.session(failing(hook, error)):
        with pytest.raises(error), region("a"):
            pass
        with pytest.raises(error):
            pyroctx.range_push("b")
            pyroctx.range_pop()
    assert heard.stream() == ["+a", "-a", "+b", "-b"]


def test_the_programs_signal_handler_may_raise_through_a_hook(capsys):
    def on_alarm(number, frame):
        raise TimeoutError

    slow = plugin(mark=hookimpl(lambda: (signal.raise_signal(signal.SIGUSR1), time.sleep(1))))
    previous = signal.signal(signal.SIGUSR1, on_alarm)
    try:
        with pyroctx.session(slow), pytest.raises(TimeoutError):
            pyroctx.mark("m")
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert capsys.readouterr().err == ""


def test_events_that_a_tool_causes_are_not_delivered(heard):
    def noisy():
        pyroctx.range_pop()
        with region("own"):
            pyroctx.mark("own")

    hooks = {name: hookimpl(lambda: noisy()) for name in ("initialize", "mark", "finalize")}
    with pyroctx.session(plugin(**hooks)):
        pyroctx.range_push("a")
        pyroctx.mark("m")
        assert pyroctx.range_pop() == 0
    assert heard.stream() == ["+a", "!m", "-a"]


def test_options_are_typed_and_a_tool_may_be_unavailable(monkeypatch, capsys):
    class Typed:
        pyroctx_options = {
            "n": Option(1, ""),
            "ratio": Option(0.5, ""),
            "on": Option(False, ""),
            "mode": Option("a", "", choices=["a", "b"]),
        }

        def pyroctx_check(self, options):
            raise Unavailable(f"it got {options}")

        @hookimpl
        def mark(self):
            raise AssertionError

    for name, text in {"N": " 7 ", "ON": "'Yes'", "MODE": "B"}.items():
        monkeypatch.setenv(f"PYROCTX_TYPED_{name}", text)
    with pyroctx.session(Typed):
        assert not pyroctx.enabled()
    assert "{'n': 7, 'ratio': 0.5, 'on': True, 'mode': 'b'}" in capsys.readouterr().err
    monkeypatch.setenv("PYROCTX_TYPED_N", "1.5")
    with pytest.raises(ConfigError, match=r"PYROCTX_TYPED_N: bad value '1\.5': use a whole number"):
        pyroctx.session(Typed).__enter__()


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_initialize_and_finalize_run_once_in_each_process(job, method):
    job.write(
        "life.py",
        """
        import pyroctx

        def say(run, word):
            with open(run.folder / f"{run.pid}.txt", "a") as file:
                print(word, run.rank, file=file)

        @pyroctx.hookimpl
        def initialize(run):
            say(run, "initialize")

        @pyroctx.hookimpl
        def finalize(run):
            say(run, "finalize")
        """,
    )
    source = f"""
        import multiprocessing, pyroctx
        if __name__ == "__main__":
            child = multiprocessing.get_context({method!r}).Process(target=pyroctx.mark, args=["m"])
            child.start()
            print(child.pid, multiprocessing.current_process().pid)
    """
    for pid in job.run(source, tools="life.py").stdout.split():
        [said] = job.output.glob(f"*/{pid}.txt")
        assert said.read_text() == "initialize 0\nfinalize 0\n"


NATIVE_SOURCE = """
    #include <pthread.h>
    #include "pyroctx.h"

    static void *emit(void *count) {
        for (long i = 0; i < (long)count; i++) {
            pyroctx_push("native");
            pyroctx_pop();
        }
        return NULL;
    }

    void on_a_thread(long count) {
        pthread_t thread;
        pthread_create(&thread, NULL, emit, (void *)count);
        pthread_join(thread, NULL);
    }
"""


def test_native_events_wait_in_a_bounded_queue_and_never_take_the_gil(job, make_recorder, capsys):
    import ctypes

    # PyDLL keeps the GIL during the call, so a source that wanted it would hang.
    library = ctypes.PyDLL(job.compile(job.write("source.c", NATIVE_SOURCE), "source.so"))
    with pyroctx.session("timer", recorder := make_recorder()) as session:
        library.on_a_thread(2)
        pyroctx.mark("after")
        assert recorder.stream() == ["+native", "-native"] * 2 + ["!after"]
        times = [arguments["time_ns"] for _, arguments in recorder.events]
        assert times == sorted(times)
        recorder.events.clear()
        library.on_a_thread(300_000)
    assert session.report()[0]["calls"] == 300_002
    heard = len(recorder.events) // 2
    assert 150_000 < heard < 300_000 and recorder.stream() == ["+native", "-native"] * heard
    assert f"lost {300_000 - heard:,} event(s)" in capsys.readouterr().err


def test_listing_the_tools_starts_none(job):
    done = job.command(sys.executable, "-m", "pyroctx", "tools", tools="timr")
    timer = done.stdout.split("\ntimer  (pyroctx ")[1].split("\n")[:4]
    assert "PYROCTX_TIMER_CPU" in timer[2] and timer[3].strip() == "can run here"
    assert not job.output.exists()
