"""The trace draws each count as its running total."""

import itertools
import json

import pytest


def test_perfetto_draws_the_running_total_of_all_threads(job, view):
    source = """
        import threading, pyroctx
        def work():
            for _ in range(10_000):
                pyroctx.count("tokens", 3)
        threads = [threading.Thread(target=work) for _ in range(2)]
        for call in [each.start for each in threads] + [each.join for each in threads]:
            call()
        with pyroctx.region("step"):
            for amount in (0.25, -2, 1e30, float("nan")):
                pyroctx.count('my "loss"', amount)
    """
    job.run(source, tools="trace")
    seen = view()
    counters = {name.removesuffix(" total"): values for name, values in seen.counters.items()}
    assert counters.pop("tokens") == list(range(3, 60_001, 3))  # more than one batch
    assert [*counters.values()] == [pytest.approx([*itertools.accumulate([0.25, -2, 1e30])])]
    assert [each.name for each in seen.slices] == ["step"]


def test_speedscope_and_hatchet_take_counts_of_any_unit(job):
    source = """
        import pyroctx
        with pyroctx.region("gemm"):
            pyroctx.count("flops", 2e9)
            pyroctx.count("bytes", 64)
        with pyroctx.region("other"):
            pass
    """
    job.run(source, tools="timer")
    profiles = json.loads(job.cli("export", "-f", "speedscope", "-o", "-").stdout)["profiles"]
    assert {(each["unit"], sum(each["weights"])) for each in profiles} > {
        ("none", 2e9),
        ("bytes", 64),
    }
    nodes = json.loads(job.cli("export", "-f", "hatchet", "-o", "-").stdout)
    assert 2e9 in [node["metrics"].get("count.flops") for node in nodes]
    assert '"heading":"flops","unit":"flops"' in job.cli("report", "--format", "html").stdout
