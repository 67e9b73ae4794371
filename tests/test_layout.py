"""The design's import directions, and what the package shows to the outside."""

import ast
import subprocess
from pathlib import Path

import pytest

import pyroctx
import pyroctx.hooks

PUBLIC = {"pyroctx", "pyroctx.hooks"}
OURS = ("pyroctx_", "kokkosp_", "InitializeInjection")


def imports(file):
    """The modules of ours that a file imports, anywhere in it."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{file} has a relative import"
            public = node.module in PUBLIC and __import__(node.module, fromlist=["_"]).__all__
            names = [
                node.module if alias.name in (public or ()) else f"{node.module}.{alias.name}"
                for alias in node.names
            ]
        else:
            continue
        yield from (name for name in names if name.split(".")[0] == "pyroctx")


def within(name, *packages):
    return any(f"{name}.".startswith(f"pyroctx.{package}.") for package in packages)


RULES = {
    # The bus and the selection know no tool, source or reader.
    "hooks": lambda name, file: within(name, "hooks"),
    # A tool uses what a third party can, its own modules, and the connectors.
    "plugins": lambda name, file: (
        name in PUBLIC
        or within(name, "connectors")
        or name.startswith(f"pyroctx.plugins.{file.stem.split('_')[0]}")
    ),
    "connectors": lambda name, file: name in PUBLIC or within(name, "connectors", "hooks"),
    # A reader knows only files, and where to look for them.
    "src/pyroctx/reports": lambda name, file: (
        name == "pyroctx.hooks" or within(name, "reports", "hooks.terminal", "hooks.job")
    ),
    # A source knows no tool and no reader.
    "src/pyroctx/parallel": lambda name, file: not within(name, "plugins", "connectors", "reports"),
    "src/pyroctx/instrument": lambda name, file: not within(name, "plugins", "reports"),
}


@pytest.mark.parametrize("folder", RULES)
def test_imports_run_one_way(root, folder):
    files = list((root / folder).rglob("*.py"))
    assert files
    wrong = [(f.name, name) for f in files for name in imports(f) if not RULES[folder](name, f)]
    assert wrong == []


def test_tools_in_c_use_only_the_public_header(root):
    private = {header.name for header in root.glob("hooks/bus/*.h")}
    for source in root.glob("plugins/*.[ch]"):
        assert not [name for name in private if f'#include "{name}"' in source.read_text()], source


def test_libraries_export_only_our_own_names():
    package = Path(pyroctx.hooks.__file__).parent.parent
    libraries = [
        path
        for part in ("hooks", "plugins", "connectors")
        for path in package.glob(f"{part}/**/lib*.so")
    ]
    assert len(libraries) >= 5
    for library in libraries:
        listing = subprocess.check_output(["nm", "-D", "--format=posix", library], text=True)
        symbols = [line.split()[:2] for line in listing.splitlines()]
        defined = [name for name, sort in symbols if sort not in "Uwv"]
        assert [name for name in defined if not name.startswith(OURS)] == []
        if library.name == "libpyroctx.so":
            assert [name for name, _ in symbols if name.startswith(("Py", "_Py"))] == []


def test_no_folder_installs_as_a_top_level_module(job):
    source = """
        from importlib.util import find_spec
        print([find_spec(name) for name in ("hooks", "plugins", "connectors")])
    """
    assert job.run(source).stdout == "[None, None, None]\n"
