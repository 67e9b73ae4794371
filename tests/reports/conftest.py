"""Run folders written from docs/formats.md, for exact figures and for hosts that we do not have."""

import contextlib
import io
import itertools
import json
import os
import shutil
import signal
import struct
import subprocess
import sys
import textwrap
import time

import pytest

import pyroctx.reports
from pyroctx.cli import main

KINDS = {name: number for number, name in enumerate(pyroctx.reports.KINDS)} | {"future": 999}
TIMER = (
    "calls:sum total_ns:sum min_ns:min max_ns:max _squares:real open:sum _open_since:sum"
    " unclosed:sum"
)
GPU = (
    "_launches:sum _calls:sum _pair_ns:sum device_ns:tree _shortest:min _longest:max _squares:real"
)
UPTIME = 10**15  # of the made-up hosts; nothing like this machine's


def _record(kind, body):
    body += bytes(-len(body) % 8)
    return struct.pack("<II", 8 + len(body), kind) + body


def _about(key, value):
    key, value = key.encode(), value.encode()
    return _record(1, struct.pack("<II", len(key), len(value)) + key + value)


class Written:
    """A path is "a/b" or a tuple of names, and "b:for" gives a kind."""

    def __init__(self, folder):
        self.folder = folder
        self._pids = itertools.count(100)
        folder.mkdir(parents=True)

    def __fspath__(self):
        return str(self.folder)

    def file(self, format, columns, rows, *, pid=None, finished=True, version=1, more=(), **run):
        """`rows` has the packed values for each path, and `more` further records' types and bodies.

        Paths get the ids 2, 3 and so on.
        """
        run = {"tool": format, "host": "node1", "rank": 0, "ranks": None, "filter": {}} | run
        records = [_about("format", format), _about("columns", columns)]
        if "behalf_of" in run:
            run["pid"] = run.pop("behalf_of")
        records.append(_about("run", json.dumps(run)))
        ids = {(): 0}
        for path, values in rows.items():
            path = tuple(path.split("/")) if isinstance(path, str) else path
            for prefix in (path[:n] for n in range(1, len(path) + 1) if path[:n] not in ids):
                name, _, kind = prefix[-1].rpartition(":")
                name, kind = (name, kind) if name and kind in KINDS else (prefix[-1], "region")
                new = ids[prefix] = len(ids) + 1
                text = name.encode()
                records.append(_record(2, struct.pack("<II", new, len(text)) + text))
                fields = new, ids[prefix[:-1]], new, KINDS[kind], 0
                records.append(_record(3, struct.pack("<IIIHH", *fields)))
            records.append(_record(4, struct.pack("<II", ids[path], 1) + values))
        records += itertools.starmap(_record, more)
        body, pid = b"".join(records), pid or next(self._pids)
        times = UPTIME - 3600 * 10**9, time.time_ns() - UPTIME, UPTIME * finished
        header = struct.pack("<8sIIQQQqQ72x", b"PYROCTX", 2, version, 128 + len(body), pid, *times)
        file = self.folder / f"{run['tool']}.{run['host']}.{pid}.0.pyroctx"
        file.write_bytes(header + body)
        return file

    def timer(self, calls, open_for=None, **keywords):
        """`calls` has each path's durations in ms, and `open_for` its open call's age in s."""
        rows, open_for = {}, open_for or {}
        for path in calls | open_for:
            ns = [round(ms * 1e6) for ms in calls.get(path, [])]
            least = min(ns, default=2**64 - 1) ^ 2**64 - 1
            since = UPTIME - round(open_for[path] * 1e9) if path in open_for else 0
            ended = len(ns), sum(ns), least, max(ns, default=0), sum(each**2 for each in ns)
            rows[path] = struct.pack("<qqQQdqqq", *ended, path in open_for, since, 0)
        return self.file("timer", TIMER, rows, **{"finished": not open_for} | keywords)

    def sums(self, format, columns, rows, **keywords):
        """`rows` has a tuple of whole numbers for each path."""
        packed = {path: struct.pack(f"<{len(row)}q", *row) for path, row in rows.items()}
        return self.file(format, columns, packed, **keywords)

    def gpu(self, kernel, ns, **keywords):
        """One launch."""
        row = struct.pack("<4q2Qd", 1, 0, 0, ns, ns ^ 2**64 - 1, ns, ns**2)
        return self.file("gpu", GPU, {kernel: row}, **keywords)


@pytest.fixture(scope="session")
def written(tmp_path_factory):
    """Makes a new run's folder at each call, in an output folder of its own unless one is given."""
    numbers = itertools.count(1)
    return lambda output=None: Written(
        (output or tmp_path_factory.mktemp("written")) / f"run{next(numbers)}"
    )


@pytest.fixture(scope="session")
def cli(findings_apart):
    """The command, in this process: for tests that call it hundreds of times."""

    def call(*arguments, status=0):
        arguments = [str(getattr(each, "folder", each)) for each in arguments]
        out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", newline=""), io.StringIO()
        on_sigterm = signal.getsignal(signal.SIGTERM)
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            try:
                code = main(arguments)
            except SystemExit as error:
                code = error.code
            finally:
                signal.signal(signal.SIGTERM, on_sigterm)
        out.seek(0)
        printed = out.read()
        assert status in (None, code), f"status {code}\n{printed[:2000]}{err.getvalue()}"
        return findings_apart(subprocess.CompletedProcess(arguments, code, printed, err.getvalue()))

    return call


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a package of one module for this test, with entry points such as a="Reader"."""
    numbers = itertools.count()

    def install(group, source, **points):
        module = f"third_party_{next(numbers)}"
        about = tmp_path / "site" / f"{module}-1.dist-info"
        about.mkdir(parents=True)
        (about / "METADATA").write_text(f"Name: {module}\nVersion: 1")
        lines = (f"{name} = {module}:{target}" for name, target in points.items())
        (about / "entry_points.txt").write_text("\n".join([f"[pyroctx.{group}]", *lines]))
        (about.parent / f"{module}.py").write_text(textwrap.dedent(source))
        os.utime(about.parent, ns=(time.time_ns(),) * 2)  # importlib.metadata caches by this time
        monkeypatch.syspath_prepend(about.parent)
        return about.parent

    yield install
    for name in [name for name in sys.modules if name.startswith("third_party_")]:
        del sys.modules[name]


@pytest.fixture(scope="session")
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not chromium or not driver:
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    flags = "headless enable-unsafe-swiftshader disable-quic no-first-run window-size=1400,1100"
    flags += " disable-background-networking disable-component-update disable-sync"
    for flag in flags.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        browser.implicitly_wait(20)
        yield browser


class Page:
    """One of our pages, open in the browser."""

    def __init__(self, browser):
        self.browser = browser
        self.js = browser.execute_script

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return self.js(script, selector)

    def wait(self, condition):
        from selenium.webdriver.support.wait import WebDriverWait

        return WebDriverWait(self.browser, 60, 0.02).until(lambda _: condition())

    def settle(self):
        """Until the page has drawn what a resize or a scroll asked for."""
        for _ in range(3):
            self.browser.execute_async_script("requestAnimationFrame(arguments[0])")

    def look(self, width=1400, dark=False):
        size = {"width": width, "height": 1000, "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [scheme]})
        self.settle()

    def point(self, selector, x, y, click=False):
        """Moves the real mouse to a point in the element. Returns the tooltip's lines."""
        script = """
            const [element, x, y] = [document.querySelector(arguments[0]), ...arguments[1]];
            scrollBy(0, element.getBoundingClientRect().top + y - innerHeight / 2);
            const { left, top } = element.getBoundingClientRect();
            return { x: left + x, y: top + y };
        """
        place = self.js(script, selector, [x, y])
        self.settle()
        for kind in ["mouseMoved", *["mousePressed", "mouseReleased"] * click]:
            button = {} if kind == "mouseMoved" else {"button": "left", "clickCount": 1}
            event = {"type": kind, **place, **button}
            self.browser.execute_cdp_cmd("Input.dispatchMouseEvent", event)
        return self.texts("#tooltip:not([hidden]) > div")

    def press(self, *keys):
        """To whatever has the focus. A key is a text, or a name such as "ARROW_UP"."""
        from selenium.webdriver import ActionChains, Keys

        ActionChains(self.browser).send_keys(*(getattr(Keys, k, k) for k in keys)).perform()


@pytest.fixture
def open_page(browser, cli, tmp_path):
    """Runs a command such as ("report", run) with `-o`, and opens the page that it writes."""
    numbers = itertools.count()

    def load(*command, status=0):
        file = tmp_path / f"page{next(numbers)}.html"
        cli(*command, "-o", file, status=status)
        page = Page(browser)
        page.look()
        browser.get(file.as_uri())
        page.settle()
        return page

    browser.get_log("browser")
    yield load
    Page(browser).look()  # for the browser's next user
    # A script's error is logged, as is each fetch, which the page's policy forbids.
    assert [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"] == []
