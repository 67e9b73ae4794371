"""The service of soak.py. It has a route for each way in which a real one opens regions."""

import asyncio
import contextlib
import ctypes
import os
import threading
from collections.abc import AsyncIterator, Iterator

import numpy as np
from fastapi import FastAPI, HTTPException
from fastapi.responses import StreamingResponse

import pyroctx

app = FastAPI()
gpu = ctypes.CDLL(os.environ["SOAK_GPU"])


@pyroctx.region
def score(size: int) -> float:
    gpu.use_device(0)
    with pyroctx.kernel("norm"):
        pyroctx.count("flops", 2 * size)
        gpu.launch(b"norm", 1000, 0)
        return float(np.linalg.norm(np.ones(size)))


async def fetch(table: int) -> None:
    with pyroctx.region(f"table {table}"):
        await asyncio.sleep(0.001)


@app.get("/tasks/{number}")
async def tasks(number: int) -> float:
    with pyroctx.region(f"tenant {number % 12}"):
        waiting = pyroctx.range_start("queue")
        await asyncio.gather(fetch(0), fetch(1))
        pyroctx.range_stop(waiting)
        pyroctx.mark("fetched")
        return await asyncio.to_thread(score, 1000 + number % 5000)


@app.get("/pool/{number}")
def pool(number: int) -> float:
    with pyroctx.region("pool"):
        pyroctx.declare_metadata("last request", str(number))
        return score(20_000)


@app.get("/thread/{number}")
def new_thread(number: int) -> None:
    thread = threading.Thread(target=score, args=[100])
    thread.start()
    thread.join()


@pyroctx.region
def tokens() -> Iterator[bytes]:
    for _ in range(3):
        pyroctx.count("tokens", 1)
        yield b"token"


@app.get("/stream/{number}")
async def stream(number: int) -> StreamingResponse:
    """Starlette runs each step of a plain generator on any thread of its pool."""
    return StreamingResponse(tokens())


@pyroctx.region
async def endless() -> AsyncIterator[int]:
    while True:
        yield 0


@app.get("/trouble/{number}")
async def trouble(number: int) -> None:
    """Drops a generator halfway, cancels a task with a push open, and raises."""

    async def slow() -> None:
        pyroctx.range_push("never popped")
        await asyncio.sleep(60)

    with pyroctx.region("trouble"):
        await anext(endless())
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(slow(), 0.001)
        raise HTTPException(418)


@app.get("/profile/{number}")
def profile(number: int) -> None:
    """What an operator does now and then: a pause, and a session beside the running tools."""
    pyroctx.pause()
    score(100)
    pyroctx.resume()
    with pyroctx.session("timer", "trace") if pyroctx.enabled() else contextlib.nullcontext():
        score(100)
