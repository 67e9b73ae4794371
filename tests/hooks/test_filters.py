"""Include, exclude and sampling, for every tool alike."""

import re
import threading

import pytest

import pyroctx
from pyroctx.hooks import ConfigError

NAMES = [
    *("", "axpy", "AXPY", "dot", "dot2", "a.b", "a-b", "a b", "a\tb", "a^b", "a\\b", "größe"),
    *("View<double>", "init [x]", "main::{lambda(int)#1}", "aaa", "line\nbreak", "it's", "_"),
]
PATTERNS = [
    *("axpy|dot", "^dot$", r"\d", r"^\D+\Z", r"a\.b", r"a\sb", r"a\tb", r"\bb", "^$", "^gr..e$"),
    *(r"^\w+$", r"View\<double\>", r"\[x\]", r"[\[\]]", r"[a\-z]b", r"^[^\]]+$", r"a[\^.]b"),
    *("[]x]", r"[\\]", r"^[\w-]+$", "^[a-d]+$", "{lambda", r"#1}$", "a{3}", "^a{,2}x", "a.*?y"),
    *("(?:ax)+", "(?i)axpy", "(?i)GRÖ", "[ö]", r"it\'s", "^[^^]+$", "[-^]", "t{1,}?2"),
]


@pytest.fixture
def hear(monkeypatch, make_recorder):
    """The stream of a plugin while `program` runs under the given PYROCTX_* variables."""

    def run(program, **variables):
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(f"PYROCTX_{name}", str(value))
            with pyroctx.session(recorder := make_recorder()):
                program()
        return recorder.stream()

    return run


def marks(names):
    return lambda: list(map(pyroctx.mark, names))


def regions(count):
    def program():
        for number in range(count):
            with pyroctx.region("a"):
                pyroctx.mark(str(number))

    return program


@pytest.mark.parametrize("pattern", PATTERNS)
def test_an_expression_means_what_it_does_in_python(hear, pattern):
    found = [name for name in NAMES if re.search(pattern, name)]
    assert 0 < len(found) < len(NAMES)
    assert hear(marks(NAMES), INCLUDE=pattern) == [f"!{name}" for name in found]
    assert hear(marks(NAMES), EXCLUDE=pattern) == [f"!{n}" for n in NAMES if n not in found]


def test_posix_classes_and_exclude_beats_include(hear):
    assert hear(marks(NAMES), INCLUDE="^[[:lower:]]+$", EXCLUDE="^a|ö") == ["!dot"]


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("INCLUDE", "(", "no regular expression"),
        ("EXCLUDE", "*solve*", "write .* and not *"),
        ("INCLUDE", "a(?!b)", "do not support lookaround"),
        ("INCLUDE", r"(?:a)(b)\1", r"do not support the escape \1"),
        ("INCLUDE", r"[\D]", r"do not support \D inside [ ]"),
        ("INCLUDE", r"[\.-9]", "do not support an escape at the end of a range"),
        ("INCLUDE", "a*+a", "do not support possessive repeats"),
        *(("EVERY", value, "whole number from 1") for value in ("0", "-2", "2.5", "1,5")),
        *(("SHARE", value, "such as 0.1 or 10%") for value in ("0", "10", "half", "nan")),
        ("SEED", "x", "whole number"),
    ],
)
def test_a_bad_value_fails_at_start_up(hear, name, value, cause):
    with pytest.raises(ConfigError, match=f"PYROCTX_{name}: bad value .*{re.escape(cause)}"):
        hear(pytest.fail, **{name: value})


def test_one_way_to_sample_at_a_time_and_the_tools_own_wins(hear):
    with pytest.raises(ConfigError, match="both EVERY and SHARE"):
        hear(pytest.fail, EVERY=2, SHARE=0.5)
    assert len(hear(marks("a" * 3000), SHARE=0.5, RECORDER_EVERY="1,000")) == 3
    assert len(hear(marks("a" * 10), EVERY=5, RECORDER_EVERY=1)) == 10


def test_each_path_and_each_mark_is_sampled_apart(hear):
    def program():
        for _ in range(4):
            for caller in "pq":
                with pyroctx.region(caller), pyroctx.region("a"):
                    pyroctx.mark(caller)

    assert (
        hear(program, EVERY=2) == ["+p", "+a", "!p", "-a", "-p", "+q", "+a", "!q", "-a", "-q"] * 2
    )


def test_a_share_is_seeded_and_balanced(hear):
    def program():
        for number in range(4000):
            with pyroctx.region("a"):
                pyroctx.declare_metadata("turn", number)  # never sampled

    def chosen(**variables):
        turns = []

        class Turns:
            turn = 0

            @pyroctx.hookimpl
            def declare_metadata(self, value):
                self.turn = value

            @pyroctx.hookimpl
            def end_region(self):
                turns.append(self.turn)

        def in_session():
            with pyroctx.session(Turns):
                program()

        stream = hear(in_session, **variables)
        assert stream == ["+a", "-a"] * len(turns)
        return turns

    first = chosen(SHARE=0.1, SEED=1)
    assert 320 < len(first) < 480
    assert first == chosen(SHARE="10 %", SEED=1) != chosen(SHARE="0,1", SEED=2)


def test_one_in_n_holds_across_threads(hear):
    def program():
        threads = [threading.Thread(target=regions(3)) for _ in range(100)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    stream = hear(program, EVERY=10, INCLUDE="a")
    assert stream.count("+a") == stream.count("-a") == 30


def test_a_decision_lasts_no_longer_than_its_tools(hear):
    assert hear(regions(1), EXCLUDE="a") == ["!0"]
    assert hear(regions(1), EXCLUDE="0") == ["+a", "-a"]


LOOP = """
    import pyroctx
    for _ in range(100):
        with pyroctx.region("outer"), pyroctx.kernel("inner"):
            pyroctx.range_stop(pyroctx.range_start("io"))
"""


def test_what_an_excluded_region_holds_moves_up(job):
    done = job.run(LOOP, tools="timer,logger", PYROCTX_TIMER_EXCLUDE="outer|io")
    assert job.calls() == {"inner": 100}
    assert done.stderr.count("begin region 'outer'") == 100
    assert "timer left out the names that match 'outer|io'" in done.stderr
    assert "extra pop" not in done.stderr


def test_a_report_never_passes_a_sample_off_as_the_whole(job):
    done = job.run(LOOP, tools="timer", PYROCTX_EVERY=10)
    assert "sampled calls" in done.stderr
    assert "timer was sampled (one call in 10)" in done.stderr
    assert {(row["calls"], row["sampled"]) for row in job.rows().values()} == {(10, True)}
    assert "extra pop" not in done.stderr


def test_a_c_program_is_filtered_alike_whatever_its_locale(job):
    source = """
        #include <pyroctx.h>
        int main(void) {
            pyroctx_initialize();
            for (int i = 0; i < 3; i++) {
                pyroctx_push("größe");
                if (pyroctx_push("inner") != 1 || pyroctx_pop() != 1 || pyroctx_pop() != 0)
                    return 1;
            }
        }
    """
    program = job.compile(job.write("program.c", source), "program")
    job.command(program, tools="timer", PYROCTX_EXCLUDE="^gr..e$")
    assert job.calls() == {"inner": 3}
