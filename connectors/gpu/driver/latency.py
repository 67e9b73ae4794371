"""An empty kernel of 1 block x 1,024 threads, and its timing from the host."""

import ctypes
import time
from pathlib import Path

from pyroctx.connectors import libraries
from pyroctx.connectors.gpu.driver import drivers, properties
from pyroctx.connectors.gpu.driver.drivers import Driver, DriverError

NAME = b"pyroctx_empty"
_PTX = b".version 6.0\n.target sm_50\n.address_size 64\n.visible .entry %b() { ret; }\n" % NAME
_HIP = b'extern "C" __attribute__((global)) void %b() {}\n' % NAME
_SHAPE = (1, 1, 1, 1024, 1, 1)


def compile_for_hip(runtime: str, architecture: str) -> bytes:
    """hiprtc was a part of the runtime, and has become a library beside it."""
    candidates = [Path(runtime), *sorted(Path(runtime).parent.glob("libhiprtc.so*"))]
    path = libraries.first_with(["hiprtcCompileProgram"], candidates)
    if not path:
        raise DriverError(f"found no libhiprtc.so beside {runtime} to compile the empty kernel")
    library = ctypes.CDLL(path)

    def call(name: str, *arguments: object) -> None:
        if error := library[name](*arguments):
            raise DriverError(f"{name} gave error {error} for {architecture}")

    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    flags = (ctypes.c_char_p * 1)(f"--offload-arch={architecture}".encode())
    call("hiprtcCreateProgram", ctypes.byref(program), _HIP, b"empty.hip", 0, None, None)
    call("hiprtcCompileProgram", program, len(flags), flags)
    call("hiprtcGetCodeSize", program, ctypes.byref(size))
    code = ctypes.create_string_buffer(size.value)
    call("hiprtcGetCode", program, code)
    return code.raw


class EmptyKernel:
    """Newly loaded, so that its next launch is a first one. It makes the device current."""

    def __init__(self, driver: Driver, index: int) -> None:
        self._driver = driver
        driver.call("set_context", driver.handle("retain_context", index))
        code = _PTX
        if driver.vendor is drivers.HIP:
            code = compile_for_hip(driver.path, properties.architecture(driver, index))
        function = driver.handle("get_function", driver.handle("load_module", code), NAME)
        self._arguments = (function, *map(ctypes.c_uint, (*_SHAPE, 0)), None, None, None)
        self._events = [driver.timing_event() for _ in range(2)]
        # The events' own first use is not the kernel's.
        for event in self._events:
            driver.call("event_record", event, None)
        driver.call("wait", None)

    def launch(self, events: bool) -> dict[str, int]:
        """Nanoseconds until the launch returns, until the kernel is known to be done and, with
        `events`, between an event on each side of it. The events add to the second figure.
        """
        driver, arguments, now = self._driver, self._arguments, time.perf_counter_ns
        record, launch, wait = map(driver.function, ("event_record", "launch", "wait"))
        begin, end = self._events
        if events:
            record(begin, None)
        began = now()
        error = launch(*arguments)
        launched = now()
        if events:
            record(end, None)
        wait_error = wait(None)
        done = now()
        driver.check("launch", error)
        driver.check("wait", wait_error)
        times = {"launch": launched - began, "launch_and_wait": done - began}
        if events:
            ms = ctypes.c_float()
            driver.call("event_elapsed", ctypes.byref(ms), begin, end)
            times["event_pair"] = round(ms.value * 1e6)
        return times


def measure(driver: Driver, index: int, warm: int) -> dict[str, list[int]]:
    """For each clock, the first launch and then the warm ones."""
    kernel = EmptyKernel(driver, index)
    times = {clock: [first] for clock, first in kernel.launch(events=True).items()}
    for _ in range(warm):
        for clock, taken in (kernel.launch(events=True) | kernel.launch(events=False)).items():
            times[clock].append(taken)
    return times
