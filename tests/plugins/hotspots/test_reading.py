"""What reports and exports make of the files."""

import json
import random
import shutil
import struct
from pathlib import Path

import pytest

import pyroctx

FIXTURE = Path(__file__).parents[2] / "fixtures/hotspots-1/run"
REGIONS = """
def rest(): time.sleep(0.06)
for number in range(8):
    with pyroctx.region(f"outer{number}"), pyroctx.region("shared"):
        rest()
"""


def beneath(table):
    return [line for line in table.splitlines() if line.lstrip().startswith("|")]


def test_the_report_shows_more_than_the_table_at_exit(job, sampled):
    run = sampled(REGIONS)

    def rests(table):
        return sum("waiting in sleep: rest  job.py:3" in line for line in beneath(table))

    assert 2 <= rests(run.said) <= 4
    assert rests(job.cli("report", job.output).stdout) == 8
    flat = job.cli("report", job.output, "--flat").stdout.splitlines()
    (at,) = (number for number, line in enumerate(flat) if line.startswith("shared "))
    assert rests(flat[at + 1]) == 1
    assert rests(job.cli("report", job.output, "--per", "thread").stdout) == 0


def test_an_import_is_one_line_and_a_library_names_its_caller(job, sampled):
    job.write("site-packages/slow/__init__.py", "import time\ntime.sleep(0.3)")
    job.write("site-packages/slow/core.py", "import time\ndef call():\n    time.sleep(0.3)")
    source = "import slow.core\nwith pyroctx.region('r'):\n    slow.core.call()"
    said = sampled(source, PYTHONPATH=job.folder / "site-packages").said
    assert "%  (import)  job.py:2\n" in said
    assert "%  waiting in sleep: call  slow/core.py:3, from job.py:4\n" in said


def test_names_stay_text(job, sampled):
    source = r"""
        exec(compile("def odd(): time.sleep(0.1)", "\x1b[2J<b>\udcff.py", "exec"))
        odd.__code__ = odd.__code__.replace(co_qualname="\x1b[31m\ud800\U0001f40d")
        with pyroctx.region("r"):
            odd()
    """
    run = sampled(source)
    assert "\x1b" not in run.said and "\U0001f40d" in run.said
    assert run.top("file", path="r") == "\x1b[2J<b>\\xff.py"
    assert "<b>\\" not in job.cli("report", job.output, "--format", "html").stdout


def test_speedscope_gets_the_regions_then_the_frames(job):
    found = json.loads(job.cli("export", FIXTURE, "-f", "speedscope", "-o", "-").stdout)
    frames, profiles = found["shared"]["frames"], {p["name"]: p for p in found["profiles"]}
    spots = json.loads((FIXTURE.parent / "report.json").read_text())["hotspots"]

    def stacks(title):
        profile = profiles[title]
        names = (tuple(frames[at]["name"] for at in stack) for stack in profile["samples"])
        return dict(zip(names, profile["weights"], strict=True))

    own, other = stacks("hotspots: main thread, and threads in regions"), "hotspots: other threads"
    (waited,) = (spot["time_ns"] for spot in spots if spot["function"] == "load")
    assert own["(outside all regions)", "<module>", "load", "(waiting in sleep)"] == waited
    assert ("solve", "smooth", "<module>", "solve", "void solver::smooth<double>(long)") in own
    assert ("solve", "restrict_grid(long)") in stacks(other)
    assert {"name": "load", "file": "/tmp/job/job.py", "line": 4} in frames
    weights = (sum(p["weights"]) for name, p in profiles.items() if name.startswith("hotspots"))
    assert sum(weights) == sum(spot["time_ns"] for spot in spots)


@pytest.fixture
def copy(tmp_path):
    (file,) = shutil.copytree(FIXTURE, tmp_path / "run").glob("hotspots.*")
    return file


def own_records(data):
    offset, (used,) = 128, struct.unpack_from("<Q", data, 16)
    while offset < used:
        size, kind = struct.unpack_from("<II", data, offset)
        if kind >= 64:
            yield kind, offset + 8, size - 8
        offset += size


def test_a_damaged_file_is_skipped_or_read_and_never_fails_the_reader(copy):
    data, chance, skipped = copy.read_bytes(), random.Random(1), 0
    words = [at + i for _, at, size in own_records(data) for i in range(0, min(size, 400), 4)]
    for _ in range(300):
        damaged = bytearray(data)
        value = chance.choice([0, 1, 2, 3, 7, 300, 2**31, 2**32 - 1])
        struct.pack_into("<I", damaged, chance.choice(words), value)
        copy.write_bytes(damaged)
        said = " ".join(pyroctx.report(copy.parent).notes)
        assert "failed" not in said
        skipped += "damaged" in said
    assert 30 < skipped < 270


def test_a_node_whose_name_is_yet_to_come_is_no_damage_while_the_job_runs(job, copy):
    data = bytearray(copy.read_bytes())
    at = next(at for kind, at, _ in own_records(data) if kind == 66)
    (used,) = struct.unpack_from("<Q", data, at)
    struct.pack_into("<Q", data, at, used + 1)
    struct.pack_into("<IIIIQ", data, at + 8 + 24 * used, 1, 999, 1, 1, 5)
    copy.write_bytes(data)
    assert "is impossible" in repr(pyroctx.report(copy.parent))
    struct.pack_into("<Q", data, 48, 0)  # it has not finished
    copy.write_bytes(data)
    assert "waiting in sleep: load  job.py:4" in repr(pyroctx.report(copy.parent))
