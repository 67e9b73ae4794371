"""The manual's examples run, its links lead somewhere, and it names what there is."""

import importlib
import inspect
import re
from pathlib import Path

import pytest

from pyroctx.hooks import specs
from pyroctx.support import variables

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CODE = "\n".join(
    span for page in PAGES for span in re.findall(r"(?s)```sh.*?```|`[^`\n]+`", page.read_text())
)
EXAMPLE_TOOLS = ("SLOW", "HISTOGRAM", "OTEL")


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
    for package in re.findall(r"(?m)^(?:import|from) (numba|pandas|torch)", source):
        pytest.importorskip(package)
    job.run("import pyroctx\nwith pyroctx.region('earlier'): pass", tools="timer")
    assert "Traceback" not in job.run(source, tools="logger").stderr


def test_the_first_plugin_works_as_its_page_says(job):
    source = re.search(r"(?s)```python\n(.*?)```", (ROOT / "docs/plugins.md").read_text())[1]
    job.write("slow.py", source)
    program = "import time, pyroctx\nwith pyroctx.region('a'): time.sleep(0.02)"
    heading = job.run(program, tools="timer,slow.py").stderr.splitlines()[1]
    assert heading.split()[-3:] == ["slow", "calls", "worst"]
    row = job.rows()["a"]
    assert (row["slow_calls"], row["worst_ns"]) == (1, row["max_ns"])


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


def code_in(*pages):
    """The whole words in the pages' code spans and code blocks. Prose does not count."""
    text = "\n".join((ROOT / page).read_text() for page in pages or PAGES)
    spans = re.findall(r"(?s)```.*?```|`[^`\n]+`", text)
    return {word for span in spans for word in re.findall(r"[\w-]+", span)}


def test_the_table_of_hooks_gives_exactly_their_arguments():
    documented = {}
    table = re.search(r"(?s)\| Hook \| Arguments.*?\n\n", (ROOT / "docs/plugins.md").read_text())[0]
    for line in table.splitlines()[2:-1]:
        hooks, arguments = (re.findall(r"`(\w+)`", cell) for cell in line.split("|")[1:3])
        for hook in hooks:
            # As the page says below the table.
            usual = set() if hook in ("initialize", "finalize") else {"time_ns", "thread_id"}
            usual |= {"elapsed_ns"} if hook.startswith(("end_", "stop_")) else set()
            documented[hook] = {*arguments, *usual}
    assert documented == {
        name: set(inspect.signature(spec).parameters)
        for name, spec in vars(specs).items()
        if hasattr(spec, "pyroctx_spec")
    }


@pytest.mark.parametrize(
    ("module", "pages"),
    [
        ("pyroctx", ["languages", "marking", "plugins", "reports"]),
        ("pyroctx.hooks", ["plugins"]),
        ("pyroctx.instrument", ["run"]),
        ("pyroctx.reports", ["readers"]),
        ("pyroctx.reports.export", ["readers"]),
    ],
)
def test_each_public_name_is_on_its_page(module, pages):
    names = set(importlib.import_module(module).__all__)
    assert names and names - code_in(*(f"docs/{page}.md" for page in pages)) == set()


def test_the_manual_has_each_command_with_its_flags_and_no_others(job):
    commands = re.findall(r"(?m)^    (\w[\w-]*)", job.cli("--help").stdout)
    flags = {
        command: set(re.findall(r"--[a-z][a-z-]+", job.cli(command, "--help").stdout))
        for command in commands
    }
    assert len(commands) > 5
    for command in commands:
        pages = [page for page in PAGES if re.search(rf"pyroctx {command}\b", page.read_text())]
        assert pages and flags[command] - {"--help"} - code_in(*pages) == set(), command
    # What follows the program's name, a comment or a pipe is not ours.
    for command, rest in re.findall(r"(?m)(?:^|[`( ])pyroctx ([a-z-]+)((?: --?[\w-]+)*)", CODE):
        assert set(re.findall(r"--[a-z][a-z-]+", rest)) <= flags[command], (command, rest)


def test_the_manual_has_each_variable_and_no_others(job):
    options = set(re.findall(r"PYROCTX_[A-Z_]+(?=:)", job.cli("tools").stdout))
    assert len(options) > 5
    real = options | set(variables.KNOWN)
    documented = {word for word in code_in() if re.fullmatch(r"PYROCTX_[A-Z_]*[A-Z]", word)}
    assert real - documented == set()
    headers = "".join(header.read_text() for header in ROOT.glob("hooks/include/*.h"))
    constants = set(re.findall(r"\w+", headers))
    filters = tuple(f"_{name.upper()}" for name in variables.FILTER_OPTIONS)
    strange = {name for name in documented - real - constants if not name.endswith(filters)}
    assert {name for name in strange if name.split("_")[1] not in EXAMPLE_TOOLS} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_files_that_a_page_names_exist(page):
    tops = "hooks|connectors|plugins|src|tests|benchmarks|scripts|examples|docs|\\.ci"
    for name in re.findall(rf"`((?:{tops})/[\w./*-]*)`", page.read_text()):
        assert "NAME" in name or any(ROOT.glob(name.rstrip("/"))), name
