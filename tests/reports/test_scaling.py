"""What a run records about itself, `pyroctx runs` and `pyroctx scaling`."""

import csv
import importlib.metadata
import io
import json
import os
import platform
import shutil
import struct
import sys

import pytest

PROGRAM = "import pyroctx\nwith pyroctx.region('a'): pass\n"
SECRET = "hunter2"


def listed(job):
    return json.loads(job.cli("runs", "--format=json").stdout)["rows"]


def assert_no_secret(job):
    files = [*job.output.glob("*/*.pyroctx")]
    assert files and not any(SECRET.encode() in each.read_bytes() for each in files)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ([sys.executable, "tools/train.py"], "train.py"),
        ([sys.executable, "-m", "tools.train"], "tools.train"),
        ([sys.executable, "-umeager.train"], "eager.train"),  # whose package imports pyroctx
        ([sys.executable, "-m", "tools"], "tools"),
        ([sys.executable, "-X", "utf8", "-Wdefault", "--", "tools/"], "tools"),
        ([sys.executable, "-c", f"{PROGRAM}{SECRET!r}"], "python"),
        ([sys.executable, "-c", f"import sys; del sys.argv[0]\n{PROGRAM}"], "python"),
        ([sys.executable, "-c", f"import sys; sys.argv[:2] = ['-m']\n{PROGRAM}"], "python"),
        (["pyroctx", "run", "tools/train.py"], "train.py"),
        (["pyroctx", "run", "-m", "tools.train"], "tools.train"),
    ],
)
def test_a_run_records_its_programs_name_and_no_argument_or_variable(job, command, name):
    for file in ("tools/train.py", "tools/__main__.py", "eager/__init__.py", "eager/train.py"):
        job.write(file, PROGRAM)
    job.write(SECRET, "")
    job.command(*command, SECRET, f"--token={SECRET}", tools="timer", API_TOKEN=SECRET)
    assert [row["program"] for row in listed(job)] == [name]
    assert_no_secret(job)


def test_a_run_records_its_thread_settings_and_versions(job):
    (job.folder / "site-packages/cupy_cuda12x-13.1.dist-info").mkdir(parents=True)
    (job.folder / "site-packages/torchvision-0.1.dist-info").mkdir()
    source = f"{PROGRAM}pyroctx.declare_metadata('grid', 'a, b')"
    job.run(
        source, tools="timer", OMP_NUM_THREADS=3, OMP_PLACES="cores", PYTHONPATH="site-packages"
    )
    [row] = listed(job)
    assert {"OMP_NUM_THREADS": "3", "OMP_PLACES": "cores"}.items() <= row["settings"].items()
    assert (row["threads"], row["cpus"]) == ("3", len(os.sched_getaffinity(0)))
    assert (row["host_names"], row["metadata"]) == ([platform.node()], {"grid": "a, b"})
    assert (row["state"], row["wall_ns"]) == ("finished", job.report()["wall_ns"])
    versions = row["versions"]
    assert versions["python"].removesuffix("t") == platform.python_version()
    assert versions["pyroctx"] == importlib.metadata.version("pyroctx")
    assert versions["cupy"] == "13.1" and versions.get("torch") != "0.1"


def test_a_c_program_records_its_own_name(job):
    source = """
        #include <pyroctx.h>
        int main(void) { pyroctx_initialize(); pyroctx_push("a"); pyroctx_pop(); }
    """
    program = job.compile(job.write("a.c", source), "heat")
    job.command(program, SECRET, tools="timer", OMP_NUM_THREADS=2)
    [row] = listed(job)
    assert (row["program"], row["threads"], [*row["versions"]]) == ("heat", "2", ["pyroctx"])
    assert_no_secret(job)


@pytest.fixture
def run(written, tmp_path):
    """Writes a run into tmp_path. Each argument is a rank: its paths' total times in ms."""

    def write(*ranks, metadata=(), **about):
        found = written(tmp_path)
        pairs = [(key.encode(), str(value).encode()) for key, value in dict(metadata).items()]
        more = [(5, struct.pack("<II", len(k), len(v)) + k + v) for k, v in pairs]
        for rank, times in enumerate(ranks):
            place = {"rank": rank, "ranks": len(ranks), "host": f"node{rank // 4}"} | about
            found.timer({path: [ms] for path, ms in times.items()}, more=more, **place)
        return found

    return write


@pytest.fixture
def study(cli, tmp_path):
    def of_all_runs(*flags):
        found = json.loads(cli("scaling", tmp_path, "--format=json", *flags).stdout)
        for key in ("time_ns", "speedup", "efficiency"):
            found[key] = {}
            for row in found["rows"]:
                found[key].setdefault("/".join(row["path"]), []).append(row[key])
        return found

    return of_all_runs


def test_the_list_of_runs(run, written, cli, tmp_path):
    run(*[{"a": 1}] * 8, program="=heat\x1b", job="77", metadata={"size": 2.0})
    run({"a": 1}, ranks=2, program=["damaged"], threads=7, versions={"numpy": 2})
    (written(tmp_path).folder / "junk.pyroctx").write_text("junk")
    unreadable, whole, partial = cli("runs", tmp_path).stdout.splitlines()[1:]
    assert whole.split()[3:7] == [r"=heat\x1b", "77", "8", "2"] and whole.endswith("size=2.0")
    assert unreadable.endswith("unreadable") and partial.endswith("partial")
    text = cli("runs", tmp_path, "--where", " SIZE = 2 ", "--format=csv").stdout
    [row] = csv.DictReader(io.StringIO(text))
    keys = "program", "host_names", "metadata.size"
    assert [*map(row.get, keys)] == [r"'=heat\x1b", "node0/node1", "2.0"]


def test_released_runs_are_listed(cli, root):
    rows = json.loads(cli("runs", root / "tests/fixtures/version-1", "--format=json").stdout)[
        "rows"
    ]
    assert rows and all(row["program"] is None and row["ranks"] for row in rows)


def amdahl(ranks):
    """`solve` is perfect, `io` is serial from 4 ranks on, and only several ranks have `halo`."""
    paths = {"main/solve": 1600 / ranks, "main/io": 400 / min(ranks, 4), "main/log": 1}
    paths |= {"main/halo": 2.5 * ranks} if ranks > 1 else {}
    slowest = {"main": sum(paths.values()), **paths}
    return [slowest, *[{path: ms / 2 for path, ms in slowest.items()}] * (ranks - 1)][::-1]


def test_time_speed_up_and_efficiency_and_the_path_that_stops_scaling(run, study, cli, tmp_path):
    for ranks in (16, 1, 8, 4):
        run(*amdahl(ranks))
    found = study("--filter=.")
    assert [each["value"] for each in found["points"]] == [1, 4, 8, 16]
    assert found["time_ns"]["main/io"] == [400e6, 100e6, 100e6, 100e6]
    assert found["speedup"]["main/solve"] == [1, 4, 8, 16]
    assert found["efficiency"]["main/io"] == [1, 1, 0.5, 0.25]
    assert found["time_ns"]["main/halo"] == [None, 10e6, 20e6, 40e6]
    assert found["speedup"]["main/halo"] == [None] * 4
    assert found["notes"] == []
    assert study("--flat")["efficiency"]["io"] == [1, 1, 0.5, 0.25]
    table = cli("scaling", tmp_path, "--filter=.").stdout.splitlines()
    assert ["main/io", "100%", "100%", "50%", "25%"] in map(str.split, table)
    assert table[-2:] == [
        "main/io stops scaling at ranks=8. At ranks=16 its own time is 100.00 ms, and the ideal"
        " 25.00 ms.",
        "main/halo stops scaling at ranks=4. At ranks=16 its own time is 40.00 ms, and the ideal"
        " 0 ns.",
    ]


@pytest.mark.parametrize(("ideal", "efficiency"), [("strong", 0.1), ("weak", 0.4), ("linear", 1.6)])
def test_against_metadata(run, study, ideal, efficiency):
    for size, ms in (("1e3", 250), ("250", 100), ("1000.0", 900), (None, 1)):
        run({"a": ms}, metadata={"Size": size} if size else {})
    run({"a": 250}, metadata={"Size": 1000})
    found = study("--by=size", f"--ideal={ideal}")
    assert [(each["value"], len(each["runs"])) for each in found["points"]] == [(250, 1), (1000, 3)]
    assert found["efficiency"]["a"] == pytest.approx([1, efficiency])
    assert found["notes"][0].endswith("has no Size, and is left out.")


def test_a_key_that_is_no_number_has_no_efficiency(run, study, cli, tmp_path):
    run({"a": 100}, metadata={"compiler": "gcc"})
    run({"a": 50}, metadata={"compiler": "clang\n"})
    found = study("--by=compiler")
    assert (found["speedup"]["a"], found["efficiency"]["a"]) == ([1, 2], [None, None])
    assert "%" not in cli("scaling", tmp_path, "--by=compiler").stdout


def test_runs_that_differ_in_more_than_the_key(run, study):
    for ranks, size in ((1, 1), (2, 1), (4, 2), (8, 3)):
        run(*[{"a": 80 * size / ranks}] * ranks, metadata={"size": size})
    assert "also differ in size (1, 2, 3)" in study()["notes"][0]
    found = study("--where=size=1")
    assert (found["efficiency"]["a"], found["notes"]) == ([1, 1], [])
    assert len(study("--where=size=1", "--where=size=3")["points"]) == 3


def test_a_part_of_a_run_does_not_pass_as_fast(run, study):
    run({"a": 100})
    run({"a": 60}, {"a": 60})
    run({"a": 5}, ranks=2)
    run({"a": 5}, ranks=4)
    found = study()
    assert found["time_ns"]["a"] == [100e6, 60e6, 5e6]
    assert "not whole, and is left out" in found["notes"][0]
    assert "3 of 4 ranks missing" in found["notes"][1]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "They differ in size: give one with --by."),
        (["--by=sice"], "Did you mean 'size'?"),
        (["--where=size"], "has no value"),
        (["--where=size=3"], "They have 1, 2."),
        (["--by=size", "--top=0"], "too few"),
        (["nowhere"], "does not exist"),
    ],
)
def test_bad_arguments(run, cli, tmp_path, flags, cause):
    for size in (1, 2):
        run({"a": 1}, metadata={"size": size})
    assert cause in cli("scaling", tmp_path, *flags, status=2).stderr


def test_threads_scale_by_the_slowest_and_not_by_their_sum(job):
    source = """
        import os, threading, time, pyroctx

        count = int(os.environ["OMP_NUM_THREADS"])

        def work():
            with pyroctx.region("work"):
                time.sleep(0.2 / count)

        for _ in range(count):
            threading.Thread(target=work).start()
    """
    slowest = []
    for count in (1, 4):
        job.run(source, tools="timer", OMP_NUM_THREADS=count)
        slowest.append(job.rows()["work"]["max_ns"])
    found = json.loads(job.cli("scaling", "--by=threads", "--format=json").stdout)
    assert [(row["value"], row["time_ns"]) for row in found["rows"]] == [
        *zip((1, 4), slowest, strict=True)
    ]
    assert found["notes"] == []


@pytest.mark.skipif(not shutil.which("mpirun"), reason="no mpirun")
def test_a_real_study_names_the_serial_path(job, open_mpi):
    source = """
        import os, time, pyroctx

        with pyroctx.region("main"):
            with pyroctx.region("solve"):
                time.sleep(1 / int(os.environ["OMPI_COMM_WORLD_SIZE"]))
            with pyroctx.region("write"):
                time.sleep(0.6)
    """
    script = job.write("job.py", source)
    for ranks in (1, 3):
        job.command("mpirun", "-n", ranks, sys.executable, script, tools="timer", **open_mpi)
    found = json.loads(job.cli("scaling", "--format=json").stdout)
    blamed = [(each["path"], each["value"]) for each in found["findings"] if each["path"]]
    assert blamed[0] == (["main", "write"], 3)
    assert found["points"][1]["wall_ns"] == job.report()["wall_ns"]
