"""`pyroctx devices` on the stand-ins."""

import json

import pytest


@pytest.mark.parametrize(
    ("vendor", "architecture", "warp_attribute", "record"),
    [("cuda", f"{75 << 10}.{76 << 10}", 10, 800), ("hip", "gfx90a:sramecc+:xnack-", 87, None)],
)
def test_devices_and_their_latency(job, standins, vendor, architecture, warp_attribute, record):
    variables = {"PYROCTX_GPU_DRIVER": standins[vendor], "PYROCTX_GPU_CUPTI": standins[vendor]}
    done = job.cli("devices", "--latency", "--format", "JSON", **variables)
    first, second = json.loads(done.stdout)["devices"]
    assert (first["name"], first["architecture"]) == ("Stand-in 0", architecture)
    assert (second["memory_bytes"], second["warp_size"]) == (81 << 30, warp_attribute << 10)
    latency = second["latency"]
    assert (latency["event_pair"]["first_ns"], latency["event_pair"]["median_ns"]) == (5000, 800)
    assert 0 < latency["launch"]["median_ns"] < latency["launch_and_wait"]["median_ns"]
    assert (latency["device_record"] or {}).get("p90_ns") == record
    assert done.stderr == ""
    assert not job.output.exists()

    table = job.cli("devices", "--latency", **variables).stdout
    assert f"{vendor.upper()} device 1" in table
    assert "82,944 MiB" in table and "5.00 us" in table
