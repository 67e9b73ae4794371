"""What `timer` adds to JAX's quickest calls, beside the same calls with no tool."""

import time

from harness import Ratio, best, show

import pyroctx

CALLS = 100_000  # long enough to use up the allowance that a session starts with


def measure() -> list[Ratio]:
    import jax

    add = jax.jit(lambda x: x + 1)
    first = add(jax.numpy.ones(4))

    def calls() -> float:
        x, began = first, time.perf_counter_ns()
        with pyroctx.region("calls"):
            for _ in range(CALLS):
                x = add(x)
            x.block_until_ready()
        return (time.perf_counter_ns() - began) / CALLS

    def timed() -> float:
        with pyroctx.session("timer"):
            calls()
            return calls()

    ns = best({"plain": calls, "timer": timed}, rounds=5)
    why = "The cost is the same for each call, and shows only where the call does no work."
    return [
        Ratio(
            "a tiny `jit` call, `timer` / no tool", ns["timer"], ns["plain"], "ns", "<=", 1.03, why
        )
    ]


if __name__ == "__main__":
    show(measure())
