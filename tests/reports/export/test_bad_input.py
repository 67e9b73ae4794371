"""What `pyroctx export` does with damaged runs, and with outputs that fail."""

import contextlib
import gzip
import json
import os
import pty
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

FORMATS = ["perfetto", "chrome", "speedscope", "hatchet"]
PYROCTX = Path(sys.executable).with_name("pyroctx")

EVERYTHING = """
    import asyncio, os, numpy, pyroctx

    @pyroctx.region("generator")
    def generator():
        yield

    async def task():
        with pyroctx.region("task"):
            pyroctx.mark("mark")

    pyroctx.declare_metadata("key", "value")
    pyroctx.range_start("open range")
    with pyroctx.region("main"):
        for turn in range(12):
            with pyroctx.kernel("kernel", device="cuda:0"):
                pyroctx.allocate("block", turn + 1, 100, "Cuda")
            pyroctx.deep_copy(numpy.zeros(1), numpy.ones(1))
            list(generator())
            asyncio.run(task())
            pyroctx.pause()
            pyroctx.resume()
        os._exit(0)
"""
MARKS = "import sys, pyroctx\nfor _ in range(int(sys.argv[1])):\n    with pyroctx.region('x'): pass"


def trace_of(job, source=EVERYTHING, *arguments):
    job.run(source, *arguments, tools="trace")
    [file] = job.output.glob("*/trace.*")
    return file


def changed(data, offset, layout, value):
    data = bytearray(data)
    struct.pack_into(layout, data, offset, value)
    return data


def records_of(data):
    """The type and the offset of each of the container's records."""
    offset = 128
    while offset < struct.unpack_from("<Q", data, 16)[0]:
        size, kind = struct.unpack_from("<II", data, offset)
        yield kind, offset
        offset += size


def first(data, wanted):
    return next(offset for kind, offset in records_of(data) if kind == wanted)


@pytest.mark.parametrize("format", FORMATS)
def test_bad_files_are_named_and_the_rest_is_exported(job, format):
    file = trace_of(job)
    job.cli("export", "-f", format, "-o", "clean")
    data = file.read_bytes()
    bad = {
        "empty": (b"", "truncated"),
        "short": (data[:2000], "truncated: 2000 of"),
        "other": (b"x" * 200, "not a pyroctx file"),
        "container": (changed(data, 8, "<I", 9), "format version 9 is newer"),
        "newer": (changed(data, 12, "<I", 9), "trace format version 9 is newer than 2; upgrade"),
        "clock": (changed(data, 40, "<q", -(2**62)), "damaged: its clock"),
        "type": (changed(data, first(data, 65) + 4, "<I", 99), "damaged: the record at byte"),
    }
    for name, (contents, _) in bad.items():
        file.with_name(f"{name}.pyroctx").write_bytes(contents)
    done = job.cli("export", "-f", format, "-o", "rest")
    for name, (_, cause) in bad.items():
        assert done.stderr.count(f"skipped {name}.pyroctx: {cause}") == 1
    clean, rest = ((job.folder / name).read_bytes() for name in ("clean", "rest"))
    assert rest.partition(b'"notes"')[0] == clean.partition(b'"notes"')[0]


def test_damaged_records_are_counted_and_the_others_kept(job):
    file = trace_of(job, MARKS, 50)
    data = file.read_bytes()
    record = first(data, 65) + 8 + 24
    file.write_bytes(changed(changed(data, record, "<q", -1), record + 24 + 20, "<I", 999 << 8))
    done = job.cli("export", "-f", "chrome", "-o", "-")
    assert f"{file.name} is damaged: 2 of its records" in done.stderr
    assert done.stdout.count('"ph":"X"') == 48


def test_no_damage_makes_it_crash_or_write_an_invalid_file(job, cli):
    Trace = pytest.importorskip("perfetto.protos.perfetto.trace.perfetto_trace_pb2").Trace

    file = trace_of(job)
    data = file.read_bytes()
    starts = [0] + [offset for _, offset in records_of(data)]
    owned = [offset for kind, offset in records_of(data) if kind >= 64]
    offsets = st.one_of(
        st.builds(int.__add__, st.sampled_from(starts), st.integers(0, 64)),
        st.builds(int.__add__, st.sampled_from(owned), st.integers(0, 600)),
        st.builds(int.__add__, st.sampled_from(owned), st.integers(0, 3000)),
    )
    extremes = st.sampled_from([b"\xff" * 8, bytes(8), b"\xff" * 7 + b"\x1f", b"\x7f", b"\x0f"])
    damage = st.lists(st.tuples(offsets, extremes | st.binary(min_size=1, max_size=8)), max_size=6)
    output = job.folder / "out"

    @seed(6)
    @settings(max_examples=200, deadline=None, database=None, suppress_health_check=HealthCheck)
    @given(damage)
    def check(damage):
        broken = bytearray(data)
        for offset, noise in damage:
            broken[offset : offset + len(noise)] = noise
        file.write_bytes(broken)
        for format in FORMATS:
            output.unlink(missing_ok=True)
            done = cli("export", file.parent, "-f", format, "-o", output, status=None)
            assert (done.returncode, output.exists()) in [(0, True), (2, False)]
            if done.returncode == 0:
                (Trace.FromString if format == "perfetto" else json.loads)(output.read_bytes())

    check()


@pytest.mark.parametrize(
    ("tools", "format", "cause"),
    [
        ("timer", "perfetto", "holds no trace that can be read. Record one with"),
        ("timer", "chrome", "holds no trace that can be read"),
        ("timer", "speedscope", "holds no timed region"),
        ("trace", "speedscope", "holds no timed region"),
        ("trace", "hatchet", "holds no region"),
    ],
)
def test_a_run_with_nothing_to_export_leaves_the_old_output(job, tools, format, cause):
    job.run("import pyroctx", tools=tools)
    old = job.write("out/old", "as before")
    assert cause in job.cli("export", "-f", format, "-o", old, status=2).stderr
    assert list(old.parent.iterdir()) == [old] and old.read_text() == "as before"


def test_wrong_folders_and_outputs_say_what_is_wrong(job):
    assert "pyroctx-out does not exist" in job.cli("export", status=2).stderr
    assert "holds no run" in job.cli("export", ".", status=2).stderr
    file = trace_of(job, MARKS, 1)
    data = file.read_bytes()
    for output, cause in [
        ("no/such/folder", "cannot write no/such/folder: No such file or directory"),
        (".", "cannot write .: Is a directory"),
        ("/dev/full", "cannot write /dev/full: No space left"),
        (file, "only a run's own files end in .pyroctx"),
    ]:
        assert cause in job.cli("export", "-o", output, status=2).stderr
    assert file.read_bytes() == data


def test_the_output_names_the_format(job):
    file = trace_of(job, MARKS, 1)
    for name in ("a.JSON", "a.json.gz", "a.speedscope.json", "a.hatchet.json"):
        job.cli("export", "-o", name)
    job.cli("export", "--format", " Chrome ")
    chrome = (job.folder / f"{file.parent.name}.json").read_bytes()
    assert "traceEvents" in json.loads(chrome)
    assert (job.folder / "a.JSON").read_bytes() == chrome
    assert gzip.decompress((job.folder / "a.json.gz").read_bytes()) == chrome
    assert "profiles" in json.loads((job.folder / "a.speedscope.json").read_text())
    assert "frame" in json.loads((job.folder / "a.hatchet.json").read_text())[0]


@pytest.mark.parametrize(("format", "what"), [("perfetto", "out/t"), ("speedscope", "a scratch")])
def test_a_full_disk_leaves_no_output(job, format, what):
    trace_of(job, MARKS, 20_000)
    (job.folder / "out").mkdir()
    export = [PYROCTX, "export", "-f", format, "-o", "out/t"]
    done = job.command("prlimit", "--fsize=100000", *export, status=2)
    assert f"cannot write {what}" in done.stderr and "File too large" in done.stderr
    assert not os.listdir(job.folder / "out")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_export_leaves_no_output(job, number):
    trace_of(job, MARKS, 1_000_000)
    folder = job.folder / "out"
    folder.mkdir()
    with subprocess.Popen(
        [PYROCTX, "export", job.output, "-o", folder / "t.json.gz"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not any(each.stat().st_size for each in folder.iterdir()):
            time.sleep(0.01)
        process.send_signal(number)
        assert process.stderr.read() == b""
    assert process.returncode == 128 + number and not os.listdir(folder)


def test_head_gives_no_traceback(job):
    trace_of(job, MARKS, 50_000)
    done = job.command("bash", "-o", "pipefail", "-c", "pyroctx export -f chrome -o - | head -1")
    assert (done.stdout, done.stderr) == ('{"traceEvents":[\n', "")


def test_progress_shows_on_a_terminal_only(job):
    trace_of(job, MARKS, 50_000)
    assert job.cli("export").stderr.startswith("pyroctx: wrote ")
    ours, theirs = pty.openpty()
    command = [PYROCTX, "export"]
    environment = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(command, cwd=job.folder, stderr=theirs, env=environment) as process:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while more := terminal.read(4096):
                shown += more
    assert process.returncode == 0 and b"Exporting" in shown and b"100%" in shown


@pytest.mark.parametrize("format", ["chrome", "speedscope", "hatchet"])
def test_spans_of_a_later_kind_are_left_out_with_a_note(job, format):
    source = """
        from pyroctx import kernel, region
        with region("outer"), kernel("later", device="cuda:0"), region("inner"): pass
    """
    file = trace_of(job, source)
    data = file.read_bytes()
    path = [offset for kind, offset in records_of(data) if kind == 3][1]
    kind_of_span = first(data, 65) + 8 + 24 + 24 + 20  # the second to end
    assert data[kind_of_span] == data[path + 20] == 2
    data = changed(data, kind_of_span, "<B", 14)

    file.write_bytes(data)  # the entry leaves the kind to its path, where we know it
    done = job.cli("export", "-f", format, "-o", "-")
    assert '"later"' in done.stdout and done.stderr == ""

    file.write_bytes(changed(data, path + 20, "<H", 40))
    done = job.cli("export", "-f", format, "-o", "-")
    assert (
        done.stderr
        == "pyroctx: left out as unknown to this version of pyroctx: paths of kind 40.\n"
    )
    assert '"outer"' in done.stdout and '"inner"' in done.stdout
    if format == "hatchet":
        [later] = json.loads(done.stdout)[0]["children"]
        assert (later["metrics"]["calls"], later["children"][0]["metrics"]["calls"]) == (None, 1)
    else:
        assert '"later"' not in done.stdout


def test_the_help_names_each_built_in_format(job):
    help = job.cli("export", "--help").stdout.partition("--format NAME")[2]
    assert [name for name in (*FORMATS, "thicket") if name not in help] == []
