"""The manual's examples run, its links lead somewhere, and it names what there is."""

import inspect
import re
from pathlib import Path

import pytest

import pyroctx
from pyroctx.hooks import specs

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


def blocks(language):
    return [
        pytest.param(source, id=f"{page.name}-{number}")
        for page in PAGES
        for number, source in enumerate(
            re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())
        )
    ]


@pytest.mark.parametrize("source", blocks("python"))
def test_python_examples_run(job, source):
    for package in re.findall(r"(?m)^import (pandas|torch)", source):
        pytest.importorskip(package)
    job.run("import pyroctx\nwith pyroctx.region('earlier'): pass", tools="timer")
    assert "Traceback" not in job.run(source, tools="logger").stderr


def test_the_first_plugin_works_as_its_page_says(job):
    source = re.search(r"(?s)```python\n(.*?)```", (ROOT / "docs/plugins.md").read_text())[1]
    job.write("slow.py", source)
    program = "import time, pyroctx\nwith pyroctx.kernel('k'): time.sleep(0.02)"
    assert job.run(program, tools="slow.py").stderr.startswith("k took ")


@pytest.mark.parametrize("source", blocks("c"))
def test_c_examples_run(job, source):
    file = job.write("example.c", source)
    if "int main" in source:
        said = job.command(job.compile(file, "example", "-Werror"), tools="timer").stderr
        assert "\nsolve " in said
    else:
        program = "import time, pyroctx\nwith pyroctx.region('a'): time.sleep(0.01)"
        job.run(program, tools=job.compile(file, "slow.so", "-Werror"))
        assert job.rows()["a"]["slow_calls"] == 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_every_public_name_hook_command_and_option_is_described(job):
    hooks = {name: spec for name, spec in vars(specs).items() if hasattr(spec, "pyroctx_spec")}
    arguments = [name for spec in hooks.values() for name in inspect.signature(spec).parameters]
    options = re.findall(r"PYROCTX_[A-Z_]+(?=:)", job.cli("tools").stdout)
    commands = re.findall(r"(?m)^    (\w[\w-]*)", job.cli("--help").stdout)
    flags = [
        flag
        for command in commands
        for flag in re.findall(r"--[a-z][a-z-]+", job.cli(command, "--help").stdout)
        if flag != "--help"
    ]
    names = [*pyroctx.__all__, *pyroctx.hooks.__all__, *hooks, *arguments, *options, *flags]
    names += [f"pyroctx {command}" for command in commands]
    assert len(options) > 5 and len(commands) > 5
    assert [name for name in names if name not in MANUAL] == []
