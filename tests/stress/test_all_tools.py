"""Every tool at once, on busy.py: to its end, through SIGKILL, and through `fork`.

STRESS_ROUNDS multiplies the number of kills and forks, and kills under each mode of the GPU.
"""

import json
import os
import re
import shutil
import sys
from collections import Counter

import pytest

from pyroctx.reports.read import files

ROUNDS = int(os.environ.get("STRESS_ROUNDS", 1))
TOKENS = 3
TROUBLE = r"skipped \S+pyroctx|the (reader of|rule) \S+ failed"
# Each way in which the GPU's source has a thread or a callback of its own at work.
GPU_MODES = {
    "cupti": {},
    "duty": {"PYROCTX_GPU_DUTY": "50%", "PYROCTX_GPU_WINDOW_MS": 5},
    "events": {"PYROCTX_GPU_BACKEND": "events"},
}


def rows_by_process(job):
    done = job.cli("report", "--per", "process", "--format", "json", PYTHONMALLOC="default")
    report = json.loads(done.stdout)
    assert not [note for note in report["notes"] if re.search(TROUBLE, note)]
    return {(row["pid"], "/".join(row["path"])): row for row in report["rows"]}


def check_counts(rows, pid, bounds, killed=False):
    """The timer and the Python plugin agree with the witness.

    A kill loses the events that wait in the plugin's queue, so it may then have fewer.
    """
    for name, (least, most) in bounds.items():
        row = rows.get((pid, name), {})
        for calls, tokens, fewest in (
            ("calls", "count.tokens", least),
            ("ends", "tallied", 0 if killed else least),
        ):
            assert fewest <= (row.get(calls) or 0) <= most, (pid, name, calls)
            assert fewest * TOKENS <= (row.get(tokens) or 0) <= most * TOKENS, (pid, name, tokens)


def read_in_every_way(job):
    """In one process and with Python's own allocator, to save time under the sanitizers."""
    commands = [f"report --format {each} -o read.{each}" for each in ("table", "csv", "html")]
    commands += ["report --flat --per thread", "report --bottom-up", "top", "runs"]
    commands += [f"diff pyroctx-out pyroctx-out --format {each}" for each in ("table", "html")]
    exports = ("perfetto", "chrome", "speedscope", "hatchet", "thicket")
    commands += [f"export --format {each} -o read.{each}" for each in exports]
    source = """
        import sys
        from pyroctx.cli import main
        for command in sys.argv[1:]:
            assert main(command.split()) == 0, command
    """
    said = job.run(source, *commands, PYTHONMALLOC="default").stderr
    assert not re.search(TROUBLE, said), said
    return json.loads((job.folder / "read.chrome").read_text())["traceEvents"]


def record_types(paths):
    """A format's own types of record, with its name and version. Type 0 stands for the format."""
    opened = [files.open_file(str(path)) for path in paths]
    return {
        (file.format, file.version, kind)
        for file in opened
        for kind in [0, *(record[0] for record in file.records)]
    }


def test_all_tools_count_the_same_calls(job, root, every_tool):
    source = """
        import json, os, sys, busy, pyroctx
        witness = busy.Witness()
        with pyroctx.region("open"), busy.working(witness, busy.pauses):
            busy.wait_until(lambda: witness.has_seen(2))
            for view in ({}, {"bottom_up": True}, {"flat": True, "per": "thread"}):
                earlier = pyroctx.report(**view)  # while the files change
                busy.device()
                print(pyroctx.report(since=earlier, **view), file=sys.stderr)
            busy.wait_until(lambda: witness.has_seen(5) and busy.phase > 12)
        print(json.dumps([os.getpid(), witness.bounds()]))
    """
    # On free-threaded 3.14, the threads would otherwise start under "open".
    done = job.run(source, PYROCTX_INHERIT=1, PYTHON_THREAD_INHERIT_CONTEXT=0, **every_tool)
    assert not re.search(f"cannot run here|{TROUBLE}", done.stderr), done.stderr
    pid, bounds = json.loads(done.stdout)
    rows = rows_by_process(job)
    check_counts(rows, pid, bounds)
    slices = Counter(each["name"] for each in read_in_every_way(job) if each["ph"] == "X")
    log = (job.folder / "log").read_text()
    for name in bounds:
        row = rows[pid, name]
        assert row["calls"] == row["ends"] == slices[name] == log.count(f"end region {name!r}")
    assert rows[pid, "device"]["device_ns"] and rows[pid, "arrays"]["allocated_bytes"]
    kept = record_types(root.glob("tests/fixtures/*/run/*"))
    assert record_types(job.output.glob("*/*.pyroctx")) <= kept, "add a fixture of what is new"


@pytest.mark.parametrize("mode", GPU_MODES if ROUNDS > 1 else ["duty"])
def test_sigkill_at_random_moments(job, every_tool, mode):
    source = """
        import json, os, random, signal, sys, time, busy
        for _ in range(6):  # imports once what each child would
            busy.sessions()
        random.seed(1)
        for trial in range(int(sys.argv[1])):
            witness = busy.Witness()
            if not (child := os.fork()):
                signal.alarm(200)
                with busy.working(witness, busy.pauses):
                    time.sleep(300)
            if trial % 2:  # the others die as their files, threads and paths are made
                ended = lambda: os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT)
                busy.wait_until(lambda: witness.has_seen(1) or ended())
            time.sleep(random.random() * 0.05)
            os.kill(child, signal.SIGKILL)
            assert os.waitpid(child, 0)[1] == signal.SIGKILL
            print(json.dumps([child, witness.bounds()]), flush=True)
    """
    done = job.run(source, 8 * ROUNDS, **every_tool, **GPU_MODES[mode])
    rows = rows_by_process(job)
    slices = Counter(
        (each["pid"], each["name"]) for each in read_in_every_way(job) if each["ph"] == "X"
    )
    trials = [*map(json.loads, done.stdout.splitlines())]
    assert len(trials) == 8 * ROUNDS
    assert any(row.get("ends") for row in rows.values())
    for pid, bounds in trials:
        check_counts(rows, pid, bounds, killed=True)
        for name, (least, most) in bounds.items():
            assert least <= slices[pid, name] <= most, (pid, name)


def test_two_ranks_of_mpi_that_fork_and_are_killed(job, every_tool):
    pytest.importorskip("mpi4py")
    if not shutil.which("mpiexec.mpich"):
        pytest.skip("needs Debian's mpich")
    source = """
        import os, signal, time
        import busy, numpy, pyroctx
        from mpi4py.MPI import COMM_WORLD as world
        witness = busy.Witness()
        with busy.working(witness):
            busy.wait_until(lambda: witness.has_seen(1))
            for step in range(10):
                with pyroctx.region("talk"):
                    world.Sendrecv(numpy.ones(100), 1 - world.rank, recvbuf=numpy.empty(100))
                    if step == 5 and not os.fork():
                        os._exit(busy.arrays() or 0)
            assert os.wait()[1] == 0
            world.Barrier()
            if world.rank:
                os.kill(os.getpid(), signal.SIGKILL)  # and the launcher kills the other
            time.sleep(300)
    """
    # mpi4py's wheel asks for Debian's library by upstream's name.
    library = job.command("cc", "-print-file-name=libmpich.so.12").stdout.strip()
    (job.folder / "libmpi.so.12").symlink_to(library)
    mpich = {"LD_LIBRARY_PATH": job.folder, "MPI4PY_MPIABI": "mpich", "status": None}
    launch = "mpiexec.mpich", "-n", 2, sys.executable, job.write("ranks.py", source)
    done = job.command(*launch, **mpich, **every_tool)
    sent = [
        (row["rank"], row["calls"], row["sent_bytes"])
        for (_, path), row in rows_by_process(job).items()
        if path == "talk"
    ]
    assert sorted(sent) == [(0, 10, 8000), (1, 10, 8000)], done.stdout + done.stderr
    assert [each["name"] for each in read_in_every_way(job)].count("MPI_Sendrecv") == 20


FORKS = """
    import json, multiprocessing, os, signal, subprocess, sys, threading
    import busy, pyroctx, pyroctx.reports.notes

    def child():
        signal.alarm(120)
        with pyroctx.region("child"):
            for name, activity in busy.ACTIVITIES.items():
                if name != "device":  # no driver works in the child of a process that has used it
                    activity()

    def plain(leave):
        if not (pid := os.fork()):
            child()
            leave()
        assert os.waitpid(pid, 0)[1] == 0
        children.append(pid)

    def worker():
        process = multiprocessing.get_context("fork").Process(target=child)
        process.start(), process.join()
        assert process.exitcode == 0
        children.append(process.pid)

    def on_thread():
        thread = threading.Thread(target=plain, args=[lambda: os._exit(0)])
        thread.start()
        return thread

    children, witness = [], busy.Witness()
    with busy.working(witness, *others):
        # Until all is imported: a child waits for ever for an import that another thread began.
        busy.wait_until(lambda: witness.has_seen(6))
        for _ in range(int(sys.argv[1])):
            with pyroctx.region("parent"):
                other = on_thread()  # two threads fork at once
                plain(lambda: os._exit(0))
                other.join()
                plain(lambda: os.execv("/bin/true", ["true"]))
                worker()
                subprocess.run(["true"], preexec_fn=os.getpid, check=True)
    print(json.dumps([os.getpid(), witness.bounds(), children]))
"""


def check_forks(job, done, rounds):
    pid, bounds, children = json.loads(done.stdout)
    rows = rows_by_process(job)
    check_counts(rows, pid, bounds)
    assert len(children) == 4 * rounds and rows[pid, "parent"]["calls"] == rounds
    for child in children:
        own = {path: row for (of, path), row in rows.items() if of == child}
        assert (own["child"]["calls"], own["child"]["ends"]) == (1, 1)
        assert own["child/sort"]["allocated_bytes"] // 400_000 == 2
        assert not {path.split("/")[0] for path in own} & {"parent", *bounds}
        assert not any(row.get("device_ns") for row in own.values())
    assert "Traceback" not in done.stderr and "Exception ignored" not in done.stderr
    log = (job.folder / "log").read_text()
    assert log.count("end region 'marks'") == rows[pid, "marks"]["calls"]


@pytest.mark.parametrize("mode", GPU_MODES)
def test_fork_while_every_thread_works(job, every_tool, mode):
    source = "\n    others = []" + FORKS
    done = job.run(source, ROUNDS, PYROCTX_HOTSPOTS_RATE=5000, **every_tool, **GPU_MODES[mode])
    check_forks(job, done, ROUNDS)


@pytest.mark.unsanitized
def test_fork_while_the_thread_for_jax_works(job, every_tool):
    pytest.importorskip("jax")
    head = """
    import jax, pyroctx
    step, x = jax.jit(lambda x: x @ x), jax.numpy.ones((200, 200))
    def unfinished():
        with pyroctx.region("jax"):
            y = step(x)
        y.block_until_ready()
    unfinished()
    others = [unfinished]"""
    tools = "timer,memory,trace,logger,resources,gpu,tally.py"  # JAX's companions need places too
    done = job.run(head + FORKS, ROUNDS, **every_tool | {"tools": tools})
    check_forks(job, done, ROUNDS)
    assert len([*job.output.glob("*/jax.*")]) > 0
