"""Histograms and counts in files: exact at any size, and safe when damaged or half written."""

import collections
import json
import math
import random
import struct

import pytest

import pyroctx
from pyroctx.hooks import Column

READER = """
    from pyroctx.reports import Reader

    class Buckets(Reader):
        def finish(self, summary):
            summary.data = {row["path"][-1]: row["size"] for row in summary.rows}
"""


@pytest.fixture
def buckets(install, cli):
    """The merged histograms of the column `size` of the tool p, by each row's name."""
    install("readers", READER, p="Buckets")

    def read(run):
        report = json.loads(cli("report", run, "--format=json").stdout)
        assert [note for note in report["notes"] if "skipped" in note] == []
        return {
            name: {int(k): n for k, n in (each or {}).items()} for name, each in report["p"].items()
        }

    return read


def bucket(value):
    """floor(16 log2 value), with no rounding error."""
    return (value**16).bit_length() - 1


def entry(path, octave, counts, thread=1):
    narrow = len(counts) == 64
    return struct.pack(
        f"<IIHHI{'64B' if narrow else '16I'}", path, thread, 0, octave, narrow, *counts
    )


def record(*entries, filled=None):
    return 9, struct.pack("<II", len(entries) if filled is None else filled, 0) + b"".join(entries)


def test_every_value_is_in_its_bucket_before_and_after_a_byte_is_full(buckets):
    edges = [math.isqrt(math.isqrt(math.isqrt(math.isqrt(2**i)))) for i in range(63 * 16)]
    values = [value + step for value in edges for step in (0, 1)] + [0, 1000, 1001, 1100] * 700

    class P:
        pyroctx_columns = {"size": Column("bytes", "histogram")}

        @pyroctx.hookimpl
        def end_region(self, row):
            for value in values:
                row.add("size", value)

    with pyroctx.session(P) as session, pyroctx.region("a"):
        pass
    assert buckets(session.report().folder) == {"a": collections.Counter(map(bucket, values))}


def write_tool(job, first, last):
    """p.c, which at each mark observes every value from `first` to `last`."""
    source = """
        #include <pyroctx.h>
        static void mark(pyroctx_tool *tool, const pyroctx_event *event) {
            for (uint64_t value = FIRST; value <= LAST; value++)
                pyroctx_observe(tool, event->thread, event->path, 0, value);
        }
        const char *pyroctx_tool_open(pyroctx_tool *tool) {
            *tool = (pyroctx_tool){PYROCTX_ABI, PYROCTX_BIT(PYROCTX_MARK), .mark = mark};
            pyroctx_record(tool, "p", 1, "size:histogram");
            return 0;
        }
    """
    job.write("p.c", f"enum {{ FIRST = {first}, LAST = {last} }};{source}")


def test_a_c_tools_values_are_in_their_buckets_whether_small_or_large(job, buckets):
    """Often enough that each octave gets an entry of its own, to which C has a quicker way."""
    write_tool(job, 0, 999)
    source = """
        import pyroctx
        with pyroctx.region("a"):
            for _ in range(300):
                pyroctx.mark("m")
    """
    job.run(source, tools=str(job.compile("p.c", "p.so")))
    assert buckets(job.output) == {"a": collections.Counter([*map(bucket, range(1000))] * 300)}


def test_a_count_goes_on_past_32_bits(job, buckets):
    """Four billion calls take too long, so the tool's file is moved close to the end instead."""
    write_tool(job, 1024, 1024)
    source = """
        import glob, mmap, struct, pyroctx
        with pyroctx.region("a"):
            for _ in range(256):
                pyroctx.mark("m")
            with open(glob.glob("pyroctx-out/*/p.*")[0], "r+b") as file:
                data = mmap.mmap(file.fileno(), 0)
            at = data.find(struct.pack("<HHII", 0, 10, 0, 1) + bytes(60))
            struct.pack_into("<I", data, at + 8, 2**32 - 3)
            for _ in range(5):
                pyroctx.mark("m")
    """
    job.run(source, tools=f"{job.compile('p.c', 'p.so')},logger")
    assert buckets(job.output) == {"a": {160: 255 + 2**32 + 2}}


@pytest.mark.parametrize("ranks", [3, 100])  # the second is enough for NumPy to add them
def test_ranks_with_different_paths_merge_exactly(written, buckets, ranks):
    run, draw = written(), random.Random(ranks)
    expected = collections.defaultdict(collections.Counter)
    for rank in range(ranks):
        names, entries = draw.sample("abcd", 3), []
        for _ in range(400):
            at, narrow = draw.randrange(3), draw.random() < 0.5
            octave = draw.randrange(0, 16, 4 if narrow else 1)
            counts = [0] * (64 if narrow else 16)
            counts[step := draw.randrange(len(counts))] = 255 if narrow else 2**32 - 1
            expected[names[at]][16 * octave + step] += counts[step]
            entries.append(entry(2 + at, octave, counts))
        rows = dict.fromkeys(names, (0,))
        run.sums("p", "size:histogram", rows, more=[record(*entries)], rank=rank, ranks=ranks)
    assert buckets(run) == expected


def test_a_running_job_may_have_entries_for_paths_that_come_later(written, buckets):
    run, one = written(), [1] + [0] * 15
    more = [record(entry(2, 3, one), entry(9, 3, one), b"\xff" * 80, filled=2)]
    run.sums("p", "size:histogram", {"a": (0,)}, more=more, finished=False)
    assert buckets(run) == {"a": {48: 1}}


@pytest.mark.parametrize(
    "bad",
    [
        record(entry(2, 3, [1] * 16), filled=2),
        record(entry(2, 3, [1] * 64)),
        record(entry(2, 64, [1] * 64)),
        record(entry(9, 4, [1] * 64)),
        (9, b""),
        (8, bytes(16)),
        (8, struct.pack("<III4xQqd", 9, 1, 2, 1, 1, 0)),
        (8, struct.pack("<III4xQqd", 2, 1, 9, 1, 1, 0)),
        (8, struct.pack("<III4xQqd", 2, 1, 2, 1, 1, math.nan)),
    ],
)
def test_an_impossible_record_costs_only_its_file(written, bad):
    run = written()
    run.timer({"kept": [1]})
    run.sums("p", "size:histogram", {"a": (0,)}, more=[bad])
    report = pyroctx.report(run)
    assert [row["path"] for row in report] == [["kept"]] and "damaged" in report.notes[0]


def test_a_run_with_a_file_in_the_released_format_has_no_percentiles(job, written):
    job.run("import pyroctx\nwith pyroctx.region('a'): pass", tools="timer")
    run = written()
    run.timer({"a": [5, 7]})
    [new] = job.output.glob("*/*.pyroctx")
    new.rename(run.folder / new.name)
    [row] = pyroctx.report(run)
    assert row["calls"] == 3 and row["max_ns"] >= 7e6 and "p50_ns" not in row
