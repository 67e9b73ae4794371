"""The memory tool's accounts, through explicit events. tests/connectors has NumPy's."""

import json
import random
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import pyroctx
from pyroctx import allocate, deallocate, region


def by_path(rows, *keys):
    keys = keys or ("allocated_bytes", "peak_bytes", "allocations")
    return {"/".join(row["path"]): tuple(row[key] for key in keys) for row in rows}


def held(holders):
    return {"/".join(each["path"]): each["bytes"] for each in holders}


@pytest.fixture
def track(job, monkeypatch):
    """A session in this process, whose run `job` can read."""
    monkeypatch.setenv("PYROCTX_OUTPUT_DIR", str(job.output))
    return lambda *others: pyroctx.session("memory", *others)


def name_of(nbytes):
    return f"block {nbytes % 7}"


class Model:
    """What the tool should say of one space, worked out the slow way."""

    def __init__(self):
        self.live, self.calls = {}, []
        self.allocated, self.peaks, self.counts = Counter(), Counter(), Counter()
        self.peak, self.at_peak, self.blocks_at_peak = 0, {}, {}

    def holders(self):
        found = Counter()
        for path, nbytes in self.live.values():
            found[path or "(outside regions)"] += nbytes
        return found

    def allocate(self, key, nbytes):
        self.live[key] = self.calls[-1][0] if self.calls else "", nbytes
        level = self.holders().total()
        if level > self.peak:
            self.peak, self.at_peak = level, self.holders()
            self.blocks_at_peak = {}
            for _, each in self.live.values():
                self.blocks_at_peak.setdefault(name_of(each), []).append(each)
        outside = [("(outside regions)", level - self.holders()["(outside regions)"])]
        for path, at_entry in self.calls or outside:
            self.allocated[path] += nbytes
            self.counts[path] += 1
            self.peaks[path] = max(self.peaks[path], level - at_entry)

    def rows(self):
        return {p: (self.allocated[p], self.peaks[p], self.counts[p]) for p in self.allocated}


@pytest.mark.parametrize("seed", range(6))
def test_random_programs_against_a_model(job, track, seed):
    rng = random.Random(seed)
    models = {None: Model(), "Host": Model(), "Cuda": Model()}
    stack = []
    with track("timer"):
        for step in range(1500):
            choice, live = rng.random(), list(models[None].live)
            if choice < 0.2 and len(stack) < 4:
                stack.append(rng.choice("ab"))
                pyroctx.range_push(stack[-1])
                for model in models.values():
                    model.calls.append(("/".join(stack), model.holders().total()))
            elif choice < 0.4 and stack:
                stack.pop()
                pyroctx.range_pop()
                for model in models.values():
                    model.calls.pop()
            elif choice < 0.72 or not live:
                # The second space comes late, and shares addresses with the first.
                space = rng.choice(["Host", "Cuda"]) if step > 300 else "Host"
                key = min({(at, space) for at in range(len(live) + 1)}.difference(live))
                nbytes = rng.randint(1, 10 ** rng.randint(1, 10))
                allocate(name_of(nbytes), key[0], nbytes, space)
                models[None].allocate(key, nbytes)
                models[space].allocate(key, nbytes)
            else:
                address, space = key = rng.choice(live)
                deallocate("block", address, 0, space)
                del models[None].live[key], models[space].live[key]
        for _ in stack:
            pyroctx.range_pop()

    report = job.report()
    (process,) = report["memory"]["processes"]
    rows = {path: row for path, row in by_path(report["rows"]).items() if any(row)}
    assert rows == models[None].rows()
    for space, model in models.items():
        got = process["spaces"][space] if space else process
        assert (got["peak_bytes"], held(got["held_at_peak"])) == (model.peak, model.at_peak)
        assert held(got["held_at_end"]) == model.holders()
        assert got["held_bytes"] == model.holders().total()
        if space:
            assert by_path(got["rows"]) == {p: row for p, row in model.rows().items() if row[1]}
            assert report["memory"]["spaces"][space]["peak_bytes"] == model.peak
            assert {
                each["name"]: (each["bytes"], each["blocks"]) for each in got["blocks_at_peak"]
            } == {name: (sum(sizes), len(sizes)) for name, sizes in model.blocks_at_peak.items()}
    assert max(tracked for _, tracked, _ in process["timeline"]) == models[None].peak


def test_the_text_says_who_held_the_memory(track):
    with track() as session:
        with region("load"):
            allocate("kept", 1, 3_000_000, "Cuda")
            with region("scratch\x1b[31m"):
                allocate("brief", 2, 5_000_000, "Cuda")
                deallocate("brief", 2, 5_000_000, "Cuda")
    lines = [" ".join(line.split()) for line in str(session.report()).splitlines()]
    start = next(at for at, line in enumerate(lines) if line.startswith("memory:"))
    assert lines[start].startswith("memory: high-water mark 8.00 MB tracked,")
    assert lines[start + 1].startswith("Cuda: 8.00 MB in 2 allocation(s); peak 8.00 MB after")
    assert lines[start + 2 : start + 6] == [
        r"5.00 MB load/scratch\x1b[31m",
        "3.00 MB load",
        "Cuda: 3.00 MB held at exit by",
        "3.00 MB load",
    ]
    assert lines[start + 6 : start + 9] == [
        "Cuda: the blocks at the peak, by name",
        "5.00 MB 62% brief",
        "3.00 MB 38% kept",
    ]


def test_threads_do_not_count_for_each_other(track):
    both = threading.Barrier(2, timeout=30)

    def work(name, address):
        with region(name):
            both.wait()
            allocate("block", address, 100)
            both.wait()
            with region("inner"):
                pass
            deallocate("block", address, 100)

    with track() as session, ThreadPoolExecutor(2) as pool:
        list(pool.map(work, ["a", "b"], [1, 2]))
        list(pool.map(work, ["same", "same"], [1, 2]))
    peaks = by_path(session.report(), "peak_bytes")
    assert (peaks["a"], peaks["b"], peaks["same"]) == ((100,), (100,), (200,))


def test_a_call_that_begins_later_does_not_reset_an_open_one(track):
    def visit():
        with region("work"):
            pass

    with track() as session, ThreadPoolExecutor(1) as pool:
        with region("work"):
            allocate("first", 1, 100)
            pool.submit(visit).result()
            allocate("second", 2, 100)
        with region("work"):
            allocate("third", 3, 150)
    assert by_path(session.report()) == {"work": (350, 200, 3)}


def test_a_generator_that_ends_on_another_thread(job, track):
    def steps(address):
        with region("step"):
            allocate("block", address, 100)
            yield

    with track(), ThreadPoolExecutor(1) as pool:
        for address in range(3):
            next(running := steps(address))
            pool.submit(list, running).result()
    report = job.report()
    assert by_path(report["rows"]) == {"step": (300, 100, 3)}
    assert report["memory"]["processes"][0]["open"] == []


def test_double_and_unknown_frees(job, track, capsys):
    with track():
        with region("a"):
            allocate("block", 1, 100)
            deallocate("block", 1, 999)
            deallocate("block", 1, 100)
            deallocate("stranger", 7, 100)
            allocate("block", 2, 30)
            deallocate("block", 2, 30, "Cuda")
            allocate("at the same address", 2, 40)
    assert "3 double or unknown free" in capsys.readouterr().err
    report = job.report()
    assert any("3 double or unknown free" in note for note in report["notes"])
    assert by_path(report["rows"]) == {"a": (170, 100, 3)}
    assert report["memory"]["processes"][0]["held_bytes"] == 40


def test_pause_and_nested_sessions(track):
    with track() as outer:
        with region("before"):
            allocate("block", 1, 1000)
        with track() as inner, region("during"):
            allocate("block", 2, 100)
            deallocate("block", 1, 1000)
            pyroctx.pause()
            allocate("hidden", 3, 5000)
            deallocate("block", 2, 100)
            pyroctx.resume()
            deallocate("hidden", 3, 5000)
            allocate("block", 4, 120)
    assert by_path(inner.report()) == {"during": (220, 120, 2)}
    assert by_path(outer.report()) == {"before": (1000, 1000, 1), "during": (220, 100, 2)}
    assert not any("unknown free" in note for note in inner.report().notes)


def test_a_name_that_is_left_out_counts_as_its_parent(job):
    source = """
        import pyroctx
        for address in range(3):
            with pyroctx.region("step"), pyroctx.region("detail"):
                pyroctx.allocate("block", address, 100)
    """
    job.run(source, tools="timer,memory", PYROCTX_MEMORY_EXCLUDE="detail")
    assert by_path(job.report()["rows"])["step"] == (300, 100, 3)


def test_many_spaces_and_deep_regions(job, track):
    with track():
        for _ in range(600):
            pyroctx.range_push("deep")
        for number in range(40):
            allocate("block", 1, 10, f"space {number}")
        for number in range(40):
            deallocate("block", 1, 10, f"space {number}")
        for _ in range(600):
            pyroctx.range_pop()
    memory = job.report()["memory"]
    assert len(memory["spaces"]) == 33
    assert memory["spaces"]["(overflow)"]["peak_bytes"] == 80
    assert (memory["processes"][0]["peak_bytes"], memory["processes"][0]["held_bytes"]) == (400, 0)


def test_a_session_that_starts_among_many_paths(job):
    source = """
        import pyroctx
        def fill(prefix):
            for number in range(45_000):
                with pyroctx.region(f"{prefix}{number // 300}"), pyroctx.region(str(number % 300)):
                    pass
        with pyroctx.session("timer"):
            fill("a")
            with pyroctx.session("timer"):
                fill("b")
            with pyroctx.session("memory") as session:
                with pyroctx.region("outer"), pyroctx.region("inner"):
                    pyroctx.allocate("block", 1, 100)
        print([(*row["path"], row["peak_bytes"]) for row in session.report()])
    """
    assert job.run(source).stdout == "[('outer', 100), ('outer', 'inner', 100)]\n"


def test_resident_memory_and_the_timeline(job):
    source = """
        import mmap, time, pyroctx
        with pyroctx.region("untracked"):
            data = mmap.mmap(-1, 100_000_000, mmap.MAP_PRIVATE | mmap.MAP_POPULATE)
            time.sleep(0.02)
        data.close()
        pyroctx.allocate("spike", 1, 7_000_000)
        pyroctx.deallocate("spike", 1, 7_000_000)
        pyroctx.allocate("plateau", 2, 1_000_000)
        time.sleep(1.5)
    """
    job.run(source, tools="memory")
    (process,) = job.report()["memory"]["processes"]
    assert process["resident_peak_bytes"] > process["resident_bytes"] + 90_000_000
    seconds, tracked, resident = zip(*process["timeline"], strict=True)
    assert 128 <= len(seconds) <= 256
    assert list(seconds) == sorted(seconds)
    assert seconds[-1] > 1.5
    assert [each for each in tracked if each not in (0, 1_000_000)] == [7_000_000]
    assert tracked[-1] == 1_000_000
    assert max(resident) > 100_000_000 > resident[-1]


def test_after_sigkill(job):
    source = """
        import os, signal, numpy as np, pyroctx
        with pyroctx.region("done"):
            np.empty(10**7)
        with pyroctx.region("train"):
            weights = np.empty(10**7)
            with pyroctx.region("batch"):
                batch = np.empty(2 * 10**7)
                os.kill(os.getpid(), signal.SIGKILL)
    """
    job.run(source, tools="memory", status=-signal.SIGKILL)
    report = job.report()
    (process,) = report["memory"]["processes"]
    assert (process["state"], process["open"]) == ("killed", [["train", "batch"]])
    assert held(process["held_at_peak"]) == {"train/batch": 160_000_000, "train": 80_000_000}
    assert by_path(report["rows"], "peak_bytes")["train"] == (240_000_000,)
    text = job.cli("report", job.output).stdout
    assert "high-water mark 240.00 MB" in text
    assert "open when it was killed: train/batch" in text


def test_a_forked_child_counts_nothing_of_its_parent(job):
    source = """
        import multiprocessing, numpy as np, pyroctx

        def child():
            inherited.clear()
            pyroctx.deallocate("block", 1, 50)
            pyroctx.deallocate("block", 1, 50)
            with pyroctx.region("child"):
                np.empty(100)

        with pyroctx.region("parent"):
            inherited = [np.empty(1000)]
            pyroctx.allocate("block", 1, 50)
            process = multiprocessing.get_context("fork").Process(target=child)
            process.start()
            process.join()
    """
    job.run(source, tools="memory")
    report = job.report()
    assert by_path(report["rows"]) == {"parent": (8050, 8050, 2), "child": (800, 800, 1)}
    ends = [(each["peak_bytes"], each["held_bytes"]) for each in report["memory"]["processes"]]
    assert ends == [(8050, 8050), (800, 0)]
    assert any("1 double or unknown free" in note for note in report["notes"])


def test_details_are_kept_for_the_killed_and_the_heaviest(job):
    source = """
        import os, pyroctx
        for number in range(1, 31):
            if not os.fork():
                pyroctx.allocate("block", 1, 1000 * number)
                if number == 1:
                    os.kill(os.getpid(), 9)
                raise SystemExit
            os.wait()
    """
    job.run(source, tools="memory")
    memory = job.report()["memory"]
    assert memory["process_count"] == 31
    peaks = [each["peak_bytes"] // 1000 for each in memory["processes"]]
    assert peaks == [1, *range(30, 15, -1)]
    assert memory["spaces"]["Host"] == {
        "allocated_bytes": 465_000,
        "peak_bytes": 30_000,
        "allocations": 30,
        "held_bytes": 465_000,
    }


def test_threads_of_a_c_library(job):
    library = """
        #include <pthread.h>
        #include "pyroctx.h"

        static void *work(void *first) {
            const pyroctx_label *name = pyroctx_intern("v", 1), *space = pyroctx_intern("HBM", 3);
            for (uintptr_t i = 0; i < 100000; i++) {
                pyroctx_push("work");
                pyroctx_allocate(name, space, (uintptr_t)first + i % 100, 10);
                pyroctx_deallocate(space, (uintptr_t)first + i % 100, true);
                pyroctx_pop();
            }
            return NULL;
        }

        void run(void) {
            pthread_t threads[4];
            for (uintptr_t i = 0; i < 4; i++)
                pthread_create(&threads[i], NULL, work, (void *)(1000 * i));
            for (int i = 0; i < 4; i++)
                pthread_join(threads[i], NULL);
        }
    """
    job.compile(job.write("work.c", library), "work.so")
    job.run("import ctypes, pyroctx; ctypes.CDLL('./work.so').run()", tools="memory")
    report = job.report()
    allocated, peak, allocations = by_path(report["rows"])["work"]
    assert (allocated, allocations) == (4_000_000, 400_000)
    assert 10 <= peak <= 40
    assert report["memory"]["spaces"]["HBM"]["held_bytes"] == 0


def test_a_program_with_no_python(job):
    program = """
        #include "pyroctx.h"

        int main(void) {
            pyroctx_initialize();
            pyroctx_push("solve");
            pyroctx_allocate(pyroctx_intern("v", 1), pyroctx_intern("Host", 4), 64, 5000);
            pyroctx_pop();
            pyroctx_finalize();
        }
    """
    job.command(job.compile(job.write("host.c", program), "host"), tools="timer,memory")
    report = job.report()
    assert by_path(report["rows"], "calls", "peak_bytes") == {"solve": (1, 5000)}
    assert held(report["memory"]["processes"][0]["held_at_end"]) == {"solve": 5000}


def test_a_damaged_record_is_named(job, track):
    with track(), region("a"):
        allocate("block", 1, 0x1122334455)
    (file,) = job.output.glob("*/memory.*")
    data = bytearray(file.read_bytes())
    account = data.index((72).to_bytes(4, "little") + (66).to_bytes(4, "little"))
    data[account + 12] = 0xFF
    file.write_bytes(data)
    done = job.cli("report", job.output, "--format", "json", status=None)
    assert "an account has an unknown ledger or path" in done.stdout + done.stderr
    assert not done.stdout or "memory" not in json.loads(done.stdout)
