"""The tree that `--instrument torch` makes of each program in torch_programs.py."""

import importlib.metadata
import importlib.util
import json
import os
import sys
from pathlib import Path

import pytest

if not importlib.util.find_spec("torch"):
    pytest.skip("could not import 'torch'", allow_module_level=True)

PROGRAMS = Path(__file__).with_name("torch_programs.py")
NAP_NS = 20e6
SAME_RESULTS = ["plain", "reentrant", "not_reentrant", "repeated", "penalty", "raises", "compiled"]
ON_ANY_DEVICE = [*SAME_RESULTS, "keeps_nothing", "two_threads", "two_devices", "overflows"]
ON_ANY_DEVICE += ["steps_in_backward", "parts_of_a_module", "own_checkpoint"]
ON_THE_CPU = ["validates", "validates_in_training_mode", "trains_in_evaluation_mode", "streams"]
ON_THE_CPU += ["has_workers", "fetches_on_a_thread", "distils", "adversarial", "closures"]
ON_THE_CPU += ["marked_inside", "marked_across", "marked_as_step", "temporary_modules"]
ON_THE_CPU += ["validates_on_training_data"]
ON_THE_CPU += ["compiled_optimizer"]  # last, since its last step lasts until the exit
HAS_PYTHON_DEVICES = tuple(map(int, importlib.metadata.version("torch").split(".")[:2])) >= (2, 10)

BALANCE = """
    import collections, pyroctx
    class Balance:
        @pyroctx.hookimpl
        def initialize(self):
            self.open = collections.defaultdict(list)
        @pyroctx.hookimpl
        def begin_region(self, path, thread_id):
            self.open[thread_id].append(path)
        @pyroctx.hookimpl
        def end_region(self, path, thread_id):
            assert self.open[thread_id].pop() == path
        @pyroctx.hookimpl
        def finalize(self):
            print("threads", len(self.open), "open", sum(map(len, self.open.values())))
"""


class Results:
    def __init__(self, job, device, names):
        def saved():
            return {name: json.loads((job.folder / f"{name}.json").read_text()) for name in names}

        job.command(sys.executable, PROGRAMS, *SAME_RESULTS, "marked_across", DEVICE=device)
        self.plain = {path.stem: json.loads(path.read_text()) for path in job.folder.glob("*.json")}
        job.write("balance.py", BALANCE)
        tools = "timer,trace,balance:Balance" + ",gpu" * (device == "cuda")
        options = ["--tools", tools, "--instrument", "torch"]
        done = job.cli(
            "run",
            *options,
            PROGRAMS,
            *names,
            DEVICE=device,
            PYROCTX_STRICT=1,
            PYTHONPATH=job.folder,
        )
        assert "Traceback" not in done.stderr, done.stderr
        self.report, self.returned, self.printed = job.report(), saved(), done.stdout

    def rows(self, *under):
        return {
            "/".join(row["path"][len(under) :]): row
            for row in self.report["rows"]
            if row["path"][: len(under)] == list(under)
            and len(row["path"]) > len(under)
            and row["kind"] == "region"
        }

    def calls(self, *under, depth=99):
        return {p: row["calls"] for p, row in self.rows(*under).items() if p.count("/") < depth}

    def counted(self, program, name):
        rows = self.rows(program).items()
        return {path: count for path, row in rows if (count := row.get(f"count.{name}"))}


@pytest.fixture(scope="module")
def on_cpu(new_job):
    names = [name for name in ON_ANY_DEVICE if name != "two_devices" or HAS_PYTHON_DEVICES]
    return Results(new_job(), "cpu", names + ON_THE_CPU)


@pytest.fixture(scope="module")
def on_gpu(new_job):
    if not os.path.exists("/dev/nvidiactl"):
        pytest.skip("needs an NVIDIA GPU")
    return Results(new_job(), "cuda", ON_ANY_DEVICE)


@pytest.fixture(params=["on_cpu", pytest.param("on_gpu", marks=pytest.mark.gpu)])
def results(request):
    return request.getfixturevalue(request.param)


def test_results_have_the_same_bits_and_nothing_is_kept_alive(results):
    for name in SAME_RESULTS:
        assert results.returned[name] == results.plain[name], name
    assert results.returned["keeps_nothing"] == [True] * 5
    assert not [row["path"] for row in results.report["rows"] if row.get("unclosed")]


def test_a_plugin_hears_each_threads_regions_end_in_turn(results):
    lines = [line.split() for line in results.printed.splitlines()]
    assert max(int(threads) for _, threads, _, _ in lines) > 1
    assert {left for *_, left in lines} == {"0"}


def test_a_step_holds_data_forward_backward_and_the_optimizer(results):
    parts = ["data", "Net", "backward", "optimizer.step"]
    assert results.calls("plain", depth=2) == {"step": 3} | {f"step/{each}": 3 for each in parts}
    rows = results.rows("plain")
    assert rows["step/data"]["total_ns"] >= 3 * NAP_NS
    inside = sum(rows[f"step/{each}"]["total_ns"] for each in parts)
    assert rows["step"]["total_ns"] == inside + rows["step"]["self_ns"]


@pytest.mark.parametrize("program", ["plain", "repeated"])
def test_backward_has_the_calls_of_forward(results, program):
    assert results.calls(program, "step", "backward", "Net") == results.calls(
        program, "step", "Net"
    )
    assert results.calls(program, "step", "backward", depth=1) == {"Net": 3}


@pytest.mark.parametrize("program", ["plain", "reentrant", "not_reentrant", "own_checkpoint"])
def test_the_work_of_backward_lands_in_its_module(results, program):
    rows = results.rows(program)
    for name, path in {"net": "Net", "first": "Net/first", "second": "Net/second"}.items():
        assert results.counted(program, name) == {f"step/backward/{path}": 3}
        assert rows[f"step/backward/{path}"]["self_ns"] >= 3 * NAP_NS
    assert rows["step/backward/Net"]["total_ns"] <= rows["step/backward"]["total_ns"]


@pytest.mark.parametrize("program", ["reentrant", "not_reentrant", "own_checkpoint"])
def test_a_checkpoint_recomputes_beside_its_module(results, program):
    assert results.calls(program, "step", "backward", depth=1) == {"Net": 3}
    assert results.calls(program, "step", "backward", "Net", "recompute") == {
        "second": 3,
        "second/second.fc": 3,
        "second/second.act": 3,
    }


def test_a_checkpointed_function_is_one_call_of_recompute(results):
    assert results.counted("parts_of_a_module", "between") == {
        "step/Net": 3,
        "step/backward/Net/recompute": 3,
    }
    assert results.calls("parts_of_a_module")["step/backward/Net/recompute"] == 3


def test_a_second_derivative_has_modules_too(results):
    assert results.counted("penalty", "first") == {
        "step/autograd.grad/Net/first": 1,
        "step/backward/Net/first": 1,
    }


def test_an_error_leaves_no_region_open(results):
    assert results.calls("raises", depth=2) == {
        "step": 1,
        "step/Net": 3,
        "step/backward": 2,
        "step/optimizer.step": 1,
    }
    assert results.counted("raises", "second") == {"step/backward/Net/second": 2}


@pytest.mark.parametrize("thread", ["one", "other"])
def test_threads_that_train_at_once_have_a_tree_each(results, thread):
    ((path, count),) = results.counted(thread, thread).items()
    assert (path.replace("#2", ""), count) == ("step/backward/Sequential/0", 3)
    assert results.calls(thread, depth=1) == {"step": 3}


def test_a_devices_thread_works_under_backward_and_leaves_while_it_waits(results):
    if "two_devices" not in results.returned:
        pytest.skip("this machine has no PyTorch with devices written in Python")
    assert results.returned["two_devices"] == 2  # threads
    assert results.counted("two_devices", "remote") == {"step/backward/Split/remote": 6}
    assert results.counted("two_devices", "local") == {"step/backward/Split/local": 3}
    rows = results.rows("two_devices", "step")
    assert rows["backward/Split/remote"]["calls"] == 3
    # A step has three turns, or two if the first thread stalls until its next node is ready.
    assert 6 < rows["backward/Split"]["calls"] <= 9
    assert 6 * NAP_NS <= rows["backward/Split/remote"]["total_ns"] <= rows["backward"]["total_ns"]


def test_compiling_is_a_row_and_the_model_keeps_its_name(results):
    assert results.calls("compiled", "step") == {
        "Maker": 3,
        "Maker/compile": 1,
        "backward": 3,
        "backward/Maker": 3,
        "optimizer.step": 3,
    }


def test_a_step_ends_where_the_optimizer_is_left_out_or_runs_in_backward(results):
    assert results.calls("overflows")["step"] == 3
    assert results.calls("overflows")["step/optimizer.step"] == 2
    assert results.calls("steps_in_backward")["step"] == 3
    assert results.calls("steps_in_backward")["step/backward/Linear/optimizer.step"] == 6


@pytest.mark.gpu
def test_kernels_stand_under_their_modules_and_add_up_to_the_step(on_gpu):
    rows = on_gpu.rows("plain")
    for block in ("first", "second"):
        for layer in ("fc", "act"):
            assert rows[f"step/backward/Net/{block}/{block}.{layer}"]["device_ns"] > 0
    parts = ["Net", "backward", "optimizer.step"]
    assert rows["step"]["device_ns"] >= sum(rows[f"step/{each}"]["device_ns"] for each in parts)


def test_validation_is_outside_the_step(on_cpu):
    assert on_cpu.calls("validates", depth=2) == {
        "data": 4,
        "Linear": 5,
        "MSELoss": 4,
        "step": 2,
        "step/data": 4,
        "step/Linear": 4,
        "step/backward": 4,
        "step/optimizer.step": 2,
    }
    # The first step is cut in two by validation, and its duration is that of both parts.
    assert on_cpu.rows("validates")["step"]["min_ns"] >= 2 * NAP_NS
    calls = on_cpu.calls("validates_in_training_mode")
    assert [calls[path] for path in ("step", "step/data", "data", "Linear")] == [4, 4, 6, 6]


def test_data_that_serves_both_ends_is_misjudged_only_once(on_cpu):
    calls = on_cpu.calls("validates_on_training_data")
    assert [calls[path] for path in ("step", "step/data", "data", "Linear")] == [6, 7, 5, 6]


def test_a_compiled_optimizer_ends_its_step(on_cpu):
    assert on_cpu.calls("compiled_optimizer")["step/Linear"] == 3
    assert on_cpu.calls("compiled_optimizer")["step"] + on_cpu.calls()["step"] == 3


def test_a_model_that_trains_in_evaluation_mode_has_steps_after_the_first(on_cpu):
    calls = on_cpu.calls("trains_in_evaluation_mode")
    assert [calls[path] for path in ("step", "step/Linear", "Linear")] == [4, 3, 1]


def test_each_batch_is_one_call_of_data(on_cpu):
    for program in ("streams", "has_workers"):
        assert on_cpu.calls(program, depth=1) == {"step": 3}
        assert on_cpu.calls(program)["step/data"] == 3
    assert on_cpu.calls(depth=1)["data"] == 3  # on the thread that fetches ahead
    assert on_cpu.calls("fetches_on_a_thread", depth=1) == {"step": 3}


def test_a_teacher_is_in_the_step_and_apart_from_the_student(on_cpu):
    assert on_cpu.calls("distils", depth=1) == {"step": 3}
    assert on_cpu.calls("distils", "step", depth=1) == dict.fromkeys(
        ["Block", "Block#2", "MSELoss", "backward", "optimizer.step"], 3
    )
    assert on_cpu.counted("distils", "student") == {"step/backward/Block#2": 3}


def test_modules_that_are_made_for_each_call_share_their_rows(on_cpu):
    calls = on_cpu.calls("temporary_modules", "step", "Sequential", "1", depth=1)
    assert calls == {"Softplus": 3, "Block": 3}


def test_a_step_lasts_until_its_last_optimizer(on_cpu):
    assert on_cpu.calls("adversarial", depth=1) == {"step": 3}
    assert on_cpu.calls("adversarial")["step/optimizer.step"] == 6


def test_a_closure_is_not_the_optimizers_time(on_cpu):
    closures = on_cpu.returned["closures"]
    assert on_cpu.counted("closures", "closure") == {"step": closures}
    assert on_cpu.calls("closures", "step", depth=2) == {
        "optimizer.step": 3,
        **dict.fromkeys(["Linear", "backward", "backward/Linear"], closures),
    }


def test_a_step_outlasts_the_regions_inside_it(on_cpu):
    assert on_cpu.calls("marked_inside", depth=3) == dict.fromkeys(
        ["step", "step/data", "step/iteration", "step/iteration/learn"], 3
    )
    assert on_cpu.rows()["marked_inside"]["count.after"] == 1


def test_a_step_takes_in_the_region_that_it_began_in(on_cpu):
    assert on_cpu.returned["marked_across"] == on_cpu.plain["marked_across"]
    assert on_cpu.calls("marked_across", depth=2) == {
        "forward": 1,
        "forward/step": 0,
        "step/forward": 2,
        "step": 3,
        "step/backward": 3,
        "step/update": 3,
    }


def test_the_programs_own_step_stands_for_ours(on_cpu):
    assert on_cpu.calls("marked_as_step", depth=2) == dict.fromkeys(
        ["step", "step/Linear", "step/backward", "step/optimizer.step"], 3
    )
