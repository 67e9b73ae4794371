"""The helper process of a program with no Python in it, which start.c starts.

It chooses the tools, runs the Python ones on the events in a shared queue, and prints the table.
The messages on its socket, where a list is texts that each end in NUL:

    to the program    a greeting; the list of variables to set; the order of the tools; for each
                      tool, a list of its name, its library (none for a Python tool) and settings;
                      an empty list; the same for each native source; an empty list
    to the helper     that the tools have started; that they have finished; for each tool, its fault
                      counts, the path of its file, and the file itself unless it is on disk
    to the program    one byte if a tool raised in strict mode, or else none
"""

import contextlib
import filecmp
import os
import select
import signal
import socket
import struct
import sys
import traceback
from collections.abc import Iterable

from pyroctx.hooks import ConfigError, Run, _bus, kinds
from pyroctx.hooks.loading import compiler
from pyroctx.hooks.loading.place import Place
from pyroctx.hooks.loading.recorded import Recorded
from pyroctx.hooks.loading.tool import Tool
from pyroctx.hooks.loading.toolset import Toolset
from pyroctx.hooks.standalone.installation import BUS
from pyroctx.runtime import job, process
from pyroctx.support import terminal, variables

_SOCKET, _QUEUE = 3, 4
_SIZE = struct.Struct("=Q")
_SHORTEST_NAP, _LONGEST_NAP = 0.001, 0.02


class _Program:
    """The socket to the C program. Raises EOFError once the program is gone."""

    def __init__(self) -> None:
        self._socket = socket.socket(fileno=_SOCKET)

    def send(self, message: bytes) -> None:
        with contextlib.suppress(ConnectionError):
            self._socket.sendall(_SIZE.pack(len(message)) + message)

    def send_list(self, texts: Iterable[object]) -> None:
        encoded = (text if isinstance(text, bytes) else os.fsencode(str(text)) for text in texts)
        self.send(b"".join(text + b"\0" for text in encoded))

    def _read(self, size: int) -> bytes:
        read = bytearray()
        with contextlib.suppress(ConnectionError):
            while len(read) < size and (part := self._socket.recv(size - len(read))):
                read += part
        if len(read) < size:
            raise EOFError
        return bytes(read)

    def receive(self) -> bytes:
        return self._read(*_SIZE.unpack(self._read(_SIZE.size)))

    def is_done(self, timeout: float) -> bool:
        return bool(select.select([self._socket], [], [], timeout)[0])

    def keep_waiting(self) -> None:
        """Leave the socket open until we exit, so the program waits for plugins' exit handlers."""
        self._socket.detach()


class _RunOfProgram(Run):
    @property
    def pid(self) -> int:
        return int(sys.argv[2])


def _detach_from_program() -> None:
    """Outlive what ends the program, such as Slurm's signal, and hold none of its files."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, lambda *_: None)  # SIG_IGN would pass to a plugin's subprocesses
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    with contextlib.suppress(OSError):  # not on the one core that the program's thread is bound to
        os.sched_setaffinity(0, range(os.cpu_count() or 1))
    os.closerange(_QUEUE + 1, os.sysconf("SC_OPEN_MAX"))
    for descriptor in (_SOCKET, _QUEUE):
        os.set_inheritable(descriptor, False)
    sys.stdout = sys.stderr  # the same file already; this keeps their lines in order


def _describe(tool: Tool, python_tools: list[Tool], place: Place) -> list[object]:
    """What the program loads: a native library, or a proxy that sends the events here."""
    if tool.native:
        return [tool.name, tool.native.library, *tool.settings(place)]
    # The kinds to send, as bits: for begins and for ends. A tool's file holds the metadata.
    wanted = [bool(tool.columns) << kinds.NAMES.index("metadata"), 0]
    for kind, ends, _, _ in tool.hooks.calls():
        wanted[ends] |= 1 << kind
    proxy = ["index", python_tools.index(tool), "begins", wanted[0], "ends", wanted[1]]
    proxy += ["paths", int(tool.asks_for({"path", "row"}))]
    return [tool.name, "", *tool.settings(place), *proxy]


def _start(program: _Program) -> Toolset:
    if not filecmp.cmp(sys.argv[1], BUS, shallow=False):
        raise ConfigError(
            f"{sys.argv[1]} is not the library of the pyroctx in {sys.executable}."
            " Set PYROCTX_PYTHON to the Python that it is installed in."
        )
    before = os.environ.copy()
    sys.path.append(os.getcwd())  # for module:attr, but not ahead of installed packages
    place = job.join(program=int(sys.argv[2]))
    toolset = process.prepare([os.environ[variables.TOOLS]], variables.TOOLS, place)
    toolset.run = _RunOfProgram(place.folder, place.rank)
    _bus.pause()  # what happens in this process is no part of the program
    toolset.start()
    process.register_rank(place)
    python_tools = [tool for tool in toolset.tools if not tool.native]
    try:
        if python_tools:
            _bus.follow_program(_QUEUE)
    except OSError as error:
        message = f"cannot share memory for the events of Python tools: {error.strerror}."
        raise ConfigError(message) from None

    added = (pair for pair in os.environ.items() if before.get(pair[0]) != pair[1])
    program.send_list(text for pair in added if pair[0].startswith("_PYROCTX") for text in pair)
    program.send(compiler.Order([tool.hooks for tool in toolset.tools]).table())
    for group in (toolset.tools, [each for each in toolset.wanted_sources() if each.native]):
        for tool in group:
            program.send_list(_describe(tool, python_tools, place))
        program.send_list([])
    return toolset


def _listen(program: _Program, tools: "tuple[_bus.Tool, ...]") -> None:
    """Poll the queue. Waking us would cost the program a system call for each event."""
    nap = _SHORTEST_NAP
    while not program.is_done(nap):
        delivered = _bus.deliver_from_program(tools)
        nap = 0 if delivered else min(2 * nap or _SHORTEST_NAP, _LONGEST_NAP)
    while _bus.deliver_from_program(tools):
        pass


def _receive_recorded(program: _Program, tools: list[Tool]) -> Recorded:
    """Receive the native tools' files, and add the program's fault counts to Python tools."""
    recorded = Recorded()
    with contextlib.suppress(EOFError):  # killed; what is on disk still makes a table
        program.receive()
        for tool in tools:
            faults = memoryview(program.receive()).cast("Q").tolist()
            path, image = os.fsdecode(program.receive()), program.receive()
            if tool.handle:
                for fault, count in enumerate(faults):
                    _bus.add_faults(tool.handle, fault, count)
            else:
                recorded.add(tool.name, (path, image) if path else None, faults)
    return recorded


def _serve(program: _Program) -> None:
    toolset = _start(program)
    raised: list[BaseException] = []
    try:
        program.receive()
    except EOFError:  # it could not load a tool, and has said so
        toolset.finish()
        return
    try:
        if handles := tuple(tool.handle for tool in toolset.tools if tool.handle):
            _listen(program, handles)
    except BaseException as error:
        raised.append(error)
        terminal.write(traceback.format_exc())
    recorded = _receive_recorded(program, toolset.tools)
    try:
        toolset.finish(recorded)
    except BaseException as error:
        raised.append(error)
        terminal.write(traceback.format_exc())
    process.collect_and_print(toolset.place, recorded, prints=toolset.place.first)
    program.send(b"!" if raised else b"")


def main() -> None:
    _detach_from_program()
    program = _Program()
    program.send(b"")
    try:
        _serve(program)
    except ConfigError as error:
        terminal.warn(str(error))
    except BaseException:
        terminal.write(traceback.format_exc())
    program.keep_waiting()


if __name__ == "__main__":
    main()
