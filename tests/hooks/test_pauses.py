"""A pause reaches a process's descendants, and so does the resume."""

import subprocess

import pytest

# `tell(worker, "resume")` has a process call that, and waits. Any other word is a region.
FAMILY = """
    import multiprocessing, sys, pyroctx
    from pyroctx import pause, resume

    def obey(pipe):
        while (words := pipe.recv()) != ("stop",):
            if words[0] == "child":
                tell(child, *words[1:])
            elif words[0] == "start":
                child = start(words[1])
            elif words[0] in ("pause", "resume"):
                getattr(pyroctx, words[0])()
            else:
                with pyroctx.region(words[0]):
                    pass
            pipe.send(pyroctx.enabled())
        pipe.send(None)

    def start(method="fork"):
        ours, theirs = multiprocessing.Pipe()
        multiprocessing.get_context(method).Process(target=obey, args=(theirs,)).start()
        return ours

    def tell(pipe, *words):
        pipe.send(words)
        return pipe.recv()

    if __name__ == "__main__":
"""


def heard(job, script, *arguments):
    job.run(FAMILY + script, *arguments, tools="timer", timeout=120)
    return job.calls()


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_worker_that_starts_during_a_pause_follows_its_parent_from_then_on(job, method):
    script = """
        pause()
        worker = start(sys.argv[1])
        for _ in range(200):
            assert tell(worker, "hidden") is False
            resume()
            assert tell(worker, "heard") is True
            pause()
        tell(worker, "stop")
    """
    assert heard(job, script, method) == {"heard": 200}


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_grandchild_follows_both_ancestors_and_a_child_pauses_nobody_else(job, method):
    script = """
        worker, sibling = start(), start()
        tell(worker, "start", sys.argv[1])
        tell(worker, "child", "first")
        pause()
        tell(worker, "child", "hidden by the top")
        tell(worker, "pause")
        resume()
        tell(worker, "hidden by itself")
        tell(worker, "child", "hidden by the middle")
        assert pyroctx.enabled() and tell(sibling, "sibling")
        tell(worker, "resume")
        tell(worker, "child", "last")
        tell(worker, "child", "stop"), tell(worker, "stop"), tell(sibling, "stop")
    """
    assert heard(job, script, method) == {"first": 1, "sibling": 1, "last": 1}


def test_a_workers_own_resume_holds_until_the_next_pause(job):
    script = """
        pause()
        worker = start()
        tell(worker, "resume"), tell(worker, "heard")
        assert not pyroctx.enabled()
        resume(), pause()
        tell(worker, "hidden"), tell(worker, "stop")
    """
    assert heard(job, script) == {"heard": 1}


def test_a_resume_right_after_the_fork_is_never_missed_however_many_workers_came_before(job):
    source = """
        import os, pyroctx
        for _ in range(300):
            pyroctx.pause()
            read, write = os.pipe()
            if not (pid := os.fork()):
                os.read(read, 1)
                os._exit(0 if pyroctx.enabled() else 1)
            pyroctx.resume()
            os.write(write, b"x")
            assert os.waitpid(pid, 0)[1] == 0
            os.close(read), os.close(write)
    """
    job.run(source, tools="timer")


def test_places_are_used_again_and_an_orphan_keeps_following(job):
    source = """
        #include <pyroctx.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int main(void) {
            int go[2], answer[2];
            char heard;
            if (pipe(go) || pipe(answer))
                return 2;
            pyroctx_pause();
            pyroctx_initialize();
            for (int i = 0; i <= 4200; i++) {
                pid_t child = fork();
                if (!child) {
                    if (i % 4200 == 0 && !fork() && read(go[0], &heard, 1))
                        heard = pyroctx_enabled(), (void)!write(answer[1], &heard, 1);
                    _exit(0);
                }
                waitpid(child, NULL, 0);
            }
            pyroctx_resume();
            if (write(go[1], "xx", 2) != 2)
                return 2;
            for (int i = 0; i < 2; i++)
                if (!read(answer[0], &heard, 1) || !heard)
                    return 1;
        }
    """
    done = job.command(job.compile(job.write("program.c", source), "program"), tools="timer")
    assert "cannot follow" not in done.stderr


def test_a_program_started_with_a_copy_of_the_environment_follows_unless_it_has_its_own_run(job):
    source = """
        import os, subprocess, sys, pyroctx
        def enabled(**more):
            command = [sys.executable, "-c", "import pyroctx; print(pyroctx.enabled())"]
            return subprocess.check_output(command, env=os.environ | more, text=True).strip()
        pyroctx.pause()
        print(enabled(), enabled(PYROCTX_OUTPUT_DIR="other"))
        # As on another host, where the number of the shared memory means something else.
        number, _, pid = os.environ["_PYROCTX_PAUSES"].split(":")
        print(enabled(_PYROCTX_PAUSES=f"{number}:1:{pid}"), enabled(_PYROCTX_PAUSES="?"))
    """
    assert job.run(source, tools="timer").stdout.split() == ["False", "True", "True", "True"]


def test_a_session_in_a_worker_follows_a_parent_that_has_no_tool(job):
    source = """
        import os, pyroctx
        pyroctx.pause()
        (go, say_go), (ready, say_ready) = os.pipe(), os.pipe()
        if not os.fork():
            with pyroctx.session():
                before = pyroctx.enabled()
                os.write(say_ready, b"x"), os.read(go, 1)
                print(before, pyroctx.enabled())
        else:
            os.read(ready, 1), pyroctx.resume(), os.write(say_go, b"x"), os.wait()
    """
    assert job.run(source).stdout == "False True\n"


def test_a_killed_job_leaves_no_shared_memory(job):
    def segments_of(pid):
        with open("/proc/sysvipc/shm") as table:
            return [line for line in table if line.split()[4] == str(pid)]

    source = "import pyroctx; print(flush=True); input()"
    with job.start(source, tools="timer", stdin=subprocess.PIPE) as process:
        process.stdout.readline()
        assert len(segments_of(process.pid)) == 1
        process.kill()
    assert segments_of(process.pid) == []
