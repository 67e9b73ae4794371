"""The gpu tool and `--instrument torch` on a Hugging Face Llama and on ResNet-50.

It needs an NVIDIA GPU, transformers and torchvision, and downloads nothing. Two processes can
differ by more than the costs that are measured here, so each model has one, in which the sides
take turns.
"""

import contextlib
import dataclasses
import json
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from gpu_step import as_torch_profiled, cuda_devices, kernels, launches_of
from harness import Ratio, output, show

import pyroctx
from pyroctx.instrument import switch

Step = Callable[[], None]
STEPS = 10  # that are compared with torch.profiler's
TURNS, TURN_STEPS = 30, 4
# A turn must hold several of the duty's periods. A host-bound step can take 25 ms in one second and
# 40 ms in the next, so it takes minutes for the means to settle.
DUTY_SECONDS, DUTY_TURNS = 12, 10


def llama(torch: Any) -> tuple[Any, Callable[[], Any]]:
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        hidden_size=1024, intermediate_size=2816, num_hidden_layers=8, num_attention_heads=16
    )
    with torch.device("cuda"):
        model = LlamaForCausalLM(config).to(torch.bfloat16)
        tokens = torch.randint(config.vocab_size, (4, 512))
    return model, lambda: model(input_ids=tokens, labels=tokens, use_cache=False).loss


def resnet(torch: Any) -> tuple[Any, Callable[[], Any]]:
    from torchvision.models import resnet50

    with torch.device("cuda"):
        model = resnet50()
        images, classes = torch.randn(32, 3, 224, 224), torch.randint(1000, (32,))
    return model, lambda: torch.nn.functional.cross_entropy(model(images), classes)


MODELS = {"Llama": llama, "ResNet-50": resnet}


def step_of(name: str) -> Step:
    import torch

    torch.manual_seed(0)
    model, loss = MODELS[name](torch)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)

    def step() -> None:
        loss().backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def train(step: Step, steps: int = STEPS) -> float:
    """The ms that a step took."""
    import torch

    began = time.perf_counter()
    for _ in range(steps):
        step()
    torch.cuda.synchronize()
    return (time.perf_counter() - began) / steps * 1e3


@contextlib.contextmanager
def instrumented(*tools: str) -> Iterator[pyroctx.session]:
    """As `pyroctx run --instrument torch` does for a whole process."""
    instrumentation = switch.Instrumentation(["torch"])
    with pyroctx.session(*tools) as session:
        instrumentation.start()
        try:
            yield session
        finally:
            instrumentation.stop()


def row_of(report: Any, *path: str) -> Any:
    return next(row for row in report if row["path"] == [*path])


def instrumenter_cost(step: Step) -> tuple[float, float]:
    """A step's ms, instrumented and plain. The host's speed drifts, so each turn is compared with
    the plain turns on either side of it."""
    ratios, plain = [], [train(step, TURN_STEPS)]
    for _ in range(TURNS):
        with instrumented("timer"):
            train(step, 2)  # it names each module once
            ours = train(step, TURN_STEPS)
        train(step, 1)
        plain.append(train(step, TURN_STEPS))
        ratios.append(ours / statistics.mean(plain[-2:]))
    return statistics.median(ratios) * statistics.median(plain), statistics.median(plain)


def duty_cost(step: Step, steps: int) -> tuple[float, float, float]:
    """A step's ms with the duty and with no tool, and its device time by the duty's figures."""
    marked = pyroctx.region("step")(step)
    ours, plain = [], [train(marked, steps // 2)]
    for _ in range(DUTY_TURNS):
        with mock.patch.dict(os.environ, PYROCTX_GPU_DUTY="5%"):
            with pyroctx.session("timer", "gpu") as session:
                ours.append(train(marked, steps))
        plain.append(train(marked, steps // 2))
    report = session.report()
    if attached := [note for note in report.notes if "stays attached" in note]:
        sys.exit(attached[0])
    row = row_of(report, "step")
    return statistics.mean(ours), statistics.mean(plain), row["device_per_call_ns"] / 1e6


def backward_by_module(report: Any) -> tuple[float, float]:
    """The ms on the device, of all of backward and of its modules."""
    below = [row for row in report if row["path"][:-1] == ["step", "backward"]]
    modules = sum(row["device_ns"] for row in below if row["kind"] != "gpu")
    return row_of(report, "step", "backward")["device_ns"] / 1e6, modules / 1e6


def ratios_of(name: str) -> list[Ratio]:
    import torch

    step = step_of(name)
    train(step)
    cost = instrumenter_cost(step)
    *duty, sampled_ms = duty_cost(step, round(DUTY_SECONDS * 1e3 / cost[1]))
    with instrumented("timer", "gpu") as session:
        train(step)
    report = session.report()
    with torch.profiler.profile() as profile:  # last, since it keeps CUPTI
        train(step)
    (ours, our_ms), (theirs, their_ms) = launches_of(report), as_torch_profiled(profile)
    if kernels(ours) != kernels(theirs):
        sys.exit(f"{name}: the kernels' counts differ:\n{ours - theirs}\n{theirs - ours}")
    backward, in_modules = backward_by_module(report)
    peer = "torch.profiler"
    return [
        Ratio(f"{name}: device work / {peer}", ours.total(), theirs.total(), "", "~", 1),
        Ratio(f"{name}: device time / {peer}", our_ms, their_ms, "ms", "~", 1.01),
        Ratio(
            f"{name}: backward's device time with no module / all of it",
            *(backward - in_modules, backward, "ms", "<=", 0.1),
        ),
        Ratio(f"{name}: a step, `--instrument torch` / plain", *cost, "ms", "<=", 1.05),
        Ratio(f"{name}: a step, a duty of 5% / no tool", *duty, "ms", "<=", 1.02),
        Ratio(
            f"{name}: a step's device time, a duty of 5% / in full",
            *(sampled_ms, our_ms / STEPS, "ms", "~", 1.03),
        ),
    ]


def measure() -> list[Ratio]:
    if not cuda_devices("gpu_models"):
        return []
    found = []
    for name in MODELS:
        text = output([sys.executable, Path(__file__).resolve(), name])
        found += [Ratio(**each) for each in json.loads(text.splitlines()[-1])]
    return found


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps([*map(dataclasses.asdict, ratios_of(sys.argv[1]))]))
    else:
        show(measure())
