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


def test_a_rare_checkpoint_is_not_taken_for_slow_launches(job, run):
    source = """
        for step in range(1, 17):
            with region("step"):
                gpu.launch(b"gemm", 60_000_000, 0), time.sleep(0.06)
                if step % 5 == 0:
                    with region("checkpoint"): time.sleep(0.3)
    """
    run(source)
    (found,) = job.findings("gpu_idle").values()
    if found["path"] == ["step"]:  # the machine stalled the steps too
        rows = job.rows()
        assert rows["step/checkpoint"]["device_idle_ns"] < 0.67 * rows["step"]["device_idle_ns"]
    else:
        assert found["path"] == ["step", "checkpoint"] and "overlap that work" in found["text"]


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
