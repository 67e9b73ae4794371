"""Findings on a real NVIDIA GPU."""

import json
import os

import pytest

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not os.path.exists("/dev/nvidiactl"), reason="needs an NVIDIA GPU"),
]

SOURCE = """
    import json, time, pyroctx, torch
    from pyroctx import region
    large, small = torch.ones(8192, 8192, device="cuda"), torch.ones(8, device="cuda")
    def gaps():
        with region("augment"): time.sleep(0.1)
        with region("train"): (large @ large).sum().item()
    def launches():
        for _ in range(10_000): small.add_(1)
    def busy():
        with region("train"): (large @ large @ large @ large).sum().item()
    found = {}
    for step in (gaps, launches, busy):
        step()
        with pyroctx.session("timer", "gpu") as session:
            for _ in range(15):
                with region("step"): step()
        found[step.__name__] = session.report().findings
    print(json.dumps(found))
"""


def test_gaps_and_tiny_kernels_are_told_apart_and_a_busy_device_gets_no_finding(job):
    pytest.importorskip("torch")
    found = json.loads(job.run(SOURCE).stdout)
    idle = {name: [e for e in each if e["kind"] == "gpu_idle"] for name, each in found.items()}
    (gaps,), (launches,) = idle["gaps"], idle["launches"]
    assert gaps["path"] == ["step", "augment"] and "overlap that work" in gaps["text"], found
    assert launches["path"] == ["step"] and "graphs" in launches["text"], found
    assert idle["busy"] == [], found


def test_input_that_is_a_slow_copy_is_not_blamed_on_storage(job):
    pytest.importorskip("torch")
    source = """
        import time, pyroctx, torch
        host, device = torch.ones(2**26), torch.ones(2**26, device="cuda")
        with pyroctx.session("timer", "gpu") as session:
            for _ in range(50):
                with pyroctx.region("step"):
                    with pyroctx.region("data"): time.sleep(0.01), device.copy_(host)
        print(session.report().findings)
    """
    said = job.run(source).stdout
    assert "pinned memory" in said and "faster storage" not in said, said
