"""Every server here is started by a test, on a free port of the loopback address."""

import contextlib
import os
import re
import subprocess
import sys
import urllib.request

import pytest


class Served:
    def __init__(self, process):
        self.process = process
        self.greeting = process.stderr.readline()
        self.url = re.search(r"http://\S+", self.greeting)[0]
        self._counters = {}

    @staticmethod
    def get(url):
        """Past any proxy that the environment names."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(url, timeout=120) as answer:
            return answer.read().decode()

    def scrape(self):
        """Each sample's value, by name and then labels. Fails if any counter has fallen or gone."""
        from prometheus_client.parser import text_string_to_metric_families

        found, counters = {}, {}
        for family in text_string_to_metric_families(self.get(self.url)):
            for sample in family.samples:
                labels = {key: text for key, text in sample.labels.items() if key != "kind"}
                key = sample.name.removeprefix("pyroctx_"), *labels.values()
                assert key not in found
                found[key] = sample.value
                if family.type != "gauge":
                    counters[key] = sample.value
        assert [key for key, old in self._counters.items() if counters.get(key, -1) < old] == []
        self._counters = counters
        return found

    def said(self):
        self.process.terminate()
        return self.process.stderr.read()


@pytest.fixture
def running():
    """Takes a Popen, and ends it with the test."""

    def keep(process):
        stack.enter_context(process)
        stack.callback(process.kill)
        return process

    with contextlib.ExitStack() as stack:
        yield keep


@pytest.fixture
def serve(job, running):
    pytest.importorskip("prometheus_client")

    def start(*arguments):
        command = [sys.executable, "-m", "pyroctx", "serve", "--port", "0", *arguments]
        return Served(running(subprocess.Popen(command, **job._arguments(None, {}))))

    return start


@pytest.fixture(scope="session")
def prometheus_programs(root):
    command = [root / "tests/get-debian.sh", root / "build/prometheus", "prometheus"]
    env = os.environ | {"LD_PRELOAD": ""}  # apt's gpgv hangs under a preloaded sanitizer
    return subprocess.check_output(command, env=env, text=True, timeout=600).strip() + "/usr/bin"
