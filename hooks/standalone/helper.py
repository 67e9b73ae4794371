"""The helper process of a program with no Python in it, which hooks/bus/standalone.c starts.

It chooses the tools, runs the Python ones on the events in a shared ring, and prints the table.
The messages on its socket, where a list is texts that each end in NUL:

    to the program    a greeting; the list of variables to set; the order of the tools; for each
                      tool, a list of its name, its library (none for a Python tool) and settings
    to the helper     that the tools have started; that they have finished; for each tool, its fault
                      counts, the path of its file, and the file itself unless it is on disk
    to the program    one byte if a tool raised in strict mode, or else none
"""

import contextlib
import ctypes
import filecmp
import os
import select
import signal
import socket
import struct
import sys
import traceback
from collections.abc import Iterable

from pyroctx.hooks import ConfigError, Run, _bus
from pyroctx.hooks.loading import compiler
from pyroctx.hooks.loading.tool import Tool
from pyroctx.hooks.loading.toolset import Recorded, Toolset
from pyroctx.hooks.standalone.installation import BUS
from pyroctx.runtime import job, launchers, process
from pyroctx.support import terminal, variables

_SOCKET, _RING = 3, 4
_SIZE = struct.Struct("=Q")
_SHORTEST_NAP, _LONGEST_NAP = 0.001, 0.02


class _Program:
    """The socket to it. Raises EOFError once the program is gone."""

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
        """Until this process is gone, so that it also waits for what plugins do at exit."""
        self._socket.detach()


class _RunOfProgram(Run):
    @property
    def pid(self) -> int:
        return int(sys.argv[2])


class _Ring:
    def __init__(self, tools: list[Tool]) -> None:
        self._bus = ctypes.PyDLL(str(BUS), use_errno=True)
        if not self._bus.pyroctx_bus_ring_create(_RING):
            cause = os.strerror(ctypes.get_errno())
            raise ConfigError(f"cannot share memory for the events of Python tools: {cause}.")
        rows = [_address(tool.row) for tool in tools]
        self._rows = (ctypes.c_void_p * len(rows))(*rows)

    def deliver(self) -> bool:
        """Whether there was anything."""
        delivered = bool(self._bus.pyroctx_bus_ring_deliver(self._rows))
        _bus.raise_held()
        return delivered


def _address(capsule: object) -> int:
    unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return int(unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"pyroctx.tool.1"))


def _keep_apart() -> None:
    """Outlive what ends the program, such as Slurm's signal, and hold none of its files."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, lambda *_: None)  # SIG_IGN would pass to a plugin's subprocesses
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    with contextlib.suppress(OSError):  # not on the one core that the program's thread is bound to
        os.sched_setaffinity(0, range(os.cpu_count() or 1))
    os.closerange(_RING + 1, os.sysconf("SC_OPEN_MAX"))
    for descriptor in (_SOCKET, _RING):
        os.set_inheritable(descriptor, False)
    sys.stdout = sys.stderr  # the same file already; this keeps their lines in order


def _stand_in(tool: Tool, index: int) -> list[object]:
    """The settings of the row that sends a Python tool's events here."""
    kinds = [0, 0]
    for kind, ends, _, _ in tool.hooks.calls():
        kinds[ends] |= 1 << kind
    return ["index", index, "begins", kinds[0], "ends", kinds[1], "fences", int(tool.needs_fences)]


def _start(program: _Program) -> tuple[Toolset, _Ring | None]:
    if not filecmp.cmp(sys.argv[1], BUS, shallow=False):
        raise ConfigError(
            f"{sys.argv[1]} is not the library of the pyroctx in {sys.executable}."
            " Set PYROCTX_PYTHON to the Python that it is installed in."
        )
    before = os.environ.copy()
    sys.path.append(os.getcwd())  # for module:attr, but not ahead of installed packages
    launchers.stand_in_for(int(sys.argv[2]))
    place = job.join()
    toolset = process.prepare([os.environ[variables.TOOLS]], variables.TOOLS, place)
    toolset.run = _RunOfProgram(place.folder, place.rank)
    # A native tool runs in the program. Here it has only its initialize and finalize.
    libraries = {tool: tool.native.library for tool in toolset.tools if tool.native}
    settings = {tool: tool.settings(place) for tool in toolset.tools}
    for tool in libraries:
        tool.native = None
    _bus.pause()  # what happens in this process is no part of the program
    toolset.start()
    ring = _Ring(toolset.tools) if toolset.tools - libraries.keys() else None

    added = (pair for pair in os.environ.items() if before.get(pair[0]) != pair[1])
    program.send_list(text for pair in added if pair[0].startswith("_PYROCTX") for text in pair)
    program.send(compiler.Order([tool.hooks for tool in toolset.tools]).table())
    for index, tool in enumerate(toolset.tools):
        more = [] if tool in libraries else _stand_in(tool, index)
        program.send_list([tool.name, libraries.get(tool, ""), *settings[tool], *more])
    return toolset, ring


def _listen(program: _Program, ring: _Ring) -> None:
    """The program wakes nobody, since a system call would cost it more than the event."""
    nap = _SHORTEST_NAP
    while not program.is_done(nap):
        nap = 0 if ring.deliver() else min(2 * nap or _SHORTEST_NAP, _LONGEST_NAP)
    while ring.deliver():
        pass


def _receive_recorded(program: _Program, tools: list[Tool]) -> Recorded:
    recorded = Recorded()
    with contextlib.suppress(EOFError):  # killed; what is on disk still makes a table
        program.receive()
        for tool in tools:
            faults = memoryview(program.receive()).cast("Q").tolist()
            path, image = os.fsdecode(program.receive()), program.receive()
            recorded.add(tool.name, (path, image) if path else None, faults)
    return recorded


def _serve(program: _Program) -> None:
    toolset, ring = _start(program)
    raised: list[BaseException] = []
    try:
        program.receive()
    except EOFError:  # it could not load a tool, and has said so
        toolset.finish()
        return
    try:
        if ring:
            _listen(program, ring)
    except BaseException as error:
        raised.append(error)
        terminal.write(traceback.format_exc())
    recorded = _receive_recorded(program, toolset.tools)
    try:
        toolset.finish()
    except BaseException as error:
        raised.append(error)
        terminal.write(traceback.format_exc())
    recorded.warn_of_losses()
    process.conclude(toolset.place, recorded, prints=toolset.place.first)
    program.send(b"!" if raised else b"")


def main() -> None:
    _keep_apart()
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
