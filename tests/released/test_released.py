"""All that the first release documented still works. These tests pass on that release too.

Add to them, but change nothing that they expect. Its files are in ../test_old_runs.py.
"""

import importlib.metadata
import inspect
import json
import re
import shutil
import sys
from pathlib import Path

import pytest

import pyroctx
from pyroctx import hooks

HERE = Path(__file__).parent
HEADER = HERE.parent / "connectors/released/pyroctx.h"
OLD_RUN = HERE.parent / "fixtures/version-1/run"
POINTS = """
[pyroctx.tools]
everything = old_package:Everything
undeclared = old_package:Undeclared
inc = old_package:InC
[pyroctx.instrumenters]
colours = old_package:instrument
"""
PROGRAM = """
    import ctypes, os, threading, time
    import numpy as np
    import pyroctx

    gpu = ctypes.CDLL(os.environ["PYROCTX_GPU_DRIVER"])
    gpu.use_device(0)
    x, y = np.zeros(4), np.ones(4)
    start = time.monotonic_ns()
    pyroctx.declare_metadata("grid", 64)
    with pyroctx.region("solve"):
        io = pyroctx.range_start("io")
        pyroctx.allocate("block", 4096, 800, space="Cuda")
        with pyroctx.kernel("dot", kind="reduce", device=1):
            gpu.launch(b"gemm", 1000, 7)
        pyroctx.deep_copy(x, y, dst_name="x", src_name="y", space="serial")
        pyroctx.fence("wait", device="OpenMP")
        pyroctx.deallocate("block", 4096, 800, space="Cuda")
        pyroctx.range_stop(io)
        pyroctx.mark("done")
    print(os.getpid(), threading.get_native_id(), start, time.monotonic_ns())
"""


@pytest.fixture
def installed(job):
    """The variable through which a program finds the old package and its entry points."""
    job.write("site/old_package-1.dist-info/METADATA", "Name: old-package\nVersion: 1")
    job.write("site/old_package-1.dist-info/entry_points.txt", POINTS)
    shutil.copy(HERE / "old_package.py", job.folder / "site")
    return {"PYTHONPATH": job.folder / "site", "PYROCTX_STRICT": 1}


@pytest.fixture(scope="module")
def gpu(new_job, root):
    source, flags = root / "tests/connectors/gpu/standin.c", ["-Wl,-Bsymbolic", "-O0"]
    library = new_job().compile(source, "cuda.so", f"-I{root}/connectors", *flags)
    return {"PYROCTX_GPU_DRIVER": library, "PYROCTX_GPU_CUPTI": library}


def test_a_plugin_gets_every_hook_argument_and_option(job, installed, gpu):
    given = {"BINS": 3, "LIMIT": 2, "LOUD": "yes", "TITLE": "a b", "SIZES": "2x3"}
    variables = {f"PYROCTX_EVERYTHING_{name}": value for name, value in given.items()}
    done = job.run(PROGRAM, tools="everything,gpu", **variables, **installed, **gpu)
    pid, thread, start, end = map(int, done.stdout.split())
    [written] = job.output.glob("*/events.json")
    about, events = json.loads(written.read_text())
    options = {"bins": 3, "limit": 2.0, "loud": True, "title": "a b", "sizes": [2, 3]}
    assert about == [options | {"mode": "fast"}, 0, pid] and "finished a b" in done.stderr

    work = [each[4:] for each in events if each[0] == "device_work"]
    assert work == [["gemm", 0, 7, 0, 1000]]
    # The GPU's own thread names the device with its first work, at a moment of its own.
    events = [each for each in events if each[0] != "device_work" and each[4] != "gpu.0"]
    events = [each for each in events if start <= each[1] <= end]
    assert [[hook, *rest] for hook, _, _, _, *rest in events if "GPU" not in rest[0]] == [
        ["declare_metadata", "grid", "64"],
        ["begin_region", "solve"],
        ["start_range", "io", 1],
        ["allocate", "block", "Cuda", 4096, 800],
        ["begin_parallel", "dot", "reduce", 1],
        ["end_parallel", "dot", "reduce", 1],
        ["begin_deep_copy", "x", "Host", "y", "Host", 32],
        ["end_deep_copy", "x", "Host", "y", "Host", 32],
        ["begin_fence", "wait", "OpenMP"],
        ["end_fence", "wait", "OpenMP"],
        ["deallocate", "block", "Cuda", 4096, 800],
        ["stop_range", "io", 1],
        ["mark", "done"],
        ["end_region", "solve"],
    ]
    began = {}
    for _, time_ns, thread_id, elapsed_ns, name, *_ in events:
        assert thread_id == thread and elapsed_ns in (None, time_ns - began.get(name, 0))
        began[name] = time_ns


def test_a_plugins_checks_and_undeclared_options(job, installed):
    source = "import pyroctx\nwith pyroctx.region('a'): pass"
    variables = {"PYROCTX_UNDECLARED_SKIP": "all", "PYROCTX_UNDECLARED_SIZE": 5} | installed
    done = job.run(
        source, tools="everything undeclared", PYROCTX_EVERYTHING_MODE="absent", **variables
    )
    warning, options, ended = done.stderr.splitlines()
    assert "everything cannot run here" in warning and "it was told so" in warning
    assert (options, ended) == ("options [('size', '5'), ('skip', 'all')]", "ended a")
    done = job.run(
        source, tools="everything", status=1, PYROCTX_EVERYTHING_MODE="wrong", **installed
    )
    assert "ConfigError" in done.stderr and "it was told so" in done.stderr
    assert "Writes down what it is given." in job.cli("tools", **installed).stdout


def test_an_instrumenter(job, installed):
    source = """
        import colorsys
        colorsys.rgb_to_hsv(1, 0, 0), colorsys.rgb_to_hls(1, 0, 0)
        print(colorsys.ONE_THIRD, flush=True)
    """
    flags = "--tools", "timer", "--output", job.output, "--instrument", "colours"
    job.write("paint.py", source)
    done = job.cli("run", *flags, "-m", "paint", **installed)
    assert done.stdout.split() == ["after", "replaced", "stopped"]
    assert job.calls() == {"hsv": 1, "hls 1 0": 1}


def test_a_program_and_a_native_tool(job, installed):
    link = job.cli("c-flags", "link").stdout.split()
    job.command("cc", HERE / "old_program.c", *link, "-o", "program")
    job.command("cc", "-shared", "-fPIC", HERE / "old_tool.c", *link, "-o", "old.so")
    assert job.command("./program").stderr == "" and not job.output.exists()

    variables = {"PYROCTX_INC_LIBRARY": job.folder / "old.so", "PYROCTX_PYTHON": sys.executable}
    done = job.command("./program", tools="timer,memory,inc", **variables, **installed)
    instants = ["11 grid 64 0", "9 x Cuda 800", "7 x - 0", "10 x Cuda 800", "12", "13", "8 on - 0"]
    assert done.stdout.splitlines() == instants
    assert "wrong" not in done.stderr and "forked" in done.stderr and "flushed" in done.stderr
    rows = job.rows()
    assert {path: (row["calls"], row["ends"], row["below"]) for path, row in rows.items()} == {
        "io": (1, 2, 1),
        "solve": (1, 2, 3),
        "solve/step": (1, 2, 1),
        "solve/x": (1, 2, 1),
        "child": (1, 2, 1),
    }
    assert all(row["longest_ns"] == row["max_ns"] for row in rows.values())
    assert rows["solve"]["peak_bytes"] == 800 and "the old tool closed" in done.stderr


def test_the_header_keeps_each_constant_field_and_function(job):
    text = re.sub(r"(?s)/\*.*?\*/", "", HEADER.read_text())
    constants = set(re.findall(r"PYROCTX_[A-Z_]+", text))
    constants -= {"PYROCTX_H", "PYROCTX_API", "PYROCTX_BIT", "PYROCTX_ABI", "PYROCTX_KINDS"}
    values = sorted(constants)
    for name, body in re.findall(r"(?s)struct (\w+) {(.*?)}", text):
        for field in re.findall(r"(\w+)(?:\)\(.*)?;", body):
            values += [f"offsetof({name}, {field})", f"sizeof(({name} *)0)->{field}"]
    prototypes = re.findall(r"(?s)\nPYROCTX_API ([^;]*;)", text)
    functions = [re.search(r"(\w+)\(", each)[1] for each in prototypes]
    functions.remove("pyroctx_tool_open")
    assert (len(values), len(functions)) == (83, 34)
    prints = " ".join(f'printf("{each} %ld\\n", (long)({each}));' for each in values)
    # Declaring a function again with other types is an error, and so is linking to a missing one.
    again = " ".join(re.sub(r"(pyroctx_\w+)\(", r"(\1)(", " ".join(prototypes)).split())
    source = f"""
        #include <stdio.h>
        {again}
        void *used[] = {{{", ".join(functions)}}};
        int main(void) {{ {prints} }}
    """
    printed = [
        job.command(job.compile(job.write("a.c", source), "a", "-include", header)).stdout
        for header in (HEADER, "pyroctx.h")
    ]
    assert printed[0] == printed[1]


def test_entry_points_and_their_targets():
    released = {
        "console_scripts": {"pyroctx": "pyroctx.cli:main"},
        "pytest11": {"pyroctx": "pyroctx.pytest_plugin"},
        "pyroctx.loaders": {"so": "pyroctx.connectors.kokkos_tool:load"},
        "pyroctx.tools": {
            "gpu": "pyroctx.plugins.gpu:Gpu",
            "logger": "pyroctx.plugins.logger:Logger",
            "memory": "pyroctx.plugins.memory:Memory",
            "nvtx": "pyroctx.connectors.nvtx:Nvtx",
            "roctx": "pyroctx.connectors.roctx:Roctx",
            "timer": "pyroctx.plugins.timer:Timer",
            "trace": "pyroctx.plugins.trace:Trace",
        },
        "pyroctx.instrumenters": {
            "nvtx": "pyroctx.instrument.nvtx:instrument",
            "torch": "pyroctx.instrument.torch:instrument",
            "torch-ops": "pyroctx.instrument.torch_ops:instrument",
        },
    }
    for group, targets in released.items():
        today = importlib.metadata.entry_points(group=group)
        for name, target in targets.items():
            assert importlib.metadata.EntryPoint(name, target, group).load() is today[name].load()


def test_names_and_their_parameters():
    marks = """allocate deallocate declare_metadata deep_copy enabled fence hookimpl kernel mark
        parallel_for parallel_reduce parallel_scan pause range_pop range_push range_start
        range_stop region report resume session"""
    assert set(marks.split()) <= set(pyroctx.__all__) <= set(dir(pyroctx))
    assert {"ConfigError", "Native", "Option", "Run", "Unavailable", "echo"} <= set(hooks.__all__)
    assert issubclass(hooks.ConfigError, ValueError) and callable(pyroctx.load_ipython_extension)
    view = "flat sort filter top per ranks"
    for function, names in {
        pyroctx.parallel_for: "label n body space chunk",
        pyroctx.parallel_reduce: "label n body op initial space chunk",
        pyroctx.parallel_scan: "label n body op exclusive initial space chunk",
        pyroctx.deep_copy: "dst src dst_name src_name space",
        pyroctx.fence: "name device",
        pyroctx.report: f"folder {view}",
        pyroctx.session().report: view,
        hooks.Option: "default help choices parse",
        hooks.Native: "library settings",
    }.items():
        assert [*inspect.signature(function).parameters][: len(names.split())] == names.split()
    report = pyroctx.report(OLD_RUN)
    assert report.notes and report.metadata and Path(report.folder) == OLD_RUN


def test_paths_that_job_scripts_and_binaries_hold(job):
    package = Path(hooks.__file__).resolve().parent
    assert (package / "libpyroctx.so").exists() and (package / "include/pyroctx.h").exists()
    assert f"-I{package}/include" in job.cli("c-flags", "compile").stdout.split()
    library = Path(job.cli("kokkos-lib").stdout.strip())
    assert library.resolve(strict=True) == package.with_name("connectors") / "libkokkos_source.so"


def test_variables(job, gpu, libroctx):
    variables = {
        "OUTPUT_DIR": "out",
        "LOCAL_DIR": job.folder / "local",
        "RUN_ID": "named",
        "STRICT": "off",
        "INSTRUMENT": "numpy.ones",
        "KOKKOS_FENCE": "auto",
        "PYTHON": sys.executable,
        "INCLUDE": ".",
        "EXCLUDE": "^wait$",
        "EVERY": 1,
        "SEED": 3,
        "MEMORY_EVERY": "",
        "TRACE_EXCLUDE": "solve",
        "TRACE_MAX_SIZE": "1MiB",
        "TIMER_CPU": "true",
        "LOGGER_FILE": "log",
        "GPU_BACKEND": "cupti",
        "GPU_ALLOCATIONS": 1,
        "ROCTX_LIBRARY": libroctx,
        "ROCTX_LEGACY": 1,
    }
    variables = {f"PYROCTX_{name}": value for name, value in variables.items()} | gpu
    done = job.run(PROGRAM, tools="Timer;memory:trace gpu,logger,roctx", **variables)
    assert "PYROCTX_" not in done.stderr and "cannot" not in done.stderr
    rows = {row["path"][-1]: row for row in pyroctx.report(job.folder / "out/named")}
    assert "numpy.ones" in rows and "wait" not in rows and rows["solve"]["cpu_ns"] > 0
    assert "begin region 'solve'" in (job.folder / "log").read_text()

    job.run(PROGRAM, tools="timer", PYROCTX_SHARE="99.99%", **gpu)
    assert job.rows()["solve"]["sampled"] is True
    done = job.run("import pyroctx", tools="nvtx", PYROCTX_NVTX_LIBRARY="absent.so", status=1)
    assert "PYROCTX_NVTX_LIBRARY" in done.stderr and "absent.so" in done.stderr


def test_flags(job):
    commands = """
        report RUN --flat --sort self --top 10 --filter solve --ranks 0,4-7 --per thread -o a.txt
        report RUN --sort path --per rank --format csv --output a.csv
        report RUN --sort total_ns --per process -o a.html
        diff RUN RUN --flat --filter solve --top 3 --ranks 0 --format csv
        diff RUN RUN --fail-above 10% --ignore-below 1ms --format table
        top RUN --interval 2 --once
        export RUN -f perfetto -o a.pftrace
        export RUN --format chrome --output a.json.gz
        export RUN -o a.speedscope.json
        export RUN -o a.hatchet.json
        devices --format table
    """
    source = """
        import sys
        from pyroctx.cli import main
        for line in sys.argv[2].strip().splitlines():
            assert main([word.replace("RUN", sys.argv[1]) for word in line.split()]) == 0, line
    """
    job.run(source, OLD_RUN, commands)
    assert "<html" in (job.folder / "a.html").read_text()
    assert json.loads((job.folder / "a.speedscope.json").read_text())["profiles"]
    assert "time (inc)" in json.loads((job.folder / "a.hatchet.json").read_text())[0]["metrics"]


def keys(text):
    return set(text.split())


def test_json_keys_of_a_new_run(job, gpu):
    for rank in (0, 1):
        variables = {"PMI_RANK": rank, "PYROCTX_RUN_ID": "run", "PYROCTX_TIMER_CPU": 1}
        job.run(PROGRAM, tools="timer,memory,trace,gpu", **variables, **gpu)
    report = job.report()
    assert report["format_version"] == 1 and report["metadata"]["grid"] == "64"
    assert isinstance(report["notes"], list) and report["trace"]["dropped_events"] == 0
    columns = """path kind calls total_ns self_ns min_ns max_ns stddev_ns cpu_ns open unclosed
        allocated_bytes peak_bytes allocations device_ns rank_min_ns rank_mean_ns rank_max_ns
        slowest_rank"""
    assert all(keys(columns) <= row.keys() for row in report["rows"])
    assert keys("rank host pid thread") <= job.rows("--per", "thread")["solve"].keys()

    memory, totals = report["memory"], "allocated_bytes allocations held_bytes peak_bytes"
    assert memory["process_count"] == 2 and keys(totals) <= memory["spaces"]["Cuda"].keys()
    process, held = memory["processes"][0], "peak_seconds peak_path held_at_peak held_at_end"
    own = "host pid rank state spaces resident_bytes resident_peak_bytes open timeline"
    assert keys(f"{own} {totals} {held}") <= process.keys() and len(process["timeline"][0]) == 3
    assert keys(f"rows {totals} {held}") <= process["spaces"]["Cuda"].keys()
    assert process["spaces"]["Cuda"]["held_at_peak"] == [{"path": ["solve"], "bytes": 800}]

    diff = json.loads(job.cli("diff", job.output, job.output, "--format", "json").stdout)
    changes = """path kind status spread_ns within_spread time_before_ns time_after_ns
        time_change_ns calls_before calls_after calls_change peak_before_bytes peak_after_bytes
        peak_change_bytes"""
    assert keys(changes) <= diff["rows"][0].keys() and diff["rows"][0]["status"] == "both"


def test_json_keys_of_devices(job, gpu):
    found = json.loads(job.cli("devices", "--latency", "--format", "json", **gpu).stdout)
    assert found["format_version"] == 1 and isinstance(found["notes"], list)
    own = """api index name architecture memory_bytes l2_bytes registers_per_block clock_khz
        shared_bytes_per_block multiprocessors threads_per_multiprocessor threads_per_block
        warp_size max_block max_grid latency"""
    device = found["devices"][0]
    assert keys(own) <= device.keys()
    for clock in ("launch", "launch_and_wait", "event_pair", "device_record"):
        figures = "first_ns min_ns p10_ns median_ns p90_ns max_ns"
        assert keys(figures) <= device["latency"][clock].keys()
