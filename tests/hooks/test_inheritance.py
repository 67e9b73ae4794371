"""PYROCTX_INHERIT: tasks and work for threads nest under the region that made them."""

import asyncio
import concurrent.futures
import socket

import pytest

import pyroctx
from pyroctx import range_pop, range_push, region


@pytest.fixture
def inherit(monkeypatch):
    monkeypatch.setenv("PYROCTX_INHERIT", "1")


@region("model")
def model():
    assert (range_push("layer"), range_pop()) == (0, 0)


@region("fetch")
async def fetch():
    await asyncio.sleep(0.02)


async def request(name):
    with region(name):
        await asyncio.gather(fetch(), fetch())
        await asyncio.to_thread(model)
        await asyncio.get_running_loop().run_in_executor(None, model)


async def two_requests():
    await asyncio.gather(request("a"), request("b"))


def test_by_default_each_starts_at_the_top(calls):
    with pyroctx.session() as session:
        asyncio.run(two_requests())
    assert calls(session) == {"a": 1, "b": 1, "fetch": 4, "model": 4, "model/layer": 4}


def test_tasks_and_their_threads_nest(inherit, rows):
    with pyroctx.session() as session, region("serve"):
        asyncio.run(two_requests())
    got = rows(session)
    below = {"": 1, "/fetch": 2, "/model": 2, "/model/layer": 2}
    assert {path: row["calls"] for path, row in got.items()} == {
        "serve": 1,
        **{f"serve/{name}{rest}": count for name in "ab" for rest, count in below.items()},
    }
    assert all(0 <= row["self_ns"] <= row["total_ns"] for row in got.values())


def test_an_executors_thread_keeps_nothing_of_the_last_work(inherit, calls):
    with pyroctx.session() as session, concurrent.futures.ThreadPoolExecutor(1) as pool:
        with region("first"):
            pool.submit(model).result()
        with region("second"):
            assert list(pool.map(lambda _: model(), range(2))) == [None, None]
        pool.submit(model).result()
        assert pool.submit(dict, function=1, fn=2).result() == {"function": 1, "fn": 2}
    counted = calls(session)
    assert [counted[f"{above}model"] for above in ("first/", "second/", "")] == [1, 2, 1]


def test_a_task_may_outlive_the_region_that_made_it(inherit, calls):
    async def main():
        with region("start"):
            task = asyncio.create_task(fetch())
        with region("later"):
            await task

    with pyroctx.session() as session:
        asyncio.run(main())
    assert calls(session) == {"start": 1, "start/fetch": 1, "later": 1}


def test_a_hook_gets_the_parents_id(inherit):
    class Ids:
        seen = {}

        @pyroctx.hookimpl
        def begin_region(self, name, span_id, parent_id):
            self.seen.setdefault(name, set()).add((span_id, parent_id))

    with pyroctx.session(Ids):
        asyncio.run(request("a"))
    ((outer, none),) = Ids.seen["a"]
    assert not none and {parent for _, parent in Ids.seen["fetch"] | Ids.seen["model"]} == {outer}


def test_trio_and_its_threads(inherit, calls):
    trio = pytest.importorskip("trio")

    async def main():
        with region("request"):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(region("child")(trio.sleep), 0)
                nursery.start_soon(trio.to_thread.run_sync, model)

    with pyroctx.session() as session:
        trio.run(main)
    assert calls(session).keys() == {
        *("request", "request/child", "request/model", "request/model/layer")
    }


def test_gevent(inherit, calls):
    gevent = pytest.importorskip("gevent")
    with pyroctx.session() as session:
        with region("request"):
            child = gevent.spawn(model)
        child.get()
    assert calls(session).keys() == {"request", "request/model", "request/model/layer"}


def test_a_later_session_inherits_nothing_from_an_earlier_one(inherit, calls):
    async def main():
        with pyroctx.session(), region("earlier"):
            task = asyncio.create_task(fetch())
        with pyroctx.session() as session:
            await task
        return session

    assert calls(asyncio.run(main())) == {"fetch": 1}


@pytest.mark.parametrize(("value", "path"), [(" Yes ", "a/fetch"), ("0", "fetch"), ("", "fetch")])
def test_the_value_as_people_type_it(monkeypatch, calls, value, path):
    monkeypatch.setenv("PYROCTX_INHERIT", value)
    with pyroctx.session() as session:
        asyncio.run(request("a"))
    assert calls(session)[path] == 2


def test_a_bad_value_fails_at_start_up(job):
    done = job.run("import pyroctx; print('ran')", tools="timer", PYROCTX_INHERIT="x", status=None)
    assert done.returncode and not done.stdout and "PYROCTX_INHERIT" in done.stderr


def test_one_request_of_a_fastapi_service_is_one_tree(job):
    httpx = pytest.importorskip("httpx")
    pytest.importorskip("uvicorn")
    listening = socket.create_server(("127.0.0.1", 0))
    server = job.start(
        f"""
        import asyncio, socket, time
        import fastapi, uvicorn
        from pyroctx import region

        app = fastapi.FastAPI()

        @app.middleware("http")
        async def around(request, call_next):
            with region(request.url.path):
                return await call_next(request)

        @region("connect")
        def database():
            yield "connection"

        @region("fetch")
        async def fetch():
            await asyncio.sleep(0.02)

        @app.get("/predict")
        @region("predict")
        async def predict():
            await asyncio.gather(fetch(), fetch())
            await asyncio.to_thread(region("model")(time.sleep), 0.01)

        @app.get("/rows")
        @region("rows")
        def rows(connection: str = fastapi.Depends(database)):
            time.sleep(0.01)

        server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
        app.get("/stop")(lambda: setattr(server, "should_exit", True))
        server.run([socket.socket(fileno={listening.fileno()})])
        """,
        tools="timer",
        PYROCTX_INHERIT=1,
        pass_fds=[listening.fileno()],
    )
    url = f"http://127.0.0.1:{listening.getsockname()[1]}"
    with listening, httpx.Client(base_url=url, trust_env=False, timeout=120) as client:
        with concurrent.futures.ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(client.get, ["/predict", "/rows"] * 10))
        client.get("/stop")
    said = server.communicate(timeout=120)[1]
    assert {answer.status_code for answer in answers} == {200} and server.returncode == 0, said
    assert job.calls() == {
        "/predict": 10,
        "/predict/predict": 10,
        "/predict/predict/fetch": 20,
        "/predict/predict/model": 10,
        "/rows": 10,
        "/rows/connect": 10,
        "/rows/rows": 10,
        "/stop": 1,
    }
