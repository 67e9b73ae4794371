"""The thread that gives signs of life does the program no harm."""

import sys

import pytest

HELPERS = """
    import glob, os, signal, struct, sys, threading, time, pyroctx

    def beating():
        names = [open(each).read().strip() for each in glob.glob("/proc/self/task/*/comm")]
        return "pyroctx-alive" in names

    def wait_for_a_beat(pid):
        def last():
            [file] = glob.glob(f"pyroctx-out/*/timer.*.{pid}.*.pyroctx")
            with open(file, "rb") as stream:
                return struct.unpack_from("<Q", stream.read(128), 120)[0]
        now = time.monotonic_ns()
        while last() < now:
            time.sleep(0.01)
"""


def run(job, source, **keywords):
    return job.run(HELPERS + source, **{"tools": "timer", "timeout": 120} | keywords)


@pytest.mark.parametrize(
    ("variables", "beats"),
    [({}, True), ({"PYROCTX_HEARTBEAT": " Off"}, False), ({"tools": "logger"}, False)],
)
def test_it_runs_only_for_a_tool_that_records_and_can_be_switched_off(job, variables, beats):
    assert run(job, "\n    print(beating())", **variables).stdout == f"{beats}\n"


def test_it_ends_with_a_session(job):
    source = """
    with pyroctx.session("timer", "trace"):
        assert beating()
    while len(os.listdir("/proc/self/task")) > 1:
        time.sleep(0.01)
    """
    run(job, source, tools=None)


def test_it_takes_no_signal_that_the_program_has_blocked(job):
    source = """
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    os.kill(os.getpid(), signal.SIGTERM)
    wait_for_a_beat(os.getpid())
    assert signal.sigwait([signal.SIGTERM]) == signal.SIGTERM
    """
    run(job, source)


def test_a_fork_gives_no_warning_and_both_sides_go_on_beating(job):
    source = """
    import subprocess, warnings
    os.register_at_fork(after_in_parent=lambda: [each for each in range(100)])
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", DeprecationWarning)
        for _ in range(50):
            os.wait() if os.fork() else os._exit(0)
    assert [each for each in warned if each.category is DeprecationWarning] == []
    subprocess.run("true", preexec_fn=lambda: None)
    if not os.fork():
        assert os.listdir("/proc/self/task") == [str(os.getpid())]
        with pyroctx.region("child"):
            wait_for_a_beat(os.getpid())
            wait_for_a_beat(os.getppid())  # which is in one call all the while
        os._exit(0)
    assert os.wait()[1] == 0
    """
    run(job, source)


def test_it_does_not_outlast_the_programs_threads(job):
    source = """
        #include <pthread.h>
        #include <pyroctx.h>
        #include <unistd.h>
        static void *work(void *unused) {
            pyroctx_push("late"), usleep(100000), pyroctx_pop();
            return unused;
        }
        int main(void) {
            pthread_t thread;
            pyroctx_initialize();
            pthread_create(&thread, NULL, work, NULL);
            pthread_exit(NULL);
        }
    """
    program = job.compile(job.write("program.c", source), "program")
    assert "\nlate " in job.command(program, tools="timer", timeout=120).stderr


@pytest.mark.skipif(sys.version_info < (3, 13), reason="before Python 3.13")
def test_calls_that_need_one_thread_work(job):
    """Unsharing the address space does nothing, but fails if there is a second thread."""
    source = """
    try:
        os.unshare(os.CLONE_VM)
    except PermissionError:  # a container may forbid the call altogether
        pass
    wait_for_a_beat(os.getpid())
    """
    run(job, source)
