"""A Python plugin's columns, from `row.add` to the report."""

import signal
import threading
from fractions import Fraction

import numpy as np
import pytest

import pyroctx
from pyroctx import hookimpl, region
from pyroctx.hooks import Column, ConfigError

HITS = """
    import pyroctx
    from pyroctx.hooks import Column

    class Hits:
        pyroctx_columns = {"hits": Column("count"), "busy_ns": Column("ns", inclusive=True)}

        @pyroctx.hookimpl
        def end_region(self, row, elapsed_ns):
            row.add("hits", %d)
            row.add("busy_ns", elapsed_ns)
"""


def adding(column, values, name="value"):
    """A plugin that adds the next of the values at each mark."""
    values = iter(values)

    class Adder:
        pyroctx_columns = {"value": column}

        @hookimpl
        def mark(self, row):
            row.add(name, next(values))

    return Adder


def merged(column, values):
    with pyroctx.session(adding(column, values)) as session, region("a"):
        for _ in values:
            pyroctx.mark("add")
    return session.report()[0]


@pytest.mark.parametrize(
    ("rule", "values", "expected"),
    [
        ("sum", [1, True, np.int32(3), np.True_, -10], -4),
        ("sum", [2**62 + 1, 2], 2**62 + 3),
        ("sum", [2**62, 2**62, 2**62], 3 * 2**62),
        ("sum", [1, 0.25, np.float32(0.5), Fraction(1, 8), np.array(2.0)], 3.875),
        ("max", [-5, -2.5, -7], -2.5),
        ("max", [2**60 + 1, 0.5], 2**60 + 1),
        ("max", [0], 0),
        ("min", [3, 0, 0.5], 0),
        ("min", [3, -0.5, 2**70], -0.5),
        (" Min ", [7, 9], 7),
    ],
)
def test_a_value_is_merged_by_its_rule(rule, values, expected):
    assert merged(Column("count", rule), values)["value"] == expected


def test_a_histogram_gives_numpys_percentiles():
    values = np.random.default_rng(1).lognormal(12, 3, 5000).round().astype(int).tolist()
    row = merged(Column("ns", "histogram"), [0] * 500 + values)
    for percent in (50, 90, 99):
        expected = np.percentile([0] * 500 + values, percent, method="inverted_cdf")
        assert row[f"value_p{percent}"] == pytest.approx(expected, rel=0.023)


def test_a_row_with_no_value_for_a_max_shows_none():
    with pyroctx.session("timer", adding(Column("count", "max"), [5])) as session:
        with region("a"):
            pyroctx.mark("add")
        with region("b"):
            pass
    assert {row["path"][0]: row["value"] for row in session.report()} == {"a": 5, "b": None}


@pytest.mark.parametrize(
    ("rule", "name", "value", "message"),
    [
        ("sum", "valeu", 1, "no column 'valeu'. The tool's pyroctx_columns has ('value',)"),
        ("sum", "value", "3", "column 'value' takes a number, not str"),
        ("sum", "value", None, "column 'value' takes a number, not NoneType"),
        ("sum", "value", 1j, "column 'value' takes a number, not complex"),
        ("sum", "value", np.ones(3), "column 'value' takes a number, not numpy.ndarray"),
        ("max", "value", float("nan"), "not nan"),
        ("sum", "value", float("inf"), "not inf"),
        ("histogram", "value", -1, "from 0 to 2**63, not -1"),
    ],
)
def test_a_bad_add_is_that_tools_error(capsys, rule, name, value, message):
    with pyroctx.session("timer", adding(Column("count", rule), [value] * 2, name)) as session:
        for _ in range(2):
            with region("a"):
                pyroctx.mark("add")
    said = capsys.readouterr().err
    assert message in said and said.count("tool 'adder' raised, and is switched off") == 1
    assert session.report()[0]["calls"] == 2
    assert "was switched off, so its columns are incomplete." in str(session.report())


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"a": Column("byte")}, "column 'a': there is no unit 'byte'. Did you mean 'bytes'?"),
        ({"a": Column("ns", "maximum")}, "no merge rule 'maximum'. Did you mean 'max'?"),
        ({"a b": Column("ns")}, "column 'a b': name it with letters"),
        ({"a": "count"}, "Make it a Column"),
        (["a"], "must be a dict"),
        ({f"c{n}": Column("ns") for n in range(257)}, "257 columns, and the limit is 256"),
    ],
)
def test_bad_columns_are_refused_at_start_up(columns, message):
    plugin = adding(None, [])
    plugin.pyroctx_columns = columns
    with pytest.raises(ConfigError) as refusal, pyroctx.session(plugin):
        pass
    assert "tool 'adder': " in str(refusal.value) and message in str(refusal.value)
    assert not pyroctx.enabled()


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("hits:summ", "no merge rule 'summ'. Did you mean 'sum'?"),
        ("hits:sum:byte", "no unit or option 'byte'. Did you mean 'bytes'?"),
        ("hits", "column 'hits' has no merge rule"),
    ],
)
def test_a_native_tools_bad_columns_are_refused_too(job, columns, message):
    source = f"""
        #include <pyroctx.h>
        const char *pyroctx_tool_open(pyroctx_tool *tool) {{
            tool->abi = PYROCTX_ABI;
            pyroctx_record(tool, "bad", 1, "{columns}");
            return NULL;
        }}
    """
    library = job.compile(job.write("bad.c", source), "bad.so")
    assert message in job.run("import pyroctx", tools=library, status=1).stderr


def test_a_native_tool_keeps_a_histogram(job):
    source = """
        #include <pyroctx.h>
        static void mark(pyroctx_tool *tool, const pyroctx_event *event) {
            ++*(uint64_t *)pyroctx_row(tool, event->thread, event->path);
            pyroctx_observe(tool, event->thread, event->path, 1, event->name->size);
        }
        const char *pyroctx_tool_open(pyroctx_tool *tool) {
            tool->abi = PYROCTX_ABI;
            tool->kinds = PYROCTX_BIT(PYROCTX_MARK);
            tool->mark = mark;
            pyroctx_record(tool, "sizes", 1, "marks:sum size:histogram:bytes");
            return NULL;
        }
    """
    program = """
        import pyroctx
        with pyroctx.region("a"):
            for size in [2] * 95 + [16] * 5:
                pyroctx.mark("x" * size)
    """
    job.run(program, tools=job.compile(job.write("sizes.c", source), "sizes.so"))
    row = job.rows()["a"]
    assert [row[key] for key in ("marks", "size_p50", "size_p90", "size_p99")] == [100, 2, 2, 16]


def test_figures_merge_over_threads_children_and_ranks_and_outlive_sigkill(job):
    job.write("hits.py", HITS % 1)
    source = """
        import os, subprocess, sys, threading, pyroctx
        def work(count):
            for _ in range(count):
                with pyroctx.region("a"): pass
        work(1)
        if len(sys.argv) == 1:
            thread = threading.Thread(target=work, args=[10])
            thread.start(), thread.join()
            subprocess.run([sys.executable, __file__, "child"])
            if not os.fork():
                work(100)
                os.kill(os.getpid(), 9)
            os.wait()
        os.kill(os.getpid(), 9)
    """
    for rank in (0, 1):
        launcher = {"PMI_RANK": rank, "PMI_SIZE": 2, "PMI_JOBID": "7"}
        job.run(source, tools="hits.py", status=-signal.SIGKILL, **launcher)
    assert job.rows()["a"]["hits"] == 2 * 112
    assert [row["hits"] for row in job.report("--per", "rank")["rows"]] == [112, 112]
    by_thread = sorted(row["hits"] for row in job.report("--per", "thread", "--ranks", "0")["rows"])
    assert by_thread == [1, 1, 10, 100]


def test_two_tools_with_one_column_name_stay_apart(job):
    (
        job.write("one.py", HITS % 1),
        job.write("two.py", HITS % 20),
        job.write("sub/two.py", HITS % 300),
    )
    job.run("import pyroctx\nwith pyroctx.region('a'): pass", tools="one.py,two.py,sub/two.py")
    row = job.rows()["a"]
    assert [row["one.hits"], row["two.hits"], row["two_2.hits"]] == [1, 20, 300]


def test_an_inclusive_column_counts_a_recursion_once(job):
    job.write("hits.py", HITS % 1)
    source = """
        import pyroctx
        with pyroctx.region("a"), pyroctx.region("a"), pyroctx.region("a"): pass
    """
    job.run(source, tools="timer,hits.py")
    flat, outermost = job.rows("--flat")["a"], job.rows()["a"]
    assert flat["busy_ns"] == outermost["busy_ns"] == flat["total_ns"] and flat["hits"] == 3


def test_a_row_can_be_kept_until_its_tool_has_finished():
    class Keeper:
        pyroctx_columns = {"n": Column("count")}

        @hookimpl
        def begin_region(self, row):
            self.row = row

        @hookimpl
        def end_region(self, row):
            row.add("n", 1000)

        @hookimpl
        def finalize(self):
            self.row.add("n", 100)

    with pyroctx.session(keeper := Keeper()) as session:
        pyroctx.range_push("left open")
        keeper.row.add("n", 1)
        thread = threading.Thread(target=keeper.row.add, args=("n", 10))
        thread.start(), thread.join()
    pyroctx.range_pop()
    assert session.report()[0]["n"] == 1111
    with pytest.raises(RuntimeError, match="has finished"):
        keeper.row.add("n", 1)


def test_a_c_programs_plugin_writes_rows_for_its_threads(job):
    source = """
        #include <pthread.h>
        #include <pyroctx.h>
        static void *work(void *count) {
            pyroctx_push("outer");
            for (long i = 0; i < (long)count; i++) {
                pyroctx_push("inner");
                pyroctx_pop();
            }
            pyroctx_pop();
            return NULL;
        }
        int main(void) {
            pyroctx_initialize();
            pyroctx_declare_metadata("size", "7");
            pyroctx_out_of_memory(0, pyroctx_intern("Host", 4), 64); /* an event, but no metadata */
            pthread_t thread;
            pthread_create(&thread, NULL, work, (void *)5);
            work((void *)3);
            pyroctx_pop();
            return pthread_join(thread, NULL);
        }
    """
    job.write("hits.py", HITS % 1)
    program = job.compile(job.write("main.c", source), "main")
    said = job.command(program, tools="hits.py").stderr
    assert "pyroctx: 1 process" in said and "dropped 1 extra pop" in said
    assert job.report()["metadata"] == {"size": "7"}
    assert "pyroctx: 1 process" in job.command(program, tools="timer,hits.py").stderr
    rows = [row for row in job.report("--per", "thread")["rows"] if row["path"][-1] == "inner"]
    assert sorted((row["calls"], row["hits"]) for row in rows) == [(3, 3), (5, 5)]
    assert all(row["busy_ns"] == row["total_ns"] for row in rows)
