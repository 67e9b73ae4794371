"""What the memory tool says when memory runs out: of the failure, the process and its host."""

import importlib.metadata
import signal

import pytest

GROW = """
import mmap, os, signal, time, pyroctx

def resident():
    return int(open("/proc/self/statm").read().split()[1]) * mmap.PAGESIZE

def grow(nbytes):
    return mmap.mmap(-1, nbytes, mmap.MAP_PRIVATE | mmap.MAP_POPULATE)

def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)

def watchers():
    names = []
    for task in os.listdir("/proc/self/task"):
        with open(f"/proc/self/task/{task}/comm") as file:
            names.append((file.read(), task))
    return [task for name, task in names if name == "pyroctx-memory\\n"]

def readings():
    with open(f"/proc/self/task/{watchers()[0]}/io") as file:
        return int(dict(line.split() for line in file)["syscr:"])

def die_after_a_reading():
    wait_for(watchers)
    before = readings()
    wait_for(lambda: readings() > before + 2)
    print(resident(), flush=True)
    os.kill(os.getpid(), signal.SIGKILL)
"""


def held(holders):
    return {"/".join(each["path"]): each["bytes"] for each in holders}


def test_a_killed_process_has_a_recent_reading(job):
    source = f"""{GROW}
with pyroctx.region("solve"):
    data = grow(200_000_000)
    die_after_a_reading()
"""
    resident = int(job.run(source, tools="memory", status=-signal.SIGKILL).stdout)
    (process,) = job.report()["memory"]["processes"]
    assert resident > 200_000_000
    assert process["resident_bytes"] == pytest.approx(resident, rel=0.01)
    assert process["resident_peak_bytes"] >= process["resident_bytes"]
    assert process["timeline"][-1][2] == pytest.approx(resident, rel=0.01)
    assert "MB resident when last read, after" in job.cli("report", job.output).stdout


def test_a_fork_ends_the_readings_until_the_next_event(job):
    source = f"""{GROW}
import sys, warnings
warnings.simplefilter("error")  # of a fork beside a thread, from Python 3.12
with pyroctx.region("solve"):
    wait_for(watchers)
    os.register_at_fork(after_in_parent=lambda: print(len(os.listdir("/proc/self/task"))))
    if not os.fork():
        os._exit(0)
    data = grow(100_000_000)
    if sys.argv[1] == "quiet":
        sys.stdout.flush()
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(0.01)
    with pyroctx.region("next"):
        die_after_a_reading()
"""
    done = job.run(source, "quiet", tools="memory", status=-signal.SIGKILL, PYROCTX_HEARTBEAT=0)
    assert done.stdout == "1\n"
    memory = job.report()["memory"]
    assert memory["processes"][0]["resident_bytes"] is None
    assert [host["resident_peak_bytes"] for host in memory["hosts"].values()] == [None]
    text = job.cli("report", job.output).stdout
    assert "tracked, at least " in text
    assert "0 B tracked, resident unknown" in text

    job.run(source, "busy", tools="memory", status=-signal.SIGKILL)
    assert job.report()["memory"]["processes"][0]["resident_bytes"] > 100_000_000


def test_a_process_killed_before_any_event_is_unknown(job):
    job.run("import os, pyroctx; os.kill(os.getpid(), 9)", tools="memory", status=-signal.SIGKILL)
    (process,) = job.report()["memory"]["processes"]
    assert (process["resident_bytes"], process["resident_peak_bytes"]) == (None, None)
    assert job.cli("report", job.output).stdout.count("resident unknown") == 2


def test_the_watcher_holds_none_of_the_programs_descriptors(job):
    source = f"""{GROW}
reader, writer = os.pipe()
before = os.listdir("/proc/self/fd")
with pyroctx.session("memory"), pyroctx.region("a"):
    wait_for(lambda: watchers() and readings() > 2)
    assert os.listdir("/proc/self/fd") == before
    os.close(writer)
    assert os.read(reader, 1) == b""
assert not watchers()
"""
    job.run(source, timeout=120)


def test_the_holders_are_those_of_the_failure_and_not_of_the_peak(job):
    source = """
        import numpy as np, pyroctx

        def fail():
            try:
                np.empty(1 << 60, "u1")
            except MemoryError:
                pass

        fail()
        with pyroctx.region("earlier peak"):
            np.empty(10**8, "u1")
        kept = []
        with pyroctx.region("model"):
            for number in range(12):
                with pyroctx.region(f"layers.{number}"):
                    kept.append(np.empty(10**6 + number, "u1"))
                    fail()
            with pyroctx.region("head"):
                kept.append(np.empty(5 * 10**6, "u1"))
                pyroctx.pause()
                fail()
                pyroctx.resume()
        kept.clear()
    """
    done = job.run(source, tools="memory", PYROCTX_EXCLUDE="out of")
    (failure,) = job.report()["memory"]["processes"][0]["out_of_memory"]
    assert (failure["count"], failure["path"]) == (14, ["model", "head"])
    holders = held(failure["held_by"])
    holders.pop("(outside regions)", None)
    layers = {f"model/layers.{number}": 10**6 + number for number in range(12)}
    assert holders == {"model/head": 5 * 10**6, **layers}
    assert held(failure["held_by_alike"]) == {"model/layers.*": sum(layers.values())}
    assert "Host ran out of memory 14 times, last after" in done.stderr
    assert "12.00 MB  model/layers.* (12 paths)" in done.stderr


def test_a_hosts_total_is_the_sum_of_its_ranks_peaks(job):
    source = """
        import os, pyroctx
        number = int(os.environ["PMI_RANK"]) + 1
        pyroctx.allocate("block", 1, 1000 * number)
        pyroctx.deallocate("block", 1, 1000 * number)
        pyroctx.allocate("block", 1, 10 * number, "Cuda")
    """
    launcher = {"PMI_SIZE": 3, "PYROCTX_RUN_ID": "ranks"}
    for rank in range(3):
        job.run(source, tools="memory", PMI_RANK=rank, **launcher)
    # The last rank ran elsewhere.
    memory = job.report()["memory"]
    ((here, _),) = memory["hosts"].items()
    (file,) = job.output.glob(f"*/memory.*.{memory['processes'][0]['pid']}.*")
    file.write_bytes(file.read_bytes().replace(f'"{here}"'.encode(), b'"%s"' % (b"x" * len(here))))

    memory = job.report()["memory"]
    last, second, first = (each["resident_peak_bytes"] for each in memory["processes"])
    assert memory["hosts"][here] == {
        "process_count": 2,
        "rank_count": 2,
        "peak_bytes": 3000,
        "resident_peak_bytes": first + second,
        "spaces": {"Host": 3000, "Cuda": 30},
    }
    assert memory["hosts"]["x" * len(here)]["resident_peak_bytes"] == last
    text = job.cli("report", job.output).stdout
    assert "as an upper bound" in text
    assert "at most 3.00 kB tracked (3.00 kB in Host, 30 B in Cuda)" in text


def test_a_kokkos_view_is_named_at_the_peak(job):
    if not list(importlib.metadata.distributions(name="peclet-pnm")):
        pytest.skip("peclet-pnm is not installed")
    source = """
        import numpy as np, pyroctx
        from peclet import pnm
        distance = (4 - np.sqrt(((np.indices((12, 12, 12)) - 5.5) ** 2).sum(0))).astype("f4")
        pnm.extract_pore_network(distance, (0, 0, 0), (1, 1, 1))
    """
    done = job.run(source, tools="memory")
    space = job.report()["memory"]["processes"][0]["spaces"]["Host"]
    largest = space["blocks_at_peak"][0]
    assert (largest["name"], largest["blocks"]) == ("pores", 1)
    assert largest["bytes"] > 0.95 * space["peak_bytes"]
    assert sum(each["bytes"] for each in space["blocks_at_peak"]) == space["peak_bytes"]
    assert "%  pores\n" in done.stderr
