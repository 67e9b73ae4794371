"""As sitecustomize, this takes from Python what it does not have on Windows."""

# The standard library picks its POSIX ways as it is imported, and must be left with them.
import asyncio  # noqa: F401
import ctypes.util  # noqa: F401
import mmap
import os
import select
import signal
import sys
import tempfile  # noqa: F401
import time

GONE = {
    os: """fork forkpty register_at_fork uname getuid geteuid getgid getegid getsid getpgid killpg
        sysconf sched_getaffinity sched_setaffinity pread pwrite posix_fallocate statvfs mkfifo
        getloadavg O_NONBLOCK O_CLOEXEC O_NOFOLLOW RTLD_GLOBAL RTLD_NOLOAD RTLD_LAZY RTLD_NOW""",
    select: "poll epoll",
    signal: """SIGHUP SIGQUIT SIGKILL SIGPIPE SIGUSR1 SIGUSR2 SIGALRM SIGCHLD SIGWINCH alarm
        pthread_sigmask sigwaitinfo setitimer""",
    time: "clock_gettime clock_gettime_ns CLOCK_BOOTTIME CLOCK_MONOTONIC tzset",
    mmap: " ".join(name for name in dir(mmap) if name.startswith(("MADV_", "MAP_", "PROT_"))),
}
for module, names in GONE.items():
    for name in names.split():
        delattr(module, name)
for name in ("fcntl", "grp", "pwd", "resource", "termios", "tty", "pty"):
    sys.modules[name] = None


def refuse_linux(event, arguments):
    if event in ("open", "os.listdir", "os.scandir"):
        if str(arguments[0]).startswith(("/proc/", "/sys/")):
            raise FileNotFoundError(2, "No such file or directory", arguments[0])
    elif event == "ctypes.dlopen" and arguments[0]:
        raise FileNotFoundError(f"Could not find module {arguments[0]!r}")


sys.addaudithook(refuse_linux)
