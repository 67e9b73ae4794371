"""What a driver says of its devices. Asking starts the driver, and creates no context."""

import ctypes
import re
from typing import Any

from pyroctx.connectors.gpu.driver import drivers
from pyroctx.connectors.gpu.driver.drivers import Driver


def architecture(driver: Driver, index: int) -> str:
    """A compute capability such as "9.0", or a target such as "gfx90a:sramecc+:xnack-"."""
    if driver.vendor is drivers.HIP:
        # No attribute gives it, and the struct has changed, but for the name at its start.
        struct = ctypes.create_string_buffer(1 << 14)
        driver.call("properties", struct, index)
        found = re.search(rb"gfx[0-9a-f]{3,}[\w:+-]*(?=\0)", struct.raw[256:])
        return found[0].decode() if found else "unknown"
    numbers = driver.vendor.attributes
    return ".".join(
        str(driver.integer("attribute", numbers[key], index)) for key in ("major", "minor")
    )


def _describe(driver: Driver, index: int) -> dict[str, Any]:
    name = ctypes.create_string_buffer(256)
    driver.call("name", name, len(name), index)
    values = {
        key: driver.integer("attribute", number, index)
        for key, number in driver.vendor.attributes.items()
        if key not in ("major", "minor")
    }
    largest = {
        f"max_{shape}": [values.pop(f"{shape}_{axis}") for axis in "xyz"]
        for shape in ("block", "grid")
    }
    return {
        "api": driver.vendor.name,
        "index": index,
        "name": name.value.decode(errors="backslashreplace"),
        "architecture": architecture(driver, index),
        "memory_bytes": driver.handle("memory", index).value or 0,
        **values,
        **largest,
    }


def devices(driver: Driver) -> list[dict[str, Any]]:
    driver.call("init", 0)
    return [_describe(driver, index) for index in range(driver.integer("count"))]
