"""Every public name is kept for good, so public-names.txt lists them all.

A name that goes missing breaks users. A new one must be added to that file on purpose, and be
described in the manual. `python tests/test_surface.py` prints the list as it is today.
"""

import ast
import importlib
import inspect
import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import pyroctx
from pyroctx.hooks import specs
from pyroctx.support import variables

ROOT = Path(__file__).parent.parent
MODULES = [
    f"pyroctx{part}" for part in ("", ".hooks", ".instrument", ".reports", ".reports.export")
]
# Users get objects of these classes, but import none of them.
RETURNED = [
    "pyroctx.instrument.phase.Phase",
    "pyroctx.reports.model.Report",
    "pyroctx.reports.read.timeline.Track",
]
# Only pyroctx makes objects of the other classes, so their constructors are private.
CONSTRUCTED = {"session", "Column", "Native", "Option", "Batch", "Figure"}
FIXTURES = ("gpu-3", "hotspots-1", "memory-2", "mpi-1", "resources-1", "timer-2")


def cli(*arguments):
    command = [sys.executable, "-m", "pyroctx", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def signature(function):
    """With its defaults, but without `self` and the types."""
    found = inspect.signature(function)
    kept = [each.replace(annotation=each.empty) for each in found.parameters.values()]
    return str(inspect.Signature([each for each in kept if each.name != "self"]))


def members(cls):
    """Its own methods and attributes, including those that its methods set."""
    names = set(vars(cls))
    if inspect.isfunction(vars(cls).get("__init__")):
        names |= {
            node.attr
            for node in ast.walk(ast.parse(inspect.getsource(cls)))
            if isinstance(node, ast.Attribute)
            and isinstance(node.ctx, ast.Store)
            and ast.unparse(node.value) == "self"
        }
    for name in names:
        if not name.startswith("_"):
            member = getattr(cls, name, None)
            yield f"{cls.__name__}.{name}{signature(member) if inspect.isroutine(member) else ''}"


def python_names():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value = getattr(module, name)
            is_called = inspect.isroutine(value) or name in CONSTRUCTED
            yield f"{module.__name__}.{name}{signature(value) if is_called else ''}"
            yield from members(value) if inspect.isclass(value) else ()
    for module, _, name in (each.rpartition(".") for each in RETURNED):
        yield from members(getattr(importlib.import_module(module), name))


def hooks():
    return [
        name + signature(spec)
        for name, spec in vars(specs).items()
        if hasattr(spec, "pyroctx_spec")
    ]


def entry_points():
    groups = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    return [f"{group}: {name}" for group, names in groups.items() for name in names]


def c_names():
    """Those of the installed headers. A trailing underscore makes a name private."""
    text = "".join(header.read_text() for header in ROOT.glob("hooks/include/*.h*"))
    code = re.sub(r'(?s)/\*.*?\*/|//[^\n]*|"[^"\n]*"', " ", text)
    names = re.findall(r"\b(?:pyroctx|PYROCTX)_\w+", code)
    return [name for name in names if not name.endswith(("_", "_H", "_HPP"))]


def commands():
    for command in re.findall(r"(?m)^    (\w[\w-]*)", cli("--help")):
        yield command
        options = re.findall(r"(?m)^  ([-{].*?)(?:  |$)", cli(command, "--help"))
        yield from (f"{command} {each}" for each in options if "{" in each)  # with its choices
        flags = re.findall(r"(?<!\S)--?[a-z][a-z-]*", " ".join(options))
        yield from (f"{command} {flag}" for flag in flags if flag not in ("-h", "--help"))


def environment():
    return [*variables.KNOWN, *re.findall(r"(?m)^ +(PYROCTX_[A-Z_]+):", cli("tools"))]


def json_keys():
    for fixture in FIXTURES:
        report = json.loads(cli("report", ROOT / f"tests/fixtures/{fixture}/run", "--format=json"))
        yield from report
        for part in ("rows", "hotspots"):
            keys = {key for each in report.get(part, ()) for key in each}
            # The others are named after a program's counts and perf events.
            yield from (f"{part}.{key}" for key in keys if key.isidentifier())


SECTIONS = [python_names, hooks, entry_points, c_names, commands, environment, json_keys]


@pytest.mark.parametrize("section", SECTIONS)
def test_the_public_names_are_exactly_the_listed_ones(section):
    text = (ROOT / "tests/public-names.txt").read_text()
    listed = set(text.partition(f"[{section.__name__}]\n")[2].partition("\n\n")[0].splitlines())
    found = set(section())
    assert listed
    assert {"removed": listed - found, "added": found - listed} == {
        "removed": set(),
        "added": set(),
    }


@pytest.mark.parametrize("module", MODULES[:2])
def test_completion_offers_only_public_names(module):
    module = importlib.import_module(module)
    assert {name for name in dir(module) if not name.startswith("__")} == set(module.__all__)


def test_the_bus_exports_only_what_the_headers_declare_and_its_private_names():
    library = Path(pyroctx.hooks.__file__).with_name("libpyroctx.so")
    listing = subprocess.check_output(["nm", "-D", "--defined-only", "-j", library], text=True)
    exported = {name for name in listing.split() if not name.endswith("_")}
    public = {name for name in exported if not name.startswith("pyroctx_bus_")}
    assert "pyroctx_push" in public and public - set(c_names()) == set()


if __name__ == "__main__":
    print("\n\n".join("\n".join([f"[{f.__name__}]", *sorted(set(f()))]) for f in SECTIONS))
