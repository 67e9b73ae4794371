"""A transformer's training step, for the benchmarks of the gpu and memory tools."""

import contextlib
import time
from collections.abc import Callable
from typing import Any

Scope = Callable[[str], contextlib.AbstractContextManager[Any]]


def training(device: str = "cuda") -> Callable[[Scope, int], float]:
    """A function that trains for some steps, and returns the ms that one took.

    The model is small, so that on either device much of a step is the cost of its operators' calls.
    """
    import torch

    torch.manual_seed(0)
    width, batch_size, warm_up = (256, 8, 30) if device == "cuda" else (64, 2, 5)
    if device == "cpu":
        torch.set_num_threads(1)  # a pool's threads make the time vary by more than a tool costs
    layer = torch.nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 4, enable_nested_tensor=False).to(device)
    optimizer = torch.optim.AdamW(model.parameters())
    batch = torch.randn(batch_size, 64, width, device=device)

    def train(scope: Scope, steps: int) -> float:
        began = time.perf_counter()
        for _ in range(steps):
            with scope("step"):
                with scope("forward"):
                    loss = model(batch).square().mean()
                with scope("backward"):
                    loss.backward()
                with scope("optimizer"):
                    optimizer.step()
                    optimizer.zero_grad()
        getattr(torch, device).synchronize()
        return (time.perf_counter() - began) / steps * 1e3

    train(contextlib.nullcontext, warm_up)
    return train
