"""List the CUDA and HIP devices, and time an empty kernel on each."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

import pyroctx
from pyroctx.hooks import Unavailable, build
from pyroctx.support import terminal, variables

if TYPE_CHECKING:
    from pyroctx.connectors.gpu.driver.drivers import Driver

Device = dict[str, Any]

_FORMAT_VERSION = 1
_WARM_LAUNCHES = 1000
_PROPERTIES = {
    "name": "name",
    "architecture": "architecture",
    "memory_bytes": "global memory",
    "l2_bytes": "L2 cache",
    "registers_per_block": "registers per block",
    "shared_bytes_per_block": "shared memory per block",
    "multiprocessors": "multiprocessors",
    "threads_per_multiprocessor": "threads per multiprocessor",
    "threads_per_block": "threads per block",
    "warp_size": "warp size",
    "clock_khz": "clock",
    "max_block": "largest block",
    "max_grid": "largest grid",
}
_CLOCKS = {
    "launch": "host clock, launch",
    "launch_and_wait": "host clock, launch and wait",
    "event_pair": "event pair",
    "device_record": "device's own record",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", type=str.lower, choices=["table", "json"], default="table")
    parser.add_argument(
        "--latency",
        action="store_true",
        help="time an empty kernel of 1 block x 1,024 threads: no kernel can be faster",
    )


def _device_records(driver: Driver, index: int) -> list[int]:
    """As the gpu tool reads them. Apart from the other clocks, which CUPTI would slow."""
    from pyroctx.connectors.gpu.driver import latency

    records = []

    class Records:
        @pyroctx.hookimpl
        def device_work(self, name: str, time_ns: int, elapsed_ns: int) -> None:
            if name == latency.NAME.decode():
                records.append((time_ns, elapsed_ns))

    with pyroctx.session("gpu", Records()):
        kernel = latency.EmptyKernel(driver, index)
        for _ in range(1 + _WARM_LAUNCHES):
            kernel.launch(events=False)
    return [elapsed_ns for _, elapsed_ns in sorted(records)]


def _summary(times: list[int]) -> dict[str, int] | None:
    import statistics

    if len(times) < 3:
        return None
    first, *warm = times
    low, *_, high = statistics.quantiles(warm, n=10, method="inclusive")
    return {
        "first_ns": first,
        "min_ns": min(warm),
        "p10_ns": round(low),
        "median_ns": round(statistics.median(warm)),
        "p90_ns": round(high),
        "max_ns": max(warm),
    }


def _add_latencies(driver: Driver, devices: list[Device]) -> None:
    from pyroctx.connectors.gpu.driver import drivers, latency

    timed = [latency.measure(driver, each["index"], _WARM_LAUNCHES) for each in devices]
    for device, times in zip(devices, timed, strict=True):
        if driver.vendor is drivers.CUDA:
            times["device_record"] = _device_records(driver, device["index"])
        device["latency"] = {clock: _summary(times.get(clock, [])) for clock in _CLOCKS}


def _survey(with_latency: bool) -> tuple[list[Device], list[str]]:
    """The devices, and a sentence for each vendor that has none."""
    from pyroctx.connectors.gpu.driver import drivers, properties

    path = variables.get(drivers.DRIVER_VARIABLE)
    given = drivers.given(path) if path else None
    devices, notes = [], []
    for vendor in [given.vendor] if given else drivers.ALL:
        try:
            driver = given or drivers.find(vendor)
            if not (found := properties.devices(driver)):
                notes.append(f"{vendor.name}: {driver.path} has no device.")
            devices += found
            if with_latency:
                _add_latencies(driver, found)
        except Unavailable as error:
            notes.append(f"{vendor.name}: {error}.")
        except drivers.DriverError as error:
            notes.append(f"{vendor.name}: in {driver.path}, {error}.")
    return devices, notes


def _cell(key: str, value: Any) -> str:
    if isinstance(value, list):
        return " x ".join(f"{size:,}" for size in value)
    if key == "clock_khz":
        return f"{value / 1000:,.0f} MHz"
    if "_bytes" in key:
        unit, size = ("MiB", 2**20) if value >= 2**20 else ("KiB", 2**10)
        return f"{value / size:,.0f} {unit}"
    return terminal.printable(value) if isinstance(value, str) else f"{value:,}"


def _lines(device: Device) -> list[str]:
    from pyroctx.reports import units
    from pyroctx.reports.render import table

    rows = [[label, _cell(key, device[key])] for key, label in _PROPERTIES.items()]
    lines = table.grid(rows, left=(0, 1))
    if "latency" in device:
        keys = list(device["latency"]["launch"])
        rows = [["empty kernel, by", *map(units.heading, keys)]]
        for clock, label in _CLOCKS.items():
            times = device["latency"][clock]
            rows.append([label, *(units.duration(times[key]) if times else "-" for key in keys)])
        lines += ["", *table.grid(rows, left=(0,))]
    return [f"{device['api']} device {device['index']}", *(f"  {line}".rstrip() for line in lines)]


def run(arguments: argparse.Namespace) -> int:
    import json

    build.require_c("devices")
    devices, notes = _survey(arguments.latency)
    if arguments.format == "json":
        print(json.dumps({"format_version": _FORMAT_VERSION, "devices": devices, "notes": notes}))
    else:
        print("\n\n".join("\n".join(_lines(each)) for each in devices) or "No GPU was found.")
    failed = arguments.latency and any("latency" not in each for each in devices)
    if failed or not devices:
        terminal.warn("\npyroctx: ".join(notes))
    return int(failed)
