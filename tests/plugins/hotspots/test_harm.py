"""The sampler's thread leaves the program as it was, and its data outlives the program."""

import signal
import sys
import time
from pathlib import Path

import pytest

WORK = """
import numpy as np
def in_numpy():
    # Out of order, or the time would go to allocating and copying, outside NumPy.
    a, end = np.arange(100_000) * 0.618034 % 1, time.thread_time() + 0.3
    while time.thread_time() < end:
        np.sort(a)
with pyroctx.region("r"):
    in_numpy()
    time.sleep(0.1)
"""


def forbidding(job, call, action="SECCOMP_RET_ERRNO|EPERM"):
    flags = f"-DFORBIDDEN=SYS_{call}", f"-DACTION={action}"
    return [job.compile(Path(__file__).with_name("forbid.c"), "forbid", *flags)]


def ours(run):
    return [note for note in run.notes if "hotspots" in note]


def test_without_perf_events_one_note_says_so_and_python_is_sampled(job, sampled):
    source = WORK + "if not os.fork(): in_numpy(); os._exit(0)\nos.wait()"
    run = sampled(source, before=forbidding(job, "perf_event_open"))
    (note,) = ours(run)
    assert "no native functions" in note and "perf_event_open" in note
    # Not the most: on a busy machine, the thread often loses its core as it reads its clock.
    assert run.samples("function", path="r", waiting=False)["sort"] > 10
    assert set(run.samples("native", waiting=False)) == {None}
    assert run.rows["r"]["waiting_ns"] > 0.05e9


def test_without_process_vm_readv_one_note_says_so_and_the_rest_works(job, sampled, native):
    run = sampled(WORK, before=forbidding(job, "process_vm_readv"))
    (note,) = ours(run)
    assert "no Python functions" in note and "process_vm_readv" in note
    in_numpy = [spot for spot in run.spots if "_multiarray_umath" in spot["file"]]
    assert sum(spot["samples"] for spot in in_numpy if spot["path"] == ["r"]) > 10
    assert run.rows["r"]["waiting_ns"] > 0.05e9


def test_native_sampling_can_be_left_out_where_asking_is_fatal(job, sampled):
    before = forbidding(job, "perf_event_open", "SECCOMP_RET_KILL_PROCESS")
    run = sampled("spin(0.1)", before=before, PYROCTX_HOTSPOTS_NATIVE="no")
    assert (run.top("function"), ours(run)) == ("spin", [])


@pytest.mark.parametrize("rate", ["0", "fast", "1e9", "nan"])
def test_a_wrong_rate_is_refused(job, rate):
    said = job.run("import pyroctx", tools="hotspots", PYROCTX_HOTSPOTS_RATE=rate, status=None)
    assert said.returncode and "PYROCTX_HOTSPOTS_RATE" in said.stderr and "10,000" in said.stderr


def test_the_rate_may_have_its_unit(sampled):
    run = sampled("time.sleep(0.2)", PYROCTX_HOTSPOTS_RATE=" 1,000 Hz")
    assert {spot["time_ns"] / spot["samples"] for spot in run.spots} == {1e6}


def test_it_takes_no_signal_descriptor_or_gil(sampled):
    source = """
        import ctypes, signal
        spin(0.05)
        truth["handlers"] = [str(signal.getsignal(each)) for each in (14, 26, 27, 29)]
        truth["descriptors"] = sorted({tuple(os.listdir("/proc/self/fd")) for _ in range(3000)})
        # The only thread that could take it instead is the sampler.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        os.kill(os.getpid(), signal.SIGUSR1)
        truth["signal"] = signal.sigwait([signal.SIGUSR1])
        def holds_the_gil():
            truth["interrupted"] = ctypes.PyDLL(None).usleep(300_000)
        holds_the_gil()
    """
    run = sampled(source)
    assert run.truth == sampled(source, tools="timer,hotspots", PYROCTX_HOTSPOTS_RATE=1).truth
    assert (run.truth["interrupted"], len(run.truth["descriptors"])) == (0, 1)
    assert run.top("function", waiting=True) == "holds_the_gil"


def test_a_fork_gives_no_warning_and_both_sides_are_sampled(sampled):
    source = """
        import logging, warnings
        warnings.simplefilter("always")
        os.register_at_fork(after_in_parent=lambda: [spin(0) for _ in range(100)])
        def in_parent(): spin(0.1); time.sleep(0.1)
        def in_child(): spin(0.1); time.sleep(0.1)
        for _ in range(30):
            os.waitpid(os.fork() or os._exit(0), 0)
        with pyroctx.region("before"):
            if not (child := os.fork()):
                with pyroctx.region("child"):
                    in_child()
                os._exit(0)
            in_parent()
            os.wait()
    """
    run = sampled(source)
    assert "Warning" not in run.said
    assert run.top("path", function="in_child") == "child"
    assert run.top("path", function="in_parent") == "before"


def test_the_child_of_a_thread_ends_with_that_thread(sampled):
    source = """
        def fork():
            if child := os.fork():
                truth["status"] = os.waitpid(child, 0)[1]
            else:
                in_child()
        def in_child(): time.sleep(0.1)
        thread = threading.Thread(target=fork)
        thread.start()
        thread.join()
    """
    run = sampled(source, timeout=60)
    assert run.truth == {"status": 0}
    assert run.samples("function")["in_child"] > 10


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_of_multiprocessing(sampled, method):
    source = f"""
        import multiprocessing
        @pyroctx.region("task")
        def task(seconds):
            spin(seconds)
        if __name__ == "__main__":
            with multiprocessing.get_context({method!r}).Pool(2) as pool:
                pool.map(task, [0.1, 0.1])
    """
    run = sampled(source)
    assert run.top("function", path="task") == "spin"
    assert run.rows["task"]["running_ns"] == pytest.approx(run.rows["task"]["total_ns"], rel=0.25)


def test_samples_outlive_sigkill_and_can_be_read_meanwhile(job):
    source = """
        import time, pyroctx
        def stuck():
            print(flush=True)
            time.sleep(300)
        with pyroctx.region("hang"):
            stuck()
    """

    def samples():
        spots = job.report()["hotspots"]
        return sum(s["samples"] for s in spots if (s["path"], s["function"]) == (["hang"], "stuck"))

    with job.start(source, tools="hotspots") as program:
        try:
            program.stdout.readline()
            deadline = time.monotonic() + 60
            while not (meanwhile := samples()):
                assert time.monotonic() < deadline
        finally:
            program.send_signal(signal.SIGKILL)
    assert samples() >= meanwhile


def test_sessions_nest_and_leave_no_thread(job):
    source = """
        import os, time, pyroctx
        def nap():
            with pyroctx.region("nap"):
                time.sleep(0.15)
        for _ in range(20):
            with pyroctx.session("hotspots"):
                pass
        with pyroctx.session("hotspots") as outer:
            with pyroctx.session("hotspots") as inner:
                nap()
            nap()
        assert len(os.listdir("/proc/self/task")) == 1
        assert "perf_event" not in open("/proc/self/maps").read()
        assert 0.1e9 < inner.report()[0]["waiting_ns"] < 0.7 * outer.report()[0]["waiting_ns"]
        assert "waiting in sleep: nap" in repr(inner.report())
        assert "other threads" not in repr(outer.report())
    """
    job.run(source)


def test_python_finalizes_under_a_session_that_was_left_open(job):
    source = """
        import threading, pyroctx
        def churn():
            while True:
                exec("(lambda: [i for i in range(50)])()")
        pyroctx.session("hotspots").__enter__()
        for _ in range(3):
            threading.Thread(target=churn, daemon=True).start()
        threading.Event().wait(0.1)
    """
    for _ in range(3):
        job.run(source, PYROCTX_HOTSPOTS_RATE=10_000)


SOAK = """
import gc, random
def made(number):
    names = {}
    lines = "\\n" * (number % 50)
    body = f"return f{number}(n - 1) if n else sum(g{number}())"
    text = f"{lines}def g{number}(): yield from range(30)\\ndef f{number}(n): {body}"
    exec(compile(text, f"<made {number}>", "exec"), names)
    names[f"f{number}"](random.choice([1, 5, 400]))
    names.clear()
def short_life():
    with pyroctx.region("thread"):
        for _ in range(10):
            made(random.randrange(1000))
sys.setswitchinterval(1e-4)
while time.process_time() < float(os.environ.get("SOAK_SECONDS", 3)):
    threads = [threading.Thread(target=short_life) for _ in range(3)]
    for each in threads:
        each.start()
    short_life()
    for each in threads:
        each.join()
"""


def test_soak_among_functions_and_threads_that_come_and_go(sampled):
    """For a longer one, set SOAK_SECONDS."""
    run = sampled(SOAK, PYROCTX_HOTSPOTS_RATE=10_000, timeout=None)
    made = [spot for spot in run.spots if str(spot["file"]).startswith("<made ")]
    assert len(made) > 20
    for spot in made:
        number = int(spot["file"][6:-1])
        first = number % 50 + 1
        lines = {f"g{number}": (first,), f"f{number}": (first + 1,)}
        assert spot["line"] in lines.get(spot["function"], ()) or spot["function"] == "<module>"
    for spot in run.spots:
        assert spot in made or not spot["line"] or spot["file"].endswith((".py", ">")), spot
    seen = run.samples("function")
    assert seen["(torn read)"] < 0.1 * seen.total()
    assert (f" {seen['(torn read)']:,} of them torn" in run.said) == bool(seen["(torn read)"])


@pytest.mark.unsanitized
def test_the_file_stops_growing_when_every_stack_is_new(job, sampled):
    source = """
        import glob, random
        for number in range(20):
            exec(f"def f{number}(n): return random.choice(steps)(n - 1) if n else time.sleep(1e-4)")
        steps = [globals()[f"f{number}"] for number in range(20)]
        (path,) = glob.glob("pyroctx-out/*/hotspots.*")
        def run(seconds):
            end = now() + seconds
            while now() < end:
                f0(250)
            return os.path.getsize(path)
        while run(0.1) < 98_304 * 24:
            pass
        truth["sizes"] = run(0.3), run(1)
        def late(): time.sleep(0.2)
        late()
    """
    run = sampled(source, PYROCTX_HOTSPOTS_RATE=5000)
    assert run.truth["sizes"][1] <= run.truth["sizes"][0] * 1.13 < 4e6
    assert "ran out of room for stacks" in ours(run)[0]
    assert run.samples("function")["late"] > 500


def test_each_rank_has_its_own_lines(job):
    source = """
        import os, time, pyroctx
        def first(): time.sleep(0.2)
        def second(): time.sleep(0.2)
        with pyroctx.region("step"):
            (first, second)[int(os.environ["SLURM_PROCID"])]()
    """
    script = job.write("job.py", source)
    for rank in 0, 1:
        slurm = {"SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0, "SLURM_NTASKS": 2, "SLURM_PROCID": rank}
        job.command(sys.executable, script, tools="timer,hotspots", SLURM_STEP_NUM_TASKS=2, **slurm)

    def functions(*view):
        spots = job.report(*view)["hotspots"]
        return {(s.get("rank"), s["function"]) for s in spots if s["path"] and s["samples"] > 30}

    assert functions() == {(None, "first"), (None, "second")}
    assert functions("--per", "rank") == {(0, "first"), (1, "second")}
    before, after = job.cli("report", job.output, "--per", "rank").stdout.split("-- rank 1")
    assert "first" in before and "second" not in before and "second" in after
