"""What the commands write to stdout."""

import os
import select
import signal
import subprocess
import sys


def test_a_command_that_is_suspended_in_a_write_loses_nothing(job):
    source = "import pyroctx\nfor n in range(1000):\n with pyroctx.region(f'r{n}'): pass"
    job.run(source, tools="timer")
    command = [sys.executable, "-m", "pyroctx", "report", job.output, "--format=html"]
    options = {"env": os.environ | {"PYTHONUNBUFFERED": "1"}, "bufsize": 0}
    whole, got = subprocess.check_output(command, **options), b""
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as process:
        while select.select([process.stdout], [], []):
            os.kill(process.pid, signal.SIGSTOP)
            os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            os.kill(process.pid, signal.SIGCONT)
            if not (part := process.stdout.read(16384)):
                break
            got += part
    assert (process.returncode, len(got)) == (0, len(whole)) and len(whole) > 100_000
