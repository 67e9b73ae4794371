"""Timing each span with a pair of GPU events, on CUDA or HIP. The work is in pairs.c."""

from pathlib import Path

from pyroctx.connectors.gpu.driver.drivers import Driver
from pyroctx.hooks import Native


def describe(driver: Driver) -> Native:
    library = Path(__file__).with_name("libgpu_event_pairs.so")
    return Native(library, {"api": driver.vendor.name, **driver.settings()})
