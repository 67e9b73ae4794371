"""Bad folders and damaged files: a named error, and the rest of the run still reported."""

import contextlib
import csv
import io
import json
import os
import shutil
import struct
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyroctx

COMMANDS = [["report"], ["report", "--format=json"], ["report", "--format=html"], ["top"]]
PROGRAM = """
import pyroctx

pyroctx.declare_metadata("key", "value")
with pyroctx.region("solve"):
    pyroctx.allocate("buffer", 4096, 1000)
    for _ in range(3):
        with pyroctx.kernel("axpy"):
            pyroctx.range_stop(pyroctx.range_start("io"))
"""


def patched(data, offset, new):
    return data[:offset] + new + data[offset + len(new) :]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "truncated: 0 bytes"),
        (lambda data: data[:-8], "truncated"),
        (lambda data: b"x" * 500, "not a pyroctx file"),
        (lambda data: patched(data, 8, b"\3"), "format version 3 is newer than 2; upgrade"),
        (lambda data: patched(data, 12, b"\3"), "timer format version 3 is newer than 2; upgrade"),
        (lambda data: patched(data, 128, bytes(4)), "damaged: the record at byte 128"),
        (lambda data: data.replace(b'"rank": 0', b'"rank":""'), "does not say what it holds"),
        (lambda data: data.replace(b"calls:sum", b"calls:max"), "not the timer's"),
        (lambda data: patched(data, len(data) - 57, b"\xff"), "calls is negative"),
        (lambda data: patched(data, len(data) - 26, b"\xff\x7f"), "no number"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(written, cli, damage, cause):
    run = written()
    bad, good = run.timer({"lost": [1]}), run.timer({"kept": [1]})
    bad.write_bytes(damage(bad.read_bytes()))
    report = pyroctx.report(run)
    [note] = report.notes
    assert bad.name in note and cause in note
    assert [row["path"] for row in report] == [["kept"]]
    assert note in cli("top", run).stdout

    good.unlink()
    for command in [*COMMANDS, ["diff", run]]:
        done = cli(*command, run, status=2)
        assert note in done.stderr and done.stdout == ""
    with pytest.raises(FileNotFoundError, match="no file that can be read"):
        pyroctx.report(run)


def test_what_is_no_file_is_skipped(written):
    run = written()
    run.timer({"kept": [1]})
    os.mkfifo(run.folder / "pipe.pyroctx")
    (run.folder / "folder.pyroctx").mkdir()
    (run.folder / "link.pyroctx").symlink_to("nowhere")
    report = pyroctx.report(run)
    assert (len(report), len(report.notes)) == (1, 3)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_wrong_folder_says_so(job, cli, command):
    for folder, cause in [
        (job.folder, "holds no run"),
        (job.folder / "absent", "does not exist"),
        (job.write("file.txt", ""), "is a file"),
    ]:
        assert cause in cli(*command, folder, status=2).stderr


def test_the_newest_run_of_an_output_folder_is_read(written, tmp_path):
    newer, older, _empty = (written(tmp_path) for _ in range(3))
    newer.timer({"newer": [1]})
    older.timer({"older": [1]})
    os.utime(older, (0, 0))
    assert pyroctx.report(tmp_path)[0]["path"] == ["newer"]


def test_the_newest_run_is_found_where_folders_times_are_coarse(job):
    source = """
    import pyroctx
    for number in range(50):
        with pyroctx.session(), pyroctx.region(str(number)):
            pass
    """
    job.run(source, PYROCTX_OUTPUT_DIR=job.output)
    for run in job.output.iterdir():
        os.utime(run, (0, 0))
    assert job.calls() == {"49": 1}


class Target:
    """A real run of two ranks, but for the gpu tool. Rank 1's files take turns at being damaged."""

    def __init__(self, written):
        self.run, self.intact = written.folder, written.folder.with_name("intact")
        written.gpu("solve/fill:gpu", 500, rank=1)
        self._record(1, PROGRAM)
        self.files = {file.name.partition(".")[0]: file for file in self.run.glob("*.pyroctx")}
        self._record(0, PROGRAM + "with pyroctx.region('only in rank 0'): pass")
        shutil.copytree(self.run, self.intact)

    def _record(self, rank, program):
        env = {"PYROCTX_TOOLS_LIBS": "timer,memory,trace", "PMI_RANK": str(rank)}
        env |= {"PYROCTX_OUTPUT_DIR": str(self.run.parent), "PYROCTX_RUN_ID": self.run.name}
        command = [sys.executable, "-c", program]
        subprocess.run(command, env=os.environ | env, check=True, capture_output=True)

    def original(self, tool):
        data = (self.intact / self.files[tool].name).read_bytes()
        return data[: struct.unpack_from("<Q", data, 16)[0]]

    @contextlib.contextmanager
    def damaged(self, tool, data):
        self.files[tool].write_bytes(data)
        try:
            yield self.files[tool].name
        finally:
            self.files[tool].write_bytes(self.original(tool))


@pytest.fixture(scope="module")
def target(written):
    return Target(written())


def check_rows(whole, damaged):
    """There are no checksums, so a changed figure or name may pass for a true one."""
    assert [row["calls"] for row in whole["rows"] if row["path"] == ["only in rank 0"]] == [1]
    assert not any("the reader of" in note for note in whole["notes"])
    assert all(damaged in note for note in whole["notes"] if note.startswith("skipped"))


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def test_every_byte_of_a_timer_file(target):
    data, named = target.original("timer"), 0
    for offset, byte in enumerate(data):
        with target.damaged("timer", patched(data, offset, bytes([byte ^ 0xFF]))) as name:
            report = pyroctx.report(target.run)
        check_rows({"rows": report, "notes": report.notes}, name)
        named += name in str(report)
    assert named > 300


EXTREMES = [
    struct.pack(layout, value)
    for layout, values in {
        "<I": [0, 1, 4, 8, 64, 2**31, 2**32 - 8, 2**32 - 1],
        "<q": [-(2**63), -1, 2**32, 2**63 - 1],
        "<d": [float("nan"), float("inf"), 1e308, -1.0],
    }.items()
    for value in values
]


@st.composite
def changes(draw):
    # Hypothesis favours small numbers, and the header would get all the damage.
    places = draw(st.randoms(use_true_random=True))
    news = st.binary(min_size=1, max_size=3) | st.sampled_from([*EXTREMES, b"9", b'"', b"copy"])
    edits = [(places.random(), new) for new in draw(st.lists(news, min_size=1, max_size=4))]
    kept = draw(st.sampled_from([1] * 9 + [places.random()]))

    def change(data):
        # Most of a trace or a timeline is room that was never used.
        written = [at for at in range(len(data)) if any(data[max(0, at - 16) : at + 1])]
        for place, new in edits:
            offset = written[int(place * len(written))] // len(new) * len(new)
            new = data[offset - 64 : offset] if new == b"copy" else new
            data = patched(data, offset, new)
        return data[: int(kept * len(data))]

    return change


@contextlib.contextmanager
def at_most(nbytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < nbytes
    finally:
        tracemalloc.stop()


fuzzed = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 60)),
    derandomize=True,
    database=None,
    deadline=None,
)
tools = st.sampled_from(["timer", "memory", "trace", "gpu"])
views = st.sampled_from([[], ["--flat"], ["--per=thread"], ["--per=rank", "--sort=peak"]])


@fuzzed
@given(tool=tools, change=changes(), view=views)
def test_any_damage_in_any_report(target, cli, tool, change, view):
    with target.damaged(tool, change(target.original(tool))) as name:
        with at_most(20_000_000):
            text = cli("report", target.run, "--format=json", *view).stdout
        check_rows(json.loads(text, parse_constant=refuse), name)
        for format in ("table", "csv", "html"):
            text = cli("report", target.run, f"--format={format}", *view).stdout
            assert b"only in rank 0" in text.encode()
            if format == "csv":
                assert len({len(row) for row in csv.reader(io.StringIO(text))}) == 1
        for format in ("table", "csv", "json"):
            flags = f"--format={format}", "--fail-above=10%"
            done = cli("diff", target.intact, target.run, *flags, status=None)
            assert "only in rank 0" in done.stdout
        assert "finished" in cli("top", target.run).stdout


@pytest.mark.parametrize("format", ["perfetto", "chrome", "speedscope", "hatchet"])
@fuzzed
@given(tool=st.just("trace") | tools, change=changes())
def test_any_damage_in_any_export(target, cli, format, tool, change):
    output = target.run.with_name("exported")
    with target.damaged(tool, change(target.original(tool))), at_most(100_000_000):
        cli("export", target.run, "--format", format, "-o", output)
    assert b"only in rank 0" in output.read_bytes()
    if format != "perfetto":
        json.loads(output.read_bytes(), parse_constant=refuse)


FUZZ = Path(__file__).with_name("fuzz.py")


def test_any_damage_to_any_format_in_any_command(job):
    """The seeds go round the files of all fixtures, twice. Give fuzz.py more of them by hand."""
    pytest.importorskip("prometheus_client")
    seeds = 2 * len([*FUZZ.parents[1].glob("fixtures/*/run/*")])
    assert job.command(sys.executable, FUZZ, 0, seeds).stdout == ""


@pytest.mark.parametrize("cpus", [10**400, -1, True, "4"], ids=lambda value: str(value)[:4])
def test_an_impossible_number_of_cpus_is_unknown(written, cli, tmp_path, cpus):
    for ranks in (1, 2):
        run = written(tmp_path)
        for rank in range(ranks):
            run.timer({"solve": [1]}, rank=rank, ranks=ranks, cpus=cpus)
    runs = json.loads(cli("runs", tmp_path, "--format=json").stdout)["rows"]
    assert [each["cpus"] for each in runs] == [None, None]
    assert "solve" in cli("scaling", tmp_path).stdout


def record_ends(data):
    at = 128
    while at < struct.unpack_from("<Q", data, 16)[0]:
        size, kind = struct.unpack_from("<II", data, at)
        yield (at := at + size), size, kind


RUNS = [FUZZ.parents[1] / f"fixtures/{name}/run" for name in ("killed", "gpu-3", "mpi-1", "jax-1")]
ONE_OF_EACH_TOOL = {file.name.split(".")[0]: file for run in RUNS[::-1] for file in run.iterdir()}


@pytest.mark.parametrize("tool", sorted(ONE_OF_EACH_TOOL))
def test_a_file_is_not_taken_for_damaged_at_any_moment_of_its_writing(tmp_path, tool):
    """A reader takes the file's length first, and may then meet what was written much later.

    A tool's own record is published empty, so a kill can leave it so.
    """
    data = patched(ONE_OF_EACH_TOOL[tool].read_bytes(), 48, bytes(8))
    for end, size, kind in [*record_ends(data)][2:]:
        early = patched(data, 16, struct.pack("<Q", end))
        for image in [early, *[patched(early, end - size + 8, bytes(size - 8))] * (kind >= 64)]:
            (tmp_path / "live.pyroctx").write_bytes(image)
            assert not [note for note in pyroctx.report(tmp_path).notes if "reader of" in note]


def test_a_column_that_files_disagree_on_is_named_as_the_cause(tmp_path):
    run = shutil.copytree(FUZZ.parents[1] / "fixtures/mpi-1/run", tmp_path / "run")
    odd = next(run.glob("timer.*"))
    odd.write_bytes(odd.read_bytes().replace(b"max_ns:max", b"max_ns:sum"))
    report = pyroctx.report(run)
    [note] = [note for note in report.notes if "timer" in note]
    assert note.startswith("the column max_ns of timer is left out, because its files declare")
    assert "wait_ns" in report[0] and "calls" not in report[0]


def test_a_column_that_poses_as_a_count_costs_only_its_file(tmp_path):
    run = shutil.copytree(FUZZ.parents[1] / "fixtures/mpi-1/run", tmp_path / "run")
    odd = next(run.glob("timer.*"))
    odd.write_bytes(odd.read_bytes().replace(b"max_ns:max", b"count.:max"))
    report = pyroctx.report(run)
    assert f"skipped {odd.name}: damaged: its columns are not the timer's." in report.notes
    assert report[0]["calls"]
