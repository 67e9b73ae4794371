"""NumPy's allocations as events, against tracemalloc and memray."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pyroctx
from pyroctx import region

# NumPy makes an array of a few bytes from each Python number that it computes with.
SCALARS = 64


def figures(session):
    return {
        "/".join(row["path"]): (row["allocated_bytes"], row["peak_bytes"], row["allocations"])
        for row in session.report()
    }


def test_figures_are_exact():
    earlier = [np.empty(10**6)]
    with pyroctx.session("memory") as session:
        with region("empty"):
            np.empty(10**7)
        with region("zeros"):
            x = np.zeros(10**7)
        with region("ones"):
            np.ones(10**7)
        with region("view"):
            x[::2].reshape(1000, -1).T.view("int64")
        with region("made earlier"):
            earlier.clear()
            np.empty(10)
        with region("resize"):
            small = np.empty(100)
            small.resize(300, refcheck=False)
    rows = figures(session)
    assert rows["empty"] == rows["zeros"] == (80_000_000, 80_000_000, 1)
    assert 80_000_000 <= rows["ones"][1] <= rows["ones"][0] <= 80_000_000 + SCALARS
    assert rows["view"] == (0, 0, 0)
    assert rows["made earlier"] == (80, 80, 1)
    assert 3200 <= rows["resize"][0] <= 3200 + SCALARS
    assert 2400 <= rows["resize"][1] <= 2400 + SCALARS
    assert not any("free" in note for note in session.report().notes)


def test_an_allocation_that_fails_changes_nothing():
    with pyroctx.session("memory") as session, region("a"):
        x = np.empty(100)
        with pytest.raises(MemoryError):
            np.empty(2**58)
        with pytest.raises(MemoryError):
            x.resize(2**58, refcheck=False)
        np.empty(100)
    assert figures(session) == {"a": (1600, 1600, 2)}


def test_every_thread_is_heard():
    def make():
        with region("worker"):
            return np.empty(1000)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()  # the thread is older than the tool
        with pyroctx.session("memory") as session:
            pool.submit(make).result()
            with region("main"):
                for _ in range(3):
                    box = [np.empty(500)]
                    pool.submit(box.clear).result()
    assert figures(session) == {"worker": (8000, 8000, 1), "main": (12_000, 4000, 3)}


def test_other_tools_get_the_events(make_recorder):
    with pyroctx.session(recorder := make_recorder()):
        np.empty(1)
        with pyroctx.session("memory"):
            x = np.empty(1000)
            with pyroctx.session("memory"):
                pass
            y = np.empty(2000)
            addresses = x.ctypes.data, y.ctypes.data
            del x
        np.empty(1)
        del y
    keys = "name", "space", "address", "nbytes"
    assert [(hook, *map(arguments.get, keys)) for hook, arguments in recorder.events] == [
        ("allocate", "numpy", "Host", addresses[0], 8000),
        ("allocate", "numpy", "Host", addresses[1], 16_000),
        ("deallocate", "numpy", "Host", addresses[0], 8000),
        ("deallocate", "numpy", "Host", addresses[1], 16_000),
    ]
    times = [arguments["time_ns"] for _, arguments in recorder.events]
    assert times[0] > 0
    assert times == sorted(times)


def test_a_plugin_that_asks_for_the_source_needs_no_memory_tool(make_recorder):
    asks, listens = make_recorder(), make_recorder()
    asks.pyroctx_sources = ("numpy",)
    with pyroctx.session(listens):
        np.empty(1)
        with pyroctx.session(asks):
            np.empty(1000)
        np.empty(2)
    for recorder in (asks, listens):
        sizes = [(hook, arguments["nbytes"]) for hook, arguments in recorder.events]
        assert sizes == [("allocate", 8000), ("deallocate", 8000)]


RANDOM_PROGRAM = """
    import gc, json, random, sys, threading, tracemalloc
    import numpy as np
    import pyroctx

    STEPS = {
        "empty": lambda n, x: np.empty(n, "int16"),
        "zeros": lambda n, x: np.zeros((n, 3)),
        "arithmetic": lambda n, x: x * 2 + x,
        "view": lambda n, x: x[::2],
        "concatenate": lambda n, x: np.concatenate([x.ravel()[:n], np.arange(n)]),
        "sort": lambda n, x: np.sort(x.ravel()),
        "fromiter": lambda n, x: np.fromiter(iter(range(n % 5000)), "int32"),  # grows by realloc
        "mask": lambda n, x: x[x > 0],
    }
    rng, arrays, peaks = random.Random(int(sys.argv[1])), [np.ones(10)], {}

    def step(name):
        n = rng.randint(0, 10 ** rng.randint(0, 6))
        arrays.append(STEPS[name](n, rng.choice(arrays)))
        if len(arrays) > 12:
            del arrays[rng.randrange(len(arrays))]

    for name in STEPS:  # NumPy imports some things at their first use
        step(name)
    gc.disable()  # so that nothing is freed between the two sides' readings
    with pyroctx.session("memory"):
        tracemalloc.start()
        for number in range(150):
            name = rng.choice(list(STEPS))
            if number % 5 == 0:
                # No pool: with no GIL, a living thread's array is freed only when it next runs.
                thread = threading.Thread(target=step, args=[name])
                thread.start()
                thread.join()
                continue
            tracemalloc.reset_peak()
            before, _ = tracemalloc.get_traced_memory()
            with pyroctx.region(f"{number} {name}"):
                step(name)
            peaks[f"{number} {name}"] = tracemalloc.get_traced_memory()[1] - before
        domain = tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)
        traces = tracemalloc.take_snapshot().filter_traces([domain]).traces
    print(json.dumps([sum(each.size for each in traces), peaks]))
"""


@pytest.mark.parametrize("seed", range(4))
def test_random_programs_against_tracemalloc(job, seed):
    done = job.run(RANDOM_PROGRAM, seed, PYROCTX_OUTPUT_DIR=job.output)
    assert "Traceback" not in done.stderr
    held, peaks = json.loads(done.stdout)
    assert job.report()["memory"]["processes"][0]["held_bytes"] == held
    rows = job.rows()
    assert max(peaks.values()) > 500_000
    for path, peak in peaks.items():
        # tracemalloc has one peak for all domains. A ufunc's buffers raise it, and Python's own
        # frees lower it: a thread's state, for one, may go well after `join` has returned.
        assert -5_000 <= peak - rows[path]["peak_bytes"] <= 150_000, path


def test_the_example_against_memray(job, root):
    pytest.importorskip("memray")
    source = f"""
        import runpy, sys, memray, numpy
        main = runpy.run_path({str(root / "examples/poisson.py")!r})["main"]
        sys.argv[1:] = ["250"]
        with memray.Tracker("memray.bin"):
            main()
        records = memray.FileReader("memray.bin").get_high_watermark_allocation_records()
        arrays = [each for each in records if each.size >= 250 * 250 * 8]
        print(sum(each.size for each in arrays if "poisson" in str(each.stack_trace())))
    """
    theirs = int(job.run(source).stdout.split()[-1])
    job.command(sys.executable, root / "examples/poisson.py", 250, tools="timer,memory")
    (process,) = job.report()["memory"]["processes"]
    assert process["peak_bytes"] == pytest.approx(theirs, rel=0.07)  # memray sees buffers too
    assert process["peak_bytes"] // (250 * 250 * 8) == theirs // (250 * 250 * 8) == 6


@pytest.mark.parametrize("imports", ["numpy, pyroctx", "pyroctx, numpy", "pyroctx, numpy.linalg"])
def test_either_order_of_imports(job, imports):
    source = f"""
        import {imports}
        with pyroctx.region("a"):
            numpy.empty(1000)
    """
    assert "NumPy" not in job.run(source, tools="memory").stderr
    assert job.rows()["a"]["allocated_bytes"] == 8000


def test_the_tool_does_not_import_numpy(job):
    done = job.run("import sys, pyroctx; print('numpy' in sys.modules)", tools="memory")
    assert done.stdout == "False\n"


def test_an_unknown_numpy_gets_the_supported_handler(job):
    source = """
        import threading, numpy as np
        np.__version__ = "9.0.0"
        import pyroctx

        def work(name):
            with pyroctx.region(name):
                kept.append(np.zeros(1000))

        kept = []
        work("main")
        thread = threading.Thread(target=work, args=["thread"])
        thread.start()
        thread.join()
        pyroctx.parallel_for("kernel", 8, lambda part: work("body"))
        del kept[0]
    """
    done = job.run(source, tools="memory", OMP_NUM_THREADS=3)
    assert "NumPy 9.0.0 has an allocator that pyroctx does not know" in done.stderr
    allocated = {path: row["allocated_bytes"] for path, row in job.rows().items()}
    # NumPy keeps the handler in the context, which a thread inherits on free-threaded 3.14.
    thread = 8000 if getattr(sys.flags, "thread_inherit_context", False) else 0
    assert allocated == {"main": 8000, "thread": thread, "kernel": 64_000, "kernel/body": 64_000}
    report = job.report()
    assert report["memory"]["processes"][0]["held_bytes"] == 64_000 + thread
    assert any("made on other threads" in note for note in report["notes"])
