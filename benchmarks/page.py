"""The web page: its size, and how fast it opens, zooms and searches with 50,000 paths in Chromium.

PLOTLY_PYTHON is the path of a Python with a pyroctx whose page Plotly drew, such as that of
commit 17e66c9. Without it, that peer is left out.
"""

import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from harness import ROOT, Ratio, best, output, show
from selenium import webdriver

PATHS = """
import pyroctx
for a in range(50):
    with pyroctx.region(f"package.stages.Stage{a}.run"):
        for b in range(37):
            with pyroctx.region(f"package.models.Model{a}_{b}.fit"):
                for c in range(26):
                    with pyroctx.region(f"package.kernels.step{a}_{b}.function{c}"):
                        sum(range(20_000 // (1 + a) // (1 + c)))
"""
# Each time ends once the browser has drawn the next frame.
DRAWN = "requestAnimationFrame(() => setTimeout(() => arguments[0](performance.now() - start)));"
OPENED = "const start = 0;" + DRAWN
ZOOM = """
    const boxes = document.getElementById("boxes");
    const { left, top } = boxes.getBoundingClientRect();
    const start = performance.now();
    boxes.dispatchEvent(new MouseEvent("click", { clientX: left + 2, clientY: top + 10 }));
"""
SEARCH = """
    const input = Object.assign(document.getElementById("search"), { value: "%s" });
    const start = performance.now();
    input.dispatchEvent(new Event("input"));
"""
SOUGHT = ("function7", "e", "stage3./function25")  # many paths, all of them, and a few


def chromium() -> webdriver.Chrome:
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = "headless window-size=1400,1100 no-first-run disable-background-networking"
    for flag in flags.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


def page_of(run: Path, name: str, python: str = sys.executable) -> Path:
    page = run.with_name(f"{name}.html")
    output([python, "-m", "pyroctx", "report", run, "-o", page])
    return page


def record(run: Path, tools: str, *arguments: object) -> Path:
    output([sys.executable, *arguments], PYROCTX_TOOLS_LIBS=tools, PYROCTX_OUTPUT_DIR=str(run))
    return run


def measure() -> list[Ratio]:
    with tempfile.TemporaryDirectory() as name, chromium() as browser:
        solver = record(Path(name, "solver"), "timer,memory", ROOT / "examples/poisson.py")
        size = page_of(solver, "solver").stat().st_size / 1e3
        large = record(Path(name, "large"), "timer", "-c", PATHS)
        pages = {"ours": page_of(large, "ours")}
        if baseline := os.getenv("PLOTLY_PYTHON"):
            pages["peer"] = page_of(large, "peer", baseline)

        def opening(page: Path) -> float:
            browser.get("about:blank")
            browser.get(page.as_uri())
            return float(browser.execute_async_script(OPENED))

        def after_opening(action: str, witness: str, expected: str) -> float:
            """The first use in a fresh page, when no script is warm."""
            opening(pages["ours"])
            time = float(browser.execute_async_script(action + DRAWN))
            assert expected in browser.find_element("id", witness).text
            return time

        def median(*arguments: str) -> float:
            return statistics.median(after_opening(*arguments) for _ in range(3))

        opens = best({name: lambda page=page: opening(page) for name, page in pages.items()}, 3)
        zoom = median(ZOOM, "crumbs", "Stage")
        search = max(median(SEARCH % text, "matches", "of wall time") for text in SOUGHT)
    ratios = [Ratio("the page for the README's job / 300 kB", size, 300, "kB", "<=", 1)]
    ours, peer = opens["ours"], opens.get("peer", opens["ours"])
    whose = "Plotly's page" if baseline else "it"
    if baseline:
        ratios.append(Ratio("opening 50,000 paths / with Plotly", ours, peer, "ms", "<=", 1))
    return [
        *ratios,
        Ratio(f"a zoom in that page / opening {whose}", zoom, peer, "ms", "<=", 0.1),
        Ratio("the slowest of three searches / the same", search, peer, "ms", "<=", 0.1),
    ]


if __name__ == "__main__":
    show(measure())
