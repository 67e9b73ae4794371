"""Third parties' readers and exporters, installed as packages."""

import json
import re
import struct
from importlib.metadata import entry_points

import pytest

import pyroctx
from pyroctx.reports import Figure

HEAD = "import struct, sys\nimport numpy as np\nfrom pyroctx.reports import *\n"


@pytest.fixture
def run(written):
    run = written()
    run.timer({"a": [4], "a/b": [1]}, pid=1)
    run.sums("good", "kept:sum", {"a": (5,)}, pid=1)
    return run


def reader(body):
    return HEAD + "class R(Reader):\n" + "".join(f"    {line}\n" for line in body.split("|"))


def test_the_manuals_reader_and_exporter_work(job, root, install):
    page = (root / "docs/readers.md").read_text()
    source = "\n".join(re.findall(r"(?s)```python\n(.*?)```", page))
    install("tools", source, cache="Cache")
    install("readers", source, cache="CacheReader")
    site = install("exporters", source, folded="Folded", longest="Longest")
    program = """
        import pyroctx
        with pyroctx.region("load"), pyroctx.region("parse"):
            for mark in ["hit", "hit", "hit", "miss"]:
                pyroctx.mark(mark)
    """
    said = job.run(program, tools="timer,trace,cache", PYTHONPATH=site).stderr.splitlines()
    assert said[1].endswith("hits  misses  hit percent") and said[3].split()[-3:] == [
        "3",
        "1",
        "75",
    ]
    assert "cache: 4 look-ups" in said
    report = json.loads(job.cli("report", "--format=json", PYTHONPATH=site).stdout)
    assert report["cache"] == {"look_ups": 4}

    job.cli("export", "-o", "run.folded", PYTHONPATH=site)
    load, parse = report["rows"]
    expected = f"load {load['self_ns']}\nload;parse {parse['self_ns']}\n"
    assert (job.folder / "run.folded").read_text() == expected
    done = job.cli("export", "--format", " Longest", "-o", "-", PYTHONPATH=site)
    assert done.stdout.endswith(f": load, {load['total_ns']} ns\n")


def test_a_reader_makes_columns_from_its_own_records_and_rows(run, install):
    source = HEAD + (
        "class R(Reader):\n"
        "    columns = {'twice': Figure('bytes', 'max'), 'rate': Figure(), 'calls': Figure()}\n"
        "    def add(self, part):\n"
        "        [(_, offset, _)] = part.file.records\n"
        "        [factor] = struct.unpack_from('<q', part.file.data, offset)\n"
        "        part.columns['twice'] = np.array(part.columns.pop('n')) * factor\n"
        "        self.seen = [part.parents, part.kinds, part.path(1)]\n"
        "    def finish(self, summary):\n"
        "        summary.data = self.seen\n"
        "        for row in summary.rows:\n"
        "            row['rate'], row['calls'] = row['twice'] / row['total_ns'], 99\n"
        "            row['total_ns'] = 0\n"
    )
    install("readers", source, mine="R")
    for n in (1000, 3000):
        run.sums("mine", "n:sum", {"a/b": (n,)}, more=[(64, struct.pack("<q", 2))])
    a, b = report = pyroctx.report(run)
    assert [b[key] for key in ("twice", "rate", "mine.calls")] == [6000, 0.006, 99]
    assert (a["total_ns"], b["total_ns"], b["calls"]) == (4e6, 1e6, 1)
    assert "6.00 kB" in str(report) and "n" not in a and report.notes == []
    assert report.columns["twice"].unit == "bytes"


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import absent_module", "ModuleNotFoundError: No module named 'absent_module'"),
        ("raise SystemExit(3)", "SystemExit: 3"),
        ("R = 5", "is no subclass of pyroctx.reports.Reader"),
        (reader("def __init__(self): 1 / 0"), "ZeroDivisionError"),
        (reader("columns = {'n': Figure('byte')}"), "no unit named 'byte'. Did you mean 'bytes'?"),
        (reader("columns = {'n': 'sum'}"), "not a name and a Figure"),
        (reader("version = 'one'"), "ValueError"),
        (reader("def add(self, part): raise KeyError('oops')"), "KeyError: 'oops'"),
        (reader("def add(self, part): assert part.file.pid == 1"), "AssertionError"),
        (reader("def add(self, part): part.columns['n'] = []"), "0 value(s) for 2 row(s)"),
        (reader("def add(self, part): part.columns['n'] = 'ab'"), "holds 'a', which is no finite"),
        (reader("def add(self, part): part.columns = None"), "TypeError"),
        (
            reader(
                "def finish(self, summary):|    summary.notes.append('half')|    summary.data = 1"
                "|    for row in summary.rows: row.clear()|    raise OSError('late')"
            ),
            "OSError: late",
        ),
        (reader("def finish(self, s): s.rows[0]['n'] = float('nan')"), "no finite number"),
        (reader("def finish(self, s): s.rows[0]['calls'] = 'many'"), "no finite number"),
        (reader("def finish(self, s): s.rows[0]['new'] = 1"), "'new', which is not among its"),
        (reader("def finish(self, s): s.data = {1, 2}"), "not JSON serializable"),
        (reader("def finish(self, s): s.lines = 'text'"), "summary.lines is no list of texts"),
    ],
)
def test_a_reader_that_fails_costs_only_its_own_columns(run, install, cli, source, cause):
    expected = json.loads(cli("report", run, "--format=json").stdout)
    install("readers", source, bad="R")
    for pid in (1, 2, 3):
        run.sums("bad", "n:sum", {"a/b": (7,)}, pid=pid)
    seen = json.loads(cli("report", run, "--format=json").stdout)
    [note] = seen["notes"]
    assert note.startswith("the reader of bad failed") and cause in note
    assert seen | {"notes": []} == expected
    cli("diff", run, run, "--fail-above=1%")
    cli("top", run)
    assert note in cli("export", run, "-f", "hatchet", "-o", "-").stderr


def test_a_reader_may_refuse_one_file(run, install):
    body = "version = 1|def add(self, part):|    if part.file.pid == 2: raise BadFile('it is odd')"
    install("readers", reader(body), mine="R")
    for pid, version in [(1, 1), (2, 1), (3, 2)]:
        run.sums("mine", "n:sum", {"a": (pid,)}, pid=pid, version=version)
    report = pyroctx.report(run)
    assert report[0]["n"] == 1
    assert [note.partition(": ")[2] for note in report.notes] == [
        "it is odd.",
        "mine format version 2 is newer than 1; upgrade its reader.",
    ]


@pytest.mark.parametrize("name", ["notes", "python.notes"])
def test_a_python_plugins_reader_is_found_by_its_name_or_its_format(run, install, cli, name):
    install("readers", reader("def finish(self, s): s.data = 'mine'"), **{name: "R"})
    run.sums("python.notes", "n:sum", {"a": (1,)}, tool="notes")
    seen = json.loads(cli("report", run, "--format=json").stdout)
    assert (seen["tool.notes"], seen["notes"]) == ("mine", [])


def test_a_reader_can_give_its_columns_the_timers_roles(written, install, cli):
    roles = "spent=Figure('ns', role='time'), now=Figure(role='open'), at=Figure(role='open_since')"
    install("readers", reader(f"columns = dict({roles})"), mine="R")
    before, after = written(), written()
    for run, ns in [(before, 10**9), (after, 2 * 10**9)]:
        run.sums("mine", "spent:sum now:sum at:sum", {"work": (ns, 1, 10**15 - 5 * 10**9)})
    assert (
        "work: time 1.00 s -> 2.00 s"
        in cli("diff", before, after, "--fail-above=9", status=1).stderr
    )
    after.sums("mine", "spent:sum now:sum at:sum", {"stuck": (0, 1, 10**15)}, finished=False)
    assert "stuck" in cli("top", after).stdout


def test_an_unknown_role_gets_the_closest_match():
    with pytest.raises(ValueError, match="Did you mean 'time'"):
        Figure(role="tim")


TIMELINE = (
    "def timeline(self, process):"
    "|    track, name = process.track('lane', 'disk'), process.name_id('read', 'io')"
    "|    yield Batch([Batch.SLICE], [process.file.start_ns], [500], [track], [name])"
)


@pytest.mark.parametrize(
    ("then", "cause"),
    [
        ("", None),
        ("raise RuntimeError('torn')", "RuntimeError: torn"),
        ("yield Batch([0], [0], [0], [track], [7])", "a batch's name has a wrong length"),
    ],
)
def test_a_readers_timeline_reaches_the_exports(run, install, cli, tmp_path, then, cause):
    install("readers", reader(f"{TIMELINE}|    {then}"), disk="R")
    run.file("disk", "", {})
    done = cli("export", run, "-f", "chrome", "-o", tmp_path / "out")
    events = json.loads((tmp_path / "out").read_text())["traceEvents"]
    assert [(e["name"], e["cat"], e["dur"]) for e in events if e["ph"] == "X"] == [
        ("read", "io", 0.5)
    ]
    assert done.stderr.count(cause or "failed") == bool(cause)
    for format in ("perfetto", "speedscope"):
        cli("export", run, "-f", format, "-o", tmp_path / "out")
        assert b"read" in (tmp_path / "out").read_bytes()


def test_sigterm_inside_a_reader_ends_the_export(run, install, job):
    kill = "import signal; signal.raise_signal(signal.SIGTERM)"
    site = install("readers", reader(f"{TIMELINE}|    {kill}"), disk="R")
    run.file("disk", "", {})
    done = job.cli("export", run.folder, "-f", "chrome", "-o", "out", PYTHONPATH=site, status=143)
    assert not done.stderr and not (job.folder / "out").exists()


EXPORTER = "from pyroctx.reports.export import Exporter\nclass E(Exporter):\n    "


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import absent_module", "ModuleNotFoundError: No module named 'absent_module'"),
        ("raise SystemExit", "SystemExit"),
        ("E = 5", "is no subclass of pyroctx.reports.export.Exporter"),
        (EXPORTER + "pass", "it has no method `write`"),
        (
            EXPORTER + "def write(self, r, stream): stream.write(b'half'); 1 / 0",
            "ZeroDivisionError",
        ),
        (EXPORTER + "def write(self, r, stream): open('absent.cfg')", "absent.cfg"),
        (EXPORTER + "def write(self, r, stream): raise SystemExit(0)", "SystemExit: 0"),
    ],
)
def test_an_exporter_that_fails_gives_one_line_and_no_file(
    run, install, cli, tmp_path, source, cause
):
    install("exporters", source, bad="E")
    [line] = cli("export", run, "-f", "bad", "-o", tmp_path / "out", status=2).stderr.splitlines()
    assert line.startswith("pyroctx: the exporter bad failed: ") and cause in line
    assert not (tmp_path / "out").exists()
    cli("export", run, "-o", tmp_path / "others.hatchet.json")


def test_an_unknown_exporter_gets_the_closest_match(run, cli):
    assert "Did you mean 'hatchet'?" in cli("export", run, "-f", "hachet", status=2).stderr


def test_the_table_at_exit_imports_nothing_heavy(job):
    source = """
        import atexit, sys
        import pyroctx
        with pyroctx.region("a"):
            pyroctx.count("bytes", 1)  # a column that no reader declares
            before = set(sys.modules)
        atexit._run_exitfuncs()  # prints the table
        print(*sys.modules.keys() - before)
    """
    imported = set(job.run(source, tools="timer").stdout.split())
    assert "pyroctx.plugins.timer.reader" in imported
    heavy = "dataclasses inspect typing pathlib rich jinja2 numpy importlib.metadata"
    assert imported.isdisjoint([*heavy.split(), "pyroctx.reports.export"])
    assert "pyroctx.plugins.memory.reader" not in imported


def test_no_built_in_reader_has_a_column_with_a_dot():
    """The keys of counts and of third parties have one, and must never clash with ours."""
    points = entry_points(group="pyroctx.readers")
    names = [
        name for point in points if point.dist.name == "pyroctx" for name in point.load().columns
    ]
    assert "total_ns" in names and not any("." in name for name in names)


def test_a_reader_writes_beneath_rows_and_names_columns_late(written, install, cli):
    source = """
        from pyroctx.reports import Figure, Reader

        class Late(Reader):
            def finish(self, summary):
                summary.add_column("twice", Figure("bytes"))
                summary.annotate(None, "elsewhere")
                for row in summary.rows:
                    row["twice"] = 2 * row["hits"]
                    summary.annotate(row, f"<{row['path'][-1]}>\\x1b flat={summary.flat}")
    """
    install("readers", source, late="Late")
    run = written()
    run.sums("late", "hits:sum", {"a": (1,), "a/b": (2000,)})
    lines = cli("report", run).stdout.splitlines()
    assert lines[3::2][:3] == [r"  <a>\x1b flat=False", r"    <b>\x1b flat=False", "  elsewhere"]
    assert " 4.00 kB " in lines[4]
    assert cli("report", run, "--bottom-up").stdout.count("flat=True") == 2
