"""Idle time on a real NVIDIA GPU, against planted gaps and against torch.profiler."""

import json
import os
import textwrap

import pytest

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not os.path.exists("/dev/nvidiactl"), reason="needs an NVIDIA GPU"),
]

TRAINING = """
    import contextlib, json, time, pyroctx, torch
    spans = []
    @contextlib.contextmanager
    def timed(name):
        began = time.time_ns()
        with pyroctx.region(name):
            yield
        spans.append((name, began, time.time_ns()))
    class Stall(torch.autograd.Function):  # its backward runs on PyTorch's own thread
        forward = staticmethod(lambda context, x: x.clone())
        @staticmethod
        def backward(context, gradient):
            torch.cuda.synchronize(), time.sleep(0.03)
            return gradient
    model = torch.nn.Sequential(*(torch.nn.Linear(4096, 4096) for _ in range(4))).cuda()
    optimizer, batch = torch.optim.SGD(model.parameters(), 0.01), torch.ones(4096, 4096).cuda()
    side = torch.cuda.Stream()
    def train(steps):
        spans.clear()
        batch.add_(0), torch.cuda.synchronize()
        for _ in range(steps):
            with timed("data"):
                time.sleep(0.05)
            with timed("forward"):
                with torch.cuda.stream(side):
                    torch.cuda._sleep(10_000_000)
                loss = model[2:](Stall.apply(model[:2](batch))).sum()
            with timed("backward"):
                loss.backward()
            with timed("update"):
                optimizer.step(), optimizer.zero_grad(), torch.cuda.synchronize()
    def idle_in_spans(works):
        idle, busy_until = dict.fromkeys([*(name for name, *_ in spans), "all"], 0), None
        for start, end in sorted(works):
            if busy_until and start > busy_until:
                idle["all"] += start - busy_until
                for name, began, ended in spans:
                    idle[name] += max(0, min(start, ended) - max(busy_until, began))
            busy_until = max(busy_until or 0, end)
        return idle
    train(2)
"""


def idle_times(job, source):
    """Those that the program printed, and those of its report."""
    pytest.importorskip("torch")
    program = textwrap.dedent(TRAINING) + textwrap.dedent(source)
    done = job.run(program, timeout=120, PYROCTX_OUTPUT_DIR=job.output)
    report = job.report()
    print(done.stdout, job.cli("report", "--kind", "region").stdout)
    assert report["notes"] == []
    (device,) = report["gpu"]["devices"]
    rows = {row["path"][0]: row["device_idle_ns"] for row in report["rows"] if not row["path"][1:]}
    return json.loads(done.stdout), rows | {"all": device["idle_ns"]}


def test_idle_time_is_that_of_torch_profilers_trace(job):
    """The two cannot share CUPTI, so each sees its own steps. This needs the GPU to itself."""
    source = """
        with pyroctx.session("gpu"):
            train(15)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            train(15)
        events = profile.profiler.kineto_results.events()
        works = [e for e in events if e.device_type() == torch.autograd.DeviceType.CUDA]
        print(json.dumps(idle_in_spans((each.start_ns(), each.end_ns()) for each in works)))
    """
    theirs, ours = idle_times(job, source)
    for name in ("all", "data", "backward"):
        assert ours[name] == pytest.approx(theirs[name], rel=0.05), name
    assert ours["data"] == pytest.approx(15 * 50e6, rel=0.05)
    assert ours["backward"] >= 15 * 30e6  # it also waits for its own launches
    assert ours["update"] < ours["all"] / 20


def test_idle_time_is_that_of_the_same_runs_records_with_graphs_and_a_deep_queue(job):
    source = """
        works, to_epoch = [], time.time_ns() - time.monotonic_ns()
        class Listener:
            @pyroctx.hookimpl
            def device_work(self, time_ns, elapsed_ns):
                works.append((time_ns + to_epoch, time_ns + to_epoch + elapsed_ns))
        x, graph = torch.zeros(1000, device="cuda"), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for _ in range(50):
                x.add_(1), torch.cuda._sleep(100_000)
        with pyroctx.session("gpu", Listener()):
            train(3)
            with timed("queued"):
                for _ in range(400):
                    graph.replay()
                torch.cuda._sleep(1_000_000_000), time.sleep(0.3), torch.cuda.synchronize()
            with timed("launches"):
                for _ in range(30_000):
                    x.add_(1)
            with timed("replays"):
                for _ in range(10):
                    graph.replay(), torch.cuda.synchronize(), time.sleep(0.02)
                graph.replay(), torch.cuda.synchronize()
        print(json.dumps(idle_in_spans(works)))
    """
    theirs, ours = idle_times(job, source)
    assert {name: ours[name] for name in theirs} == pytest.approx(theirs, rel=0.01, abs=10**6)
    assert ours["replays"] >= 10 * 20e6


def test_work_from_a_pause_is_not_taken_for_idle_time(job):
    """The first pause detaches CUPTI, and its resume waits for the device."""
    source = """
        with pyroctx.session("gpu"), pyroctx.region("paused"):
            batch.add_(0), torch.cuda.synchronize()
            pyroctx.pause(), torch.cuda._sleep(2_000_000_000), pyroctx.resume()
            batch.add_(0), torch.cuda.synchronize()
        print("{}")
    """
    assert idle_times(job, source)[1]["paused"] < 200e6
