"""A real Prometheus scrapes `pyroctx serve`, and nothing else."""

import http.client
import json
import re
import socket
import subprocess
import sys
import time
import urllib.parse

import numpy as np
import pytest

SERVICE = """
    import asyncio, os, time, fastapi, pyroctx
    app = fastapi.FastAPI()

    @app.get("/work")
    async def work(ms: float):
        began = time.perf_counter()
        with pyroctx.region("GET /work"):
            pyroctx.count("tokens", 3)
            await asyncio.sleep(ms / 1000)
        return {"pid": os.getpid(), "seconds": time.perf_counter() - began}
"""


@pytest.fixture
def scraping(job, until, running, prometheus_programs):
    """Starts Prometheus, and returns a function that gives a query's (labels, value) pairs."""

    def start(served):
        target = {"targets": [urllib.parse.urlsplit(served.url).netloc]}
        settings = {"job_name": "job", "scrape_interval": "2s", "static_configs": [target]}
        config = job.write("prometheus.yml", json.dumps({"scrape_configs": [settings]}))
        command = [f"{prometheus_programs}/prometheus", f"--config.file={config}"]
        command += ["--web.listen-address=127.0.0.1:0", f"--storage.tsdb.path={job.folder}/data"]
        with (log := job.folder / "prometheus.log").open("w") as output:
            running(subprocess.Popen(command, stderr=output, env={}))
        listening = r'msg="Listening on".* address=(127\.0\.0\.1:[1-9]\d*)'
        address = until(lambda: re.search(listening, log.read_text()))[1]
        until(lambda: "ready to receive" in log.read_text())

        def query(text):
            url = f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': text})}"
            found = json.loads(served.get(url))["data"]["result"]
            return [(each["metric"], float(each["value"][1])) for each in found]

        return query

    return start


def test_quantiles_of_a_fastapi_service_match_the_clients_and_outlive_a_worker(
    job, until, running, serve, scraping
):
    pytest.importorskip("fastapi"), pytest.importorskip("uvicorn")
    job.write("service.py", SERVICE)
    job.output.mkdir()
    query = scraping(serve(job.output))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port, number = listener.getsockname()[1], listener.fileno()
        command = [sys.executable, "-m", "uvicorn", "service:app", "--fd", str(number)]
        command += ["--log-level", "error", "--limit-max-requests", "101"]
        timed, inside, workers = [], [], set()
        # Each worker exits after its share, and the next one takes over the socket.
        for share in np.random.default_rng(0).lognormal(np.log(25), 0.5, (2, 100)):
            options = job._arguments("timer", {"pass_fds": [number], "PYROCTX_RUN_ID": "service"})
            worker = running(subprocess.Popen(command, **options))
            for path in ["/docs", *(f"/work?ms={ms}" for ms in share)]:
                client = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
                began = time.perf_counter()
                client.request("GET", path)
                answer = client.getresponse().read()
                if path != "/docs":  # which only waits for the worker to start
                    timed.append(time.perf_counter() - began)
                    inside.append(json.loads(answer)["seconds"])
                    workers.add(json.loads(answer)["pid"])
                client.close()
            worker.wait(120)
    assert len(workers) == 2

    until(lambda: [n for _, n in query('pyroctx_processes{state="finished"}')] == [2])
    assert [n for _, n in query('pyroctx_timer_calls_total{path="GET /work"}')] == [200]
    assert [n for _, n in query('pyroctx_timer_counts_total{name="tokens"}')] == [600]
    assert query('resets({__name__="pyroctx_timer_duration_seconds_bucket"}[1h]) > 0') == []
    for share in (0.5, 0.9, 0.99):
        buckets = "sum by (le) (pyroctx_timer_duration_seconds_bucket)"
        [(_, seconds)] = query(f"histogram_quantile({share}, {buckets})")
        client, handler = (np.quantile(x, share, method="inverted_cdf") for x in (timed, inside))
        print(f"{share}: Prometheus {seconds:.5f}, handler {handler:.5f}, client {client:.5f}")
        # A bucket is 9% wide. The client also waits for HTTP, and we know for how long.
        assert seconds == pytest.approx(handler, rel=0.095)
        assert client - max(np.subtract(timed, inside)) <= seconds * 1.095
        assert seconds <= client * 1.095


def test_labels_stay_text_and_promtool_finds_no_fault(
    job, until, serve, scraping, prometheus_programs
):
    names = ['a"} 1\nevil{x="', "back\\slash\\n", "größe \U0001f600", "cr\r tab\t nul\0", "# EOF"]
    source = f"""
        import numpy, pyroctx
        for name in [*{names!r}, "x/y", "long" * 999 + "1" + "long" * 999, "long" * 1998]:
            with pyroctx.region(name):
                pyroctx.count(name[:50], numpy.ones(10).size)
        with pyroctx.region("x"), pyroctx.region("y"):
            pass
    """
    job.run(source, tools="timer,memory")
    served = serve(job.output, "--buckets", "1")
    job.command(f"{prometheus_programs}/promtool", "check", "metrics", input=served.get(served.url))
    query = scraping(served)
    paths = [labels["path"] for labels, _ in until(lambda: query("pyroctx_timer_calls_total"))]
    long = [path for path in paths if path.startswith("long")]
    assert {*paths} - {*long} == {*names, "x", "x/y", "x/y (2)"}
    assert len(long) == 2 and max(map(len, long)) < 510
    assert {labels["name"] for labels, _ in query("pyroctx_timer_counts_total")} > {*names}
