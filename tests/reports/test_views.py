"""`pyroctx report`, `pyroctx.report` and `session.report`: the views and the formats."""

import csv
import inspect
import io
import json
import statistics
import struct

import pytest

import pyroctx

SOLVER = {
    "setup": [30],
    "setup/dot:reduce": [1, 3],
    "solve": [100],
    "solve/step": [40, 50],
    "solve/step/dot:reduce": [2] * 10,
    "solve/step/axpy:for": [15] * 4,
}


@pytest.fixture
def run(written):
    run = written()
    run.timer(SOLVER)
    return run


def paths(report):
    return ["/".join(row["path"]) for row in report]


def test_the_default_is_a_tree_with_the_heaviest_child_first(run):
    report = pyroctx.report(run)
    assert [
        (path, row["self_ns"] / 1e6) for path, row in zip(paths(report), report, strict=True)
    ] == [
        ("solve", 10),
        ("solve/step", 10),
        ("solve/step/axpy", 60),
        ("solve/step/dot", 20),
        ("setup", 26),
        ("setup/dot", 4),
    ]


@pytest.mark.parametrize(
    ("view", "expected"),
    [
        ({"flat": True}, "solve step axpy setup dot"),
        ({"flat": True, "sort": "self", "top": 3}, "axpy setup dot"),
        ({"flat": True, "sort": " Calls "}, "dot axpy step solve setup"),
        ({"flat": True, "sort": "name"}, "axpy dot setup solve step"),
        ({"sort": "self_ns", "top": 4}, "setup solve solve/step solve/step/axpy"),
        ({"top": 3}, "solve solve/step solve/step/axpy"),
        ({"filter": "dot"}, "solve solve/step solve/step/dot setup setup/dot"),
        ({"filter": "^setup"}, "setup setup/dot"),
        ({"filter": "setup/dot|step/dot", "top": 3}, "solve solve/step solve/step/dot"),
        ({"filter": "nothing"}, ""),
    ],
)
def test_the_command_and_the_function_give_the_same_rows(run, cli, view, expected):
    flags = [f"--{key}" + ("" if value is True else f"={value}") for key, value in view.items()]
    report = pyroctx.report(run, **view)
    assert paths(report) == expected.split()
    assert json.loads(cli("report", run, "--format", "JSON", *flags).stdout)["rows"] == report
    table = csv.DictReader(io.StringIO(cli("report", run, "--format", "csv", *flags).stdout))
    assert [row["path"] for row in table] == expected.split()


def test_a_flat_row_counts_recursive_time_once(written):
    run = written()
    for rank in (0, 1):
        run.timer({"f": [10], "f/g": [8], "f/g/f": [6], "g": [2]}, rank=rank, ranks=2)
    f, g = pyroctx.report(run, flat=True)
    assert (f["calls"], f["total_ns"], f["self_ns"], f["rank_max_ns"]) == (4, 20e6, 16e6, 10e6)
    assert f["stddev_ns"] == statistics.pstdev([10e6, 6e6])
    assert (g["total_ns"], g["min_ns"], g["max_ns"]) == (20e6, 2e6, 8e6)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--sort", "speed"], "no column 'speed'. It has path, calls, total_ns"),
        (["--filter", "a("], "'a(' is no regular expression"),
        (["--top", "0"], "from 1 up"),
        (["--ranks", "3-1"], "'3-1' is no rank"),
        (["--ranks", "5"], "has no rank 5. It has rank 0"),
        (["-o", "absent/timer.pyroctx"], "only a run's own files end in .pyroctx"),
        (["-o", "absent/r.json"], "absent/r.json"),
    ],
)
def test_a_wrong_view_is_explained(run, cli, flags, cause):
    assert cause in cli("report", run, *flags, status=2).stderr


def test_the_function_refuses_a_wrong_view(run):
    with pytest.raises(ValueError, match="rank, process, thread"):
        pyroctx.report(run, per="core")


def test_the_suffix_of_the_output_picks_the_format(run, cli, tmp_path):
    assert cli("report", run, "-o", tmp_path / "rows.JSON").stdout == ""
    assert json.loads((tmp_path / "rows.JSON").read_text())["rows"] == pyroctx.report(run)


def test_a_session_has_the_same_views():
    arguments = (inspect.signature(f).parameters for f in (pyroctx.report, pyroctx.session.report))
    of_function, of_session = ([*each.values()][1:] for each in arguments)
    assert of_function == of_session


def test_a_session_reports_by_thread(job):
    # In a new process, since only the first 256 threads of one get rows of their own.
    done = job.run("""
        import json, threading
        import pyroctx

        def work(handle):
            with pyroctx.region("work"):
                pyroctx.range_stop(handle)

        with pyroctx.session() as session:
            with pyroctx.region("work"):
                thread = threading.Thread(target=work, args=[pyroctx.range_start("handed over")])
                thread.start()
                thread.join()
            notes = session.report().notes
        threads = [threading.get_native_id(), thread.native_id]
        work_rows = session.report(per="thread", flat=True, filter="work")
        print(json.dumps([notes, threads, work_rows, session.report(per="thread")]))
    """)
    notes, threads, work_rows, all_rows = json.loads(done.stdout)
    assert notes == []
    assert {(row["thread"], row["calls"]) for row in work_rows} == {(each, 1) for each in threads}
    # The range began on one thread and ended on the other, and is open on neither.
    assert {row["open"] for row in all_rows} == {0}


def test_pandas_takes_a_report(run):
    frame = pytest.importorskip("pandas").DataFrame(pyroctx.report(run))
    assert frame.groupby("kind")["calls"].sum().to_dict() == {"for": 4, "reduce": 12, "region": 4}


def test_a_notebook_shows_a_table_and_keeps_names_as_text(written):
    formatters = pytest.importorskip("IPython.core.formatters")
    run = written()
    run.timer({("<img src=x>",): [5]} | {f"n{i}": [1] for i in range(300)})
    shown, _ = formatters.DisplayFormatter().format(pyroctx.report(run))
    assert "&lt;img src=x&gt;" in shown["text/html"]
    assert "<img" not in shown["text/html"]
    assert "201 lighter rows left out" in shown["text/html"]
    assert "5.00 ms" in shown["text/plain"]


def test_names_stay_text_in_a_terminal_and_a_spreadsheet(written, cli):
    run = written()
    run.timer({"=1+1": [3], "\x1b[2J\nnext": [2], "求解": [1]}, host="=host")
    lines = cli("report", run).stdout.splitlines()
    assert [line.split()[0] for line in lines[2:-1]] == ["=1+1", r"\x1b[2J\nnext", "求解"]
    assert len(lines[4]) == len(lines[3]) - 2  # two wide characters
    text = cli("report", run, "--format", "csv", "--per", "process").stdout
    first = next(csv.DictReader(io.StringIO(text)))
    assert (first["path"], first["host"]) == ("'=1+1", "'=host")


def test_a_name_that_the_locale_cannot_spell(written, job):
    run = written()
    run.timer({"求解": [1]}, {"求解": 5})
    for command in (["report"], ["top"], ["diff", run.folder]):
        assert r"\u6c42" in job.cli(*command, run.folder, PYTHONIOENCODING="ascii").stdout


def test_the_command_does_not_record_itself(job):
    job.run("import pyroctx; pyroctx.range_push('a'); pyroctx.range_pop()", tools="timer")
    assert json.loads(job.cli("report", "--format=json", tools="timer").stdout)["rows"]
    assert len([*job.output.iterdir()]) == 1


def test_another_tools_columns_are_not_added_to_the_timers(run):
    run.file("counter", "calls:sum flops:tree", {"solve/step": struct.pack("<qq", 7, 9)})
    solve, step = pyroctx.report(run, top=2)
    assert (step["calls"], step["counter.calls"], solve["flops"]) == (2, 7, 9)


def test_a_sampled_run_says_so_everywhere(written, cli):
    run = written()
    run.timer(SOLVER, filter={"every": 10})
    for view in ([], ["--flat"], ["--per", "thread"], ["--top", "1"]):
        table = cli("report", run, *view).stdout
        assert "sampled calls" in table and "total*" in table and "one call in 10" in table
        rows = json.loads(cli("report", run, "--format", "json", *view).stdout)["rows"]
        assert all(row["sampled"] for row in rows)
        assert ",sampled," in cli("report", run, "--format", "csv", *view).stdout
    assert "sampled calls" in pyroctx.report(run)._repr_html_()
    page = cli("report", run, "--format", "html").stdout
    assert "sampled calls" in page and "sampled time" in page


def test_a_sampled_trace_leaves_the_timers_counts_whole(run):
    run.file("events", "", {}, filter={"every": 10})
    assert "sampled" not in pyroctx.report(run)[0]


def test_a_narrow_table_drops_lesser_columns_and_json_keeps_them(written, job):
    run = written()
    for rank in range(2):
        run.timer(SOLVER, rank=rank, ranks=2)
    table = job.cli("report", run.folder, COLUMNS=100).stdout.splitlines()
    assert max(map(len, table[1:])) <= 100
    assert "total" in table[1] and "slowest rank" in table[1] and "stddev" not in table[1]
    assert table[-2].startswith("No room for: max")
    assert "stddev_ns" in job.cli("report", run.folder, "--format=json", COLUMNS=100).stdout


def test_a_long_kernel_name_gets_a_line_to_itself(run):
    name = "sm90_xmma_gemm_f32f32_tf32f32_f32_nn_n_tilesize128x128x32_warpgroupsize1x1x1_kernel"
    run.gpu(f"solve/{name}:gpu", 7000)
    lines = str(pyroctx.report(run)).splitlines()
    assert "7.00 us" in lines[lines.index(f"  {name}") + 1]


@pytest.mark.parametrize("format", ["table", "json", "csv", "html"])
def test_head_gives_no_traceback(written, job, format):
    run = written()
    run.timer({f"name{i}": [1] for i in range(3000)})
    script = f"set -o pipefail; pyroctx report {run.folder} --format {format} | head -c 1"
    assert job.command("bash", "-c", script).stderr == ""


FULL_TABLE = """
    import atexit, sys

    def peak():  # not getrusage's, which starts at the parent's
        return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1000

    import pyroctx

    for chain in range(100):
        for depth in range(512):
            pyroctx.range_push(f"name {chain} {depth}")
        for depth in range(512):
            pyroctx.range_pop()
    before = peak()
    atexit._run_exitfuncs()  # prints the table
    print(peak() - before, "numpy" in sys.modules)
"""


def test_the_table_at_exit_is_light_when_full_and_deep(job):
    done = job.run(FULL_TABLE, tools="timer")
    megabytes, imported_numpy = done.stdout.split()
    assert float(megabytes) < 45
    assert imported_numpy == "False"
    assert "lighter rows left out" in done.stderr
    assert max(map(len, done.stderr.splitlines()[1:100])) <= 120


@pytest.mark.parametrize(
    "kind", ["for,reduce", " FOR ; Reduce,", "kernels", ["parallel_for", "reduce"]]
)
def test_kind_keeps_those_rows_and_their_ancestors(run, kind):
    assert paths(pyroctx.report(run, kind=kind, flat=True)) == ["axpy", "dot"]
    assert paths(pyroctx.report(run, kind=kind, filter="solve.*dot")) == [
        "solve",
        "solve/step",
        "solve/step/dot",
    ]


def test_kind_says_what_it_does_not_know_or_find(run, cli):
    said = cli("report", run, "--kind", "fro", status=2).stderr
    assert "kind: 'fro' is unknown. Choose from deep_copy, fence, for, gpu, kernel" in said
    assert "No path is of kind deep_copy." in cli("report", run, "--kind", "deep copy").stdout


def test_bottom_up_lists_names_by_self_time_above_their_callers(run, cli):
    report = pyroctx.report(run, bottom_up=True)
    found = zip(paths(report), report, strict=True)
    assert [(path, row["calls"], row["self_ns"] / 1e6) for path, row in found] == [
        ("axpy", 4, 60),
        ("axpy/step", 4, 60),
        ("axpy/step/solve", 4, 60),
        ("setup", 1, 26),
        ("dot", 12, 24),
        ("dot/step", 10, 20),
        ("dot/step/solve", 10, 20),
        ("dot/setup", 2, 4),
        ("solve", 1, 10),
        ("step", 2, 10),
        ("step/solve", 2, 10),
    ]
    lines = cli("report", run, "--bottom-up", "--kind", "reduce").stdout.splitlines()
    assert [line.split("  reduce")[0].rstrip() for line in lines[2:6]] == [
        "dot",
        "  in step",
        "    in solve",
        "  in setup",
    ]
    assert "Choose one" in cli("report", run, "--bottom-up", "--flat", status=2).stderr


def test_bottom_up_counts_a_recursion_once_and_keeps_the_ranks(written):
    run = written()
    for rank in range(2):
        calls = {"f": [10 + rank], "f/f": [6], "f/f/f": [1]}
        run.timer(calls, rank=rank, ranks=2)
    report = pyroctx.report(run, bottom_up=True)
    assert [(row["total_ns"] / 1e6, row["rank_max_ns"] / 1e6) for row in report] == [
        (21, 11),
        (12, 6),
        (2, 1),
    ]


def test_the_table_at_exit_fits_100_columns_with_its_tail_and_a_rate(job):
    source = """
        import pyroctx
        for _ in range(20):
            with pyroctx.region("a training step with a long name"):
                pyroctx.count("tokens", 4096)
    """
    done = job.run(source, tools="timer,trace", COLUMNS=" 100 ", PYROCTX_SKIP=2)
    lines = done.stderr.splitlines()
    assert max(map(len, lines[1:3])) <= 100 and {"p99", "tokens/s"} <= {*lines[1].split()}
    assert [line.split(" skipped")[0] for line in lines if "warm-up" in line] == [
        "pyroctx: timer, trace"
    ]
