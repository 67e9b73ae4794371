"""The finding gpu_idle, on the stand-in for the driver."""

import re

import pytest


def test_host_work_between_the_kernels(job, run):
    source = """
        paused = 0
        for _ in range(10):
            with region("step"):
                with region("augment"):
                    began = time.perf_counter()
                    time.sleep(0.15)
                    paused += (time.perf_counter() - began) * bool(_)
                with region("train"):
                    gpu.launch(b"gemm", 5_000_000, 0), time.sleep(0.005)
        print(paused)
    """
    paused = float(run(source, "timer,gpu,resources").stdout)
    found = job.findings("gpu_idle")
    assert found.keys() == {"step/augment"}
    text = found["step/augment"]["text"]
    assert float(re.search(r"idle for (\S+) s ", text)[1]) == pytest.approx(paused, rel=0.15)
    assert "overlap that work" in text


def test_launches_that_take_longer_than_their_kernels(job, run):
    source = """
        for _ in range(10):
            with region("step"):
                for part in ("forward", "backward", "update"):
                    with region(part):
                        for _ in range(10):
                            gpu.launch(b"add", 1_000_000, 0), time.sleep(0.004)
    """
    run(source, "gpu")
    found = job.findings("gpu_idle")
    assert found.keys() == {"step"} and "torch.compile" in found["step"]["text"]


def test_a_host_that_sleeps_while_the_device_works_loses_nothing(job, run):
    source = """
        with region("train"):
            gpu.launch(b"gemm", 100 * 20_000_000, 0)
            for _ in range(10):
                with region("step"), region("data"):
                    time.sleep(0.06)
            gpu.launch(b"gemm", 1000, 0)
    """
    run(source, "timer,gpu,resources")
    assert job.findings("gpu_idle") == {}
