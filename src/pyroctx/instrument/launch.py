"""Starting a program with tools on. Whatever can be refused is refused before it starts."""

import contextlib
import dataclasses
import itertools
import os
import re
import resource
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from pyroctx.hooks.loading import selection, sources, toolset
from pyroctx.hooks.loading.place import Place
from pyroctx.hooks.loading.recorded import Recorded
from pyroctx.hooks.standalone import installation
from pyroctx.instrument import patterns, process, switch
from pyroctx.runtime import job
from pyroctx.runtime import process as runtime
from pyroctx.support import terminal, variables

_BOOTSTRAP = str(Path(__file__).parent.with_name("bootstrap"))
_PASSED_ON = {
    *(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1),
    *(signal.SIGUSR2, signal.SIGALRM, signal.SIGXCPU, signal.SIGURG, signal.SIGWINCH),
}
_FROM_KERNEL = 0x80  # Linux's SI_KERNEL: a terminal sent it, to the command as well


@dataclasses.dataclass
class Settings:
    """The command line's. What is None comes from the variables."""

    tools: list[str] | None
    output: str | None
    instrument: list[str] | None

    def export(self) -> list[str]:
        """Returns what is to be instrumented."""
        if self.tools is not None:
            os.environ[variables.TOOLS] = ",".join(map(variables.clean, self.tools))
        elif not variables.get(variables.TOOLS):
            os.environ[variables.TOOLS] = "timer"
        if self.output:
            os.environ[variables.OUTPUT] = os.path.abspath(os.path.expanduser(self.output))
        asked = self.instrument or [variables.get(variables.INSTRUMENT) or patterns.SCRIPT]
        entries = patterns.parse(asked, "--instrument" if self.instrument else variables.INSTRUMENT)
        switch.Instrumentation(entries)  # loads the instrumenters
        os.environ[variables.INSTRUMENT] = ",".join(entries) or "none"
        os.environ["_PYROCTX_LIBRARY"] = str(installation.BUS)  # pyroctx_marks.h loads it
        path = os.environ.get("PYTHONPATH")
        os.environ["PYTHONPATH"] = _BOOTSTRAP + (os.pathsep + path if path else "")
        return entries

    def check_tools(self, place: Place) -> toolset.Toolset:
        source = variables.TOOLS if self.tools is None else "--tools"
        tools = selection.select([os.environ[variables.TOOLS]], source, place.base)
        return toolset.Toolset(tools, place, warns=place.prints_warnings)


def become_python(arguments: Sequence[str], folder: str, settings: Settings) -> NoReturn:
    """The real interpreter takes over this process, so the program sees no difference."""
    settings.export()
    sys.path.append(folder)
    place = job.new_place(job.output_folder())
    place.first = False  # the program gives the warnings
    settings.check_tools(place)
    sys.stdout.flush()
    os.execv(sys.executable, [sys.executable, *arguments])


def command(words: Sequence[str], settings: Settings) -> int:
    """We stay, as the run's first process, so that all below us give one folder and one table."""
    entries = settings.export()
    place = job.join()
    sys.path.append(os.getcwd())
    tools = settings.check_tools(place)
    listening = contextlib.ExitStack()
    if variables.tools_wanted():
        sources.Source(sources.select("kokkos")).acquire(place)
        for source in tools.wanted_sources():
            getattr(source.plugin, "before_command", lambda: None)()
        listening = switch.Instrumentation(entries).listen(process.matches(place))
        runtime.register_rank(place)
        _warn_if_out_of_reach(words)
    with listening:
        status = _wait_for(words)
    if place.first and variables.tools_wanted():
        runtime.print_report(place, Recorded())
        process.warn_unmatched(place, entries)
    if status < 0:
        _die_of(-status)
    return status


def _warn_if_out_of_reach(words: Sequence[str]) -> None:
    """Of a Python in the command whose options keep our sitecustomize from running."""
    for at, word in enumerate(words):
        if re.fullmatch(r"python[\d.t]*", os.path.basename(word)):
            options = itertools.takewhile(lambda each: each.startswith("-"), words[at + 1 :])
            if option := next(filter(re.compile("-[bBdiOPqsuv]*[IES]").match, options), None):
                terminal.warn(f"`{word} {option}` gets no tools unless it imports pyroctx itself.")


def _wait_for(words: Sequence[str]) -> int:
    """The exit status, or minus the signal that ended it."""
    awaited = {signal.SIGCHLD, *_PASSED_ON}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it were ignored, none would come
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    child = subprocess.Popen(
        words,
        close_fds=False,  # an MPI launcher passes some
        preexec_fn=lambda: signal.pthread_sigmask(signal.SIG_SETMASK, mask),
    )
    while True:
        received = signal.sigwaitinfo(awaited)
        if received.si_signo != signal.SIGCHLD:
            if received.si_code != _FROM_KERNEL and received.si_pid != child.pid:
                os.kill(child.pid, received.si_signo)
        elif child.poll() is not None:
            while signal.sigtimedwait(awaited, 0):  # sent to both, so not meant for the table
                pass
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            return child.returncode


def _die_of(number: int) -> NoReturn:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # ours would replace the command's
    with contextlib.suppress(OSError):  # SIGKILL has no handler to reset
        signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    sys.exit(128 + number)
