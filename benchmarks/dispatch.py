"""What parallel_for gains on two cores, and what a call of it costs."""

import argparse
import os
import timeit
from collections.abc import Callable
from unittest import mock

import numpy as np
from harness import Ratio, best, loop, show

from pyroctx import parallel_for

SIZE, TRIALS = 2_000_000, 30
CHUNK = 32_768  # the same in both spaces, so that the cache favours neither


def compute_bound(size: int, space: str) -> Callable[[], float]:
    x = np.random.default_rng(0).random(size)
    y = np.empty_like(x)

    def body(part: slice) -> None:
        y[part] = np.sin(np.cos(np.sin(x[part])))

    def ms() -> float:
        return 1e3 * timeit.timeit(
            lambda: parallel_for("sines", size, body, space=space, chunk=CHUNK), number=1
        )

    return ms


def measure(size: int = SIZE, trials: int = TRIALS) -> list[Ratio]:
    with mock.patch.dict(os.environ, OMP_NUM_THREADS="2"):
        ms = best({space: compute_bound(size, space) for space in ("serial", "threads")}, trials)
    names = {"parallel_for": parallel_for, "body": lambda part: None, "whole": slice(0, size)}
    ns = best(
        {
            "ours": loop(f"parallel_for('x', {size}, body, space='serial')", names, 1000),
            "call": loop("body(whole)", names, 10_000),
        },
        trials,
    )
    return [
        Ratio("`parallel_for`, two threads / serial", ms["threads"], ms["serial"], "ms", ">=", 1.7),
        Ratio("serial `parallel_for`, no tool / its body", ns["ours"], ns["call"], "ns", "<=", 10),
    ]


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError(f"use 1 or more, not {number}")
    return number


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=positive, default=SIZE, help="the length of the range")
    parser.add_argument("--trials", type=positive, default=TRIALS, help="the best one counts")
    show(measure(**vars(parser.parse_args())))
