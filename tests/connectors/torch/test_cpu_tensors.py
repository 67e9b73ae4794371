"""The source `torch` on a real PyTorch, with no GPU. Importing it is slow, so each job is long."""

import importlib.util
import json

import pytest

if not importlib.util.find_spec("torch"):
    pytest.skip("could not import 'torch'", allow_module_level=True)


def by_path(holders):
    return {"/".join(each["path"]): each["bytes"] for each in holders}


def test_tensors_with_no_edit(job):
    source = """
        import multiprocessing, sys, threading, pyroctx
        assert "torch" not in sys.modules
        import torch

        def make(name, count):
            with pyroctx.region(name):
                kept[name] = torch.empty(count)

        kept = {}
        make("weights", 50_000_000)
        with pyroctx.region("temporaries"):
            for _ in range(3):
                kept["weights"][:1000].clone().view(10, 100)
        thread = threading.Thread(target=make, args=["thread", 2000])
        thread.start(), thread.join()
        child = multiprocessing.get_context("fork").Process(target=make, args=["child", 3000])
        child.start(), child.join()
        with pyroctx.region("shared"):
            kept["thread"].share_memory_()
        del kept["thread"]
        with pyroctx.region("too much"):
            try:
                torch.empty(1 << 50, dtype=torch.uint8)
            except RuntimeError as error:
                print(error)
        kept.clear()
    """
    done = job.run(source, tools="memory")
    assert "can't allocate memory" in done.stdout
    assert "PyTorch" not in done.stderr
    report = job.report()
    assert report["notes"] == []
    rows = {"/".join(row["path"]): row for row in report["rows"]}
    figures = {
        path: (rows[path]["allocated_bytes"], rows[path]["peak_bytes"], rows[path]["allocations"])
        for path in ("weights", "temporaries", "thread", "child", "shared")
    }
    assert figures == {
        "weights": (200_000_000, 200_000_000, 1),
        "temporaries": (12_000, 4000, 3),
        "thread": (8000, 8000, 1),
        "child": (12_000, 12_000, 1),
        "shared": (8000, 8000, 1),
    }
    parent = report["memory"]["processes"][0]
    assert parent["spaces"]["Host"]["blocks_at_peak"][0]["name"] == "torch"
    assert by_path(parent["spaces"]["Host mapped"]["held_at_peak"]) == {"shared": 8000}
    assert by_path(parent["held_at_end"]).keys() <= {"(outside regions)"}
    (failure,) = parent["out_of_memory"]
    assert (failure["space"], failure["path"]) == ("Host", ["too much"])
    assert failure["requested_bytes"] == 1 << 50
    assert by_path(failure["held_by"])["weights"] == 200_000_000


def test_a_training_step_against_torch_profiler(job):
    source = """
        import itertools, json, torch
        torch.set_num_threads(1)  # the profiler does not see other threads
        model = torch.nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)
        batch = torch.randn(4, 16, 32)
        import pyroctx

        def step():
            with pyroctx.region("step"):
                model(batch).square().mean().backward()
                model.zero_grad()

        step()
        with pyroctx.session("memory") as session:
            with torch.profiler.profile(profile_memory=True) as profile:
                step()
        profile.export_chrome_trace("trace.json")
        events = json.load(open("trace.json"))["traceEvents"]
        events = [each for each in events if each["name"] == "[memory]"]
        changes = [each["args"]["Bytes"] for each in sorted(events, key=lambda each: each["ts"])]
        made = [each for each in changes if each > 0]
        (row,) = (row for row in session.report() if row["path"][0] == "step")
        print(json.dumps([
            [row["allocated_bytes"], row["peak_bytes"], row["allocations"]],
            [sum(made), max(itertools.accumulate(changes)), len(made)],
        ]))
    """
    ours, theirs = json.loads(job.run(source).stdout)
    assert ours == theirs
    assert ours[2] > 50


def test_sessions_start_and_stop_and_any_plugin_can_listen(job):
    source = """
        import pyroctx

        class Listener:
            pyroctx_sources = ("torch",)

            @pyroctx.hookimpl
            def allocate(self, name, space, nbytes, path):
                print("+", name, space, nbytes, *path)

            @pyroctx.hookimpl
            def deallocate(self, nbytes):
                print("-", nbytes)

        with pyroctx.session(Listener()):
            pass
        import torch
        before = torch.empty(1)
        with pyroctx.session(Listener()), pyroctx.region("first"):
            outlives = torch.empty(2)
            del before
        with pyroctx.session(type("Deaf", (Listener,), {"pyroctx_sources": ()})()):
            torch.empty(3)
        with pyroctx.session(Listener()), pyroctx.region("second"):
            del outlives
            torch.empty(4)
    """
    done = job.run(source)
    assert done.stdout.splitlines() == ["+ torch Host 8 first", "+ torch Host 16 second", "- 16"]
    assert "pyroctx" not in done.stderr
