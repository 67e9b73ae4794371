"""Serve a running job's figures to Prometheus.

Each scrape reads the job's files, so the job does no work for it. Given an output folder, it serves
the newest run and every later one. It runs until Ctrl-C.
"""

import argparse
import contextlib
import errno
import time
from collections.abc import Callable
from pathlib import Path

from pyroctx.cli._shared import add_folder
from pyroctx.hooks import ConfigError
from pyroctx.support import numbers, terminal


def _whole(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        with contextlib.suppress(ValueError):
            if least <= (number := numbers.parse_whole(text)) <= most:
                return number
        raise argparse.ArgumentTypeError(f"{text!r} is no whole number from {least} to {most}.")

    return parse


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_folder(parser)
    add(
        "--port",
        type=_whole(0, 65535),
        default=9783,
        help="the port to listen on, or 0 for any free one (default: 9783)",
    )
    add(
        "--host",
        type=lambda text: text.strip().strip("[]"),
        default="127.0.0.1",
        help="the address to listen on (default: 127.0.0.1, for this machine only)",
    )
    add("--filter", metavar="REGEX", help="serve only the paths, such as solve/axpy, that match")
    add(
        "--max-series",
        metavar="N",
        type=_whole(10, 10**6),
        default=25000,
        help="serve at most this many series (default: 25000)",
    )
    add(
        "--buckets",
        type=int,
        choices=[1, 2, 4, 8, 16],
        default=8,
        help="how many buckets a histogram has for each doubling (default: 8)",
    )


def run(arguments: argparse.Namespace) -> int:
    try:
        import prometheus_client
    except ImportError:
        raise ConfigError("serve needs Prometheus's client: pip install 'pyroctx[serve]'") from None
    from pyroctx.reports import load, views
    from pyroctx.reports.metrics import prometheus
    from pyroctx.reports.metrics.follower import Follower
    from pyroctx.reports.metrics.store import Store
    from pyroctx.reports.read import runs
    from pyroctx.runtime import job

    a = arguments
    if not a.host:
        raise ConfigError("--host is empty. Give 127.0.0.1, or 0.0.0.0 for every address.")
    view = views.View.of(filter=a.filter)
    folder = Path(job.output_folder() if a.folder is None else a.folder).expanduser()
    try:
        what = f"serving {load.find(folder)}"
    except runs.NoRun:
        # A name that was typed may be a typo. The default may await a job that is starting.
        if not folder.is_dir() and (a.folder is not None or folder.exists()):
            raise
        what = f"waiting for a run in {folder}, to serve it"
    store = Store(a.max_series - prometheus.OWN_SERIES, a.buckets)
    registry = prometheus_client.CollectorRegistry()
    registry.register(prometheus.Scraper(Follower(folder, view, store), terminal.warn))
    try:
        server, _ = prometheus_client.start_http_server(a.port, a.host, registry)
    except (OSError, UnicodeError) as error:
        in_use = getattr(error, "errno", None) == errno.EADDRINUSE
        cause = "that port is in use" if in_use else getattr(error, "strerror", "it is no address")
        hint = " Choose another with --port." * in_use
        raise ConfigError(f"cannot listen on {a.host}, port {a.port}: {cause}.{hint}") from None
    host = f"[{a.host}]" if ":" in a.host else a.host
    terminal.warn(f"{what} at http://{host}:{server.server_port}/metrics")
    while True:
        time.sleep(3600)  # on Windows, Ctrl-C ends a sleep but not the wait for a lock
