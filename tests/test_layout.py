"""The design's import directions, and what the package shows to the outside."""

import ast
import graphlib
import importlib
import os
import re
import subprocess
from pathlib import Path

import pytest

import pyroctx.hooks

ROOT = Path(__file__).parent.parent
FOLDERS = {
    "pyroctx.hooks": "hooks",
    "pyroctx.connectors": "connectors",
    "pyroctx.plugins": "plugins",
    "pyroctx": "src/pyroctx",
}
EXTENSION = "pyroctx.hooks._bus"
PUBLIC = ("pyroctx", "pyroctx.hooks", "pyroctx.instrument", "pyroctx.reports")
TORCH_INTERNALS = "integrations.torch_internals"  # private names of PyTorch's, and none of ours
NATIVE_MARKS = "connectors.native_marks"
OURS = ("pyroctx_", "kokkosp_", "InitializeInjection", "__gmon_start__")

# Each module of ours, and its file. os.walk passes over the links in src/pyroctx.
MODULES = {
    ".".join([package, *Path(folder, name[:-3]).relative_to(ROOT / top).parts]).removesuffix(
        ".__init__"
    ): Path(folder, name)
    for package, top in FOLDERS.items()
    for folder, _, names in os.walk(ROOT / top)
    for name in names
    if name.endswith(".py")
}


def named_in_strings(text):
    """Modules that C, or Python's importlib, could import by their names."""
    return set(re.findall(r'"(pyroctx(?:\.\w+)+)"', text)) & MODULES.keys()


def imports(module):
    """What a module takes from ours, anywhere in it: the module, and the name in that or None."""
    if module == EXTENSION:
        for source in ROOT.glob("hooks/python/*.[ch]"):
            yield from ((name, None) for name in named_in_strings(source.read_text()))
        return
    text = MODULES[module].read_text()
    yield from ((name, None) for name in named_in_strings(text) - {module})
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from ((each.name, None) for each in node.names if within(each.name, ""))
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            for each in node.names if within(node.module, "") else ():
                whole = f"{node.module}.{each.name}"
                is_module = whole in MODULES or whole == EXTENSION
                yield (whole, None) if is_module else (node.module, each.name)


def within(name, *packages):
    return any(f"{name}.".startswith(f"pyroctx.{each}".rstrip(".") + ".") for each in packages)


def is_public(module, name):
    return module in PUBLIC and (not name or name in importlib.import_module(module).__all__)


def own_folder(module):
    return ".".join(module.split(".")[1:3])


# For the modules of each part, what they may import beside public names.
ALLOWED = {
    # The bus and the selection know no tool, source or reader.
    "hooks": lambda module: ["hooks", "support", *["runtime"] * within(module, "hooks.standalone")],
    "support": lambda module: ["support", "hooks.plugin"],
    # Built-in tools, sources and instrumenters use what a third party can.
    "plugins": lambda module: [own_folder(module)],
    "connectors": lambda module: ["connectors"],
    "instrument.nvtx": lambda module: [TORCH_INTERNALS, NATIVE_MARKS],
    "instrument.roctx": lambda module: [NATIVE_MARKS],
    "instrument.torch": lambda module: ["instrument.torch", "connectors.torch", TORCH_INTERNALS],
    "instrument.torch_ops": lambda module: [TORCH_INTERNALS],
    TORCH_INTERNALS: lambda module: [],
    # A reader knows only files, and where to look for them.
    "reports": lambda module: ["reports", "support", "hooks.kinds", "runtime.job"],
    # A source knows no tool and no reader.
    "parallel": lambda module: ["parallel", "support", "hooks"],
    "instrument": lambda module: [
        *("instrument", "support", "hooks", "runtime", "integrations", NATIVE_MARKS),
        *["connectors.torch"] * within(module, "instrument.torch"),
    ],
    "runtime": lambda module: [
        *("runtime", "support", "hooks", "reports", "instrument", "integrations")
    ],
}


@pytest.mark.parametrize("part", ALLOWED)
def test_imports_run_one_way(part):
    modules = [module for module in MODULES if within(module, part)]
    assert modules
    wrong = [
        (module, other, name)
        for module in modules
        for other, name in imports(module)
        if not is_public(other, name) and not within(other, *ALLOWED[part](module))
    ]
    assert wrong == []


def test_no_import_runs_in_a_circle():
    graph = {module: {other for other, _ in imports(module)} for module in [*MODULES, EXTENSION]}
    assert sum(map(len, graph.values())) > len(graph)
    graphlib.TopologicalSorter(graph).prepare()  # its error names the circle


@pytest.mark.parametrize("top", ["plugins", "connectors"])
def test_tools_and_connectors_in_c_include_only_the_public_header(top):
    sources = list((ROOT / top).rglob("*.[ch]"))
    assert sources
    for source in sources:
        # A plugin has its own folder, and connectors share theirs.
        home = source.parent if top == "plugins" else ROOT / top
        for name in set(re.findall(r'#include "(.*)"', source.read_text())) - {"pyroctx.h"}:
            header = (source.parent / name).resolve()
            assert header.exists() and header.is_relative_to(home.resolve()), (source, name)


def symbols(library):
    """Those that it defines, and those that it needs."""
    listing = subprocess.check_output(["nm", "-D", "--format=posix", library], text=True)
    pairs = [line.split()[:2] for line in listing.splitlines()]
    return [[name for name, sort in pairs if (sort in "Uwv") == needed] for needed in (False, True)]


def test_libraries_export_only_our_names_and_need_only_public_ones():
    package = Path(pyroctx.hooks.__file__).parent.parent
    public = set(re.findall(r"\bpyroctx_\w+", (ROOT / "hooks/include/pyroctx.h").read_text()))
    libraries = [
        path
        for part in ("hooks", "plugins", "connectors")
        for path in package.glob(f"{part}/**/lib*.so")
    ]
    assert len(libraries) >= 5
    for library in libraries:
        defined, needed = symbols(library)
        assert [name for name in defined if not name.startswith(OURS)] == [], library
        assert {name for name in needed if name.startswith("pyroctx")} <= public, library
        assert [name for name in needed if name.startswith(("Py", "_Py"))] == [], library


@pytest.mark.parametrize(
    "target",
    [
        *("pyroctx.cli:main", "pyroctx.pytest_plugin:pytest_configure"),
        *(
            f"pyroctx.plugins.{n}:{n.title()}"
            for n in ("gpu", "logger", "memory", "timer", "trace")
        ),
        *("pyroctx.connectors.nvtx:Nvtx", "pyroctx.connectors.roctx:Roctx"),
        "pyroctx.connectors.kokkos_tool:load",
        *(f"pyroctx.instrument.{name}:instrument" for name in ("nvtx", "torch", "torch_ops")),
    ],
)
def test_released_entry_points_targets_stay_importable(target):
    module, name = target.split(":")
    assert callable(getattr(importlib.import_module(module), name))


def test_no_folder_installs_as_a_top_level_module(job):
    source = """
        from importlib.util import find_spec
        print([find_spec(name) for name in ("hooks", "plugins", "connectors")])
    """
    assert job.run(source).stdout == "[None, None, None]\n"
