"""Damages a copy of a fixture, and gives the run to the commands that read it.

Usage: python fuzz.py FIRST_SEED END_SEED [FIXTURE...]

It prints each fault with its seed, which alone decides the case. A command may refuse a run or
leave a file out. It may not raise, blame a built-in reader, rule or exporter, write JSON that is
none, or take seconds or a gigabyte.
"""

import contextlib
import functools
import io
import json
import random
import re
import resource
import shutil
import signal
import struct
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import prometheus_client

import pyroctx
from pyroctx import cli
from pyroctx.reports import views
from pyroctx.reports.metrics import follower, prometheus, store

FIXTURES = Path(__file__).parents[1] / "fixtures"
HEADER, ABOUT, LABEL, METADATA = 128, 1, 2, 5
CPU_SECONDS = 10
NUMBERS = [
    struct.pack(layout, value)
    for layout, values in {
        "<H": [0, 1, 13, 64, 65, 2**16 - 1],
        "<I": [0, 1, 2, 3, 5, 9, 2**24 - 1, 2**31, 2**32 - 1],
        "<q": [0, 0, 1, 1, -1, -(2**63), -(10**9), 10**9, 10**12, 10**18, 2**63 - 1],
        "<d": [float("nan"), float("inf"), 1e308, 1e250, -1e250, 5e-324, -1.0],
    }.items()
    for value in values
]
TEXTS = ["", " ", "0", "-1", "1e999", "1e-320", "nan", "9" * 5000, "\0\n\x1b", "</script>", "[/]"]
VALUES = [None, True, 0, -1, 1, 2**31 - 1, 10**400, 1.5, float("nan"), "\ud800", [], [[]], {}]
RUN_KEYS = "tool host rank ranks filter pid started launcher job top program cpus threads versions"
INNER_KEYS = {
    "filter": "include exclude skip every share seed",
    "threads": "OMP_NUM_THREADS OMP_PLACES",
    "versions": "python numpy",
}
RULES = "sum tree real max min histogram sum:mixed max:wide min:mixed:ns sum:bytes:inclusive new"
BLAME = re.compile(r"the (reader of|rule|exporter) \S+ failed.*")

VIEWS = ["", "", "--flat", "--per thread", "--per rank", "--bottom-up", "--fold --top 2"]
VIEWS += ["--ranks 1 --per process --flat", "--kind gpu,for", "--filter / --sort path"]
GATES = ["", "--fail-above 10%", "--flat --fail-above 0 --gate time,p99", "--fold --ranks 1"]
SIDES = ["{good} {bad}", "{bad} {good}", "--before {good} {bad} --after {bad} {good}"]
FAMILIES = [
    [f"report {{bad}} {view}" for view in VIEWS],
    [f"report {{bad}} {view} --format {form}" for view in VIEWS for form in ("json", "csv")],
    [f"report {{bad}} {view} -o {{out}} --format html" for view in VIEWS],
    ["export {bad} -o {out} --format " + form for form in ("perfetto", "chrome")],
    ["export {bad} -o {out} --format " + form for form in ("speedscope", "hatchet", "thicket")],
    [
        f"diff {sides} {gate} -o {{out}} --format {form}"
        for sides in SIDES
        for gate in GATES
        for form in ("table", "json", "csv", "markdown", "html")
    ],
    [
        f"scaling {{good}} {{bad}} --by {key} -o {{out}} --format {form}"
        for key in ("run", "ranks", "cpus", "threads", "size")
        for form in ("table", "json", "html")
    ],
    ["top {bad}", "top {bad}", "runs {bad} {good}", "runs {bad} --format json", "serve", "since"],
]


def split(data):
    """The header, and each record as a list of its type and its body."""
    records, at = [], HEADER
    while at < struct.unpack_from("<Q", data, 16)[0]:
        size, kind = struct.unpack_from("<II", data, at)
        records.append([kind, data[at + 8 : at + size]])
        at += size
    return bytearray(data[:HEADER]), records


def joined(header, records):
    body = b""
    for kind, data in records:
        data += bytes(-len(data) % 8)
        body += struct.pack("<II", 8 + len(data), kind) + data
    return header[:16] + struct.pack("<Q", HEADER + len(body)) + header[24:] + body


def pair(key, value):
    return struct.pack("<II", len(key), len(value)) + key + value


def with_number(draw, data):
    """Near what was written, since most of a trace or a timeline is room that was never used."""
    new = draw.choice(NUMBERS)
    written = [at for at in range(0, len(data), 8) if any(data[max(0, at - 16) : at + 8])] or [0]
    at = (draw.choice(written[: draw.choice([4, None, None])]) + draw.randrange(8)) & -len(new)
    if draw.random() < 0.2:  # a value that is right in another place, as an id that makes a loop
        new = data[draw.choice(written) + at % 8 :][: len(new)]
    return (data[:at] + new + data[at + len(new) :])[: len(data)]


def with_other_run(draw, text):
    run, value = json.loads(text), draw.choice(VALUES + TEXTS)
    key = draw.choice([*RUN_KEYS.split(), "filter", "filter", "threads"])
    if key in INNER_KEYS and draw.random() < 0.8:
        value = {draw.choice(INNER_KEYS[key].split()): value}
    elif key == "started":
        value = draw.choice([value, [value, 1], [run.get("started") and run["started"][0], value]])
    return json.dumps(run | {key: value})


def with_other_columns(draw, text):
    columns = text.split() or ["calls:sum"]
    at = draw.randrange(len(columns))
    name, _, rule = columns[at].partition(":")
    other = draw.choice(
        ["path", "kind", "rank", "calls", "count.x", "_x", columns[0].split(":")[0]]
    )
    changes = [[], [f"{other}:{rule}"], [f"{name}:{draw.choice(RULES.split())}"]]
    columns[at : at + 1] = draw.choice(changes)
    return " ".join(columns)


def with_other_format(draw, text):
    return draw.choice(["timer", "memory", "trace", "gpu", "hotspots", "resources", "mpi", "jax"])


def change_about(draw, records, key, change):
    for record in records:
        if record[0] == ABOUT and record[1][8:].startswith(key):
            text = record[1][8 + len(key) :].rstrip(b"\0").decode()
            record[1] = pair(key, change(draw, text).encode())


def with_other_facts(draw, data):
    header, records = split(data)
    records.append([METADATA, pair(b"size", draw.choice(TEXTS).encode())])
    for _ in range(2):
        change_about(draw, records, b"run", with_other_run)
    return joined(header, records)


def damage(draw, data):
    """Keeps the sizes of the records right, so that most damage gets as far as a tool's reader."""
    header, records = split(data)
    if draw.random() < 0.25:
        changes = [(b"run", with_other_run), (b"format", with_other_format)]
        change_about(draw, records, *draw.choice(changes + [(b"columns", with_other_columns)] * 4))
    for _ in range(draw.choice([0, 1, 1, 1, 2, 3, 8])):
        kinds = sorted({kind for kind, _ in records if kind > LABEL} | {LABEL})
        kind, chance = draw.choice(kinds), draw.random()
        at = draw.choice([at for at, each in enumerate(records) if each[0] == kind] or [-1])
        body = records[at][1]
        if chance < 0.72:
            records[at][1] = with_number(draw, body)
        elif chance < 0.82:
            at = draw.choice([12, 32, 40, 48, 48, 56, 64, 120])
            header[at : at + 8] = with_number(draw, bytes(header[at : at + 8]))
        elif chance < 0.86:
            records[at][1] = body[: draw.choice([0, 8, 16, draw.randrange(len(body) + 1)])]
        elif chance < 0.9:
            records[at : at + 1] = [[kind, body], [kind, body]] * draw.randrange(2)
        elif chance < 0.93:
            records[at][0] = draw.choice([*kinds, 6, 7, 8, 64, 65, 66, 67, 68, 69])
        elif kind == LABEL:
            text = draw.choice(TEXTS).encode()
            records[at][1] = body[:4] + struct.pack("<I", len(text)) + text
    return joined(header, records)


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def out_of_time(_, frame):
    traceback.print_stack(frame, 5, sys.__stdout__)
    raise KeyboardInterrupt  # which no reader takes for its own fault


def scrape(run, say):
    """What `pyroctx serve` does for a request."""
    followed = follower.Follower(run, views.WHOLE, store.Store(25_000, 1))
    registry = prometheus_client.CollectorRegistry()
    registry.register(prometheus.Scraper(followed, say))
    prometheus_client.generate_latest(registry)


def windows(good, bad):
    """As if the run had changed from the one to the other between two reports."""
    run = bad.with_name("changing")
    for view in ({}, {"bottom_up": True}, {"flat": True, "per": "process"}):
        shutil.rmtree(run, ignore_errors=True)
        earlier = pyroctx.report(shutil.copytree(good, run), **view)
        shutil.copytree(bad, run, dirs_exist_ok=True)
        yield str(pyroctx.report(since=earlier, **view))


def check(command, good, bad, out):
    """Returns what the command said of the run."""
    printed, said = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    status = 0
    out.write_bytes(b"")
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(said):
        if command == "serve":
            scrape(bad, said.write)
        elif command == "since":
            with contextlib.suppress(FileNotFoundError):
                said.writelines(windows(good, bad))
        else:
            status = cli.main(
                [word.format(good=good, bad=bad, out=out) for word in command.split()]
            )
    assert status in (0, 1, 2), "it was interrupted, as by the limit on its time"
    printed.seek(0)
    text, said = printed.read() or out.read_text(errors="replace"), said.getvalue()
    assert not (blame := BLAME.search(text + said)), blame[0]
    assert status != 2 or said, "it gave no cause"
    if not status and command.endswith(("json", "chrome", "speedscope", "hatchet", "thicket")):
        json.loads(text, parse_constant=refuse)
    return text + said


def faults_of(seed, files, scratch):
    draw, bad = random.Random(seed), scratch / "bad"
    file = files[seed % len(files)]
    shutil.rmtree(bad, ignore_errors=True)
    shutil.copytree(file.parent, bad)
    if draw.random() < 0.25:  # in each file, since a run's facts are taken from its first
        for each in bad.iterdir():
            each.write_bytes(with_other_facts(random.Random(-seed), each.read_bytes()))
    else:
        (bad / file.name).write_bytes(damage(draw, file.read_bytes()))
    if draw.random() < 0.4:  # as a run with fewer tools, or one that has lost files
        kept = [each.name for each in draw.choices(sorted(bad.iterdir()), k=2)] + [file.name]
        starts = tuple(name.split(".")[0] for name in kept) if draw.random() < 0.7 else (*kept,)
        for each in [each for each in bad.iterdir() if not each.name.startswith(starts)]:
            each.unlink()
    for command in map(draw.choice, FAMILIES):
        try:
            said = check(command, file.parent, bad, scratch / "out")
        except (Exception, KeyboardInterrupt):
            where = f"seed {seed}, {file.relative_to(FIXTURES)}, {command}"
            yield f"{where}\n{traceback.format_exc(-3)}"
        else:
            if f"{file.name}: " in said and draw.random() < 0.7:
                return  # the file was left out, so the other commands have little to meet


def main(first, end, *fixtures):
    warnings.simplefilter(
        "error", RuntimeWarning
    )  # as NumPy's of an overflow, which a user would see
    signal.signal(signal.SIGPROF, out_of_time)
    time.sleep = lambda seconds: None  # `top` looks twice at a run that may not have ended
    cli._parser = functools.cache(cli._parser)
    __import__("numpy")  # its threads reserve room by the number of cores
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + 2**30,) * 2)
    files = sorted(file for name in fixtures or "*" for file in FIXTURES.glob(f"{name}/run/*"))
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(int(first), int(end)):
            for fault in faults_of(seed, files, Path(scratch)):
                print(fault, flush=True)
    signal.setitimer(signal.ITIMER_PROF, 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
