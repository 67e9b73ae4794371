"""Finding the headers from a build system, wherever the package has been moved to."""

import importlib.metadata
import shlex
import shutil
from pathlib import Path

import pytest

import pyroctx

VERSION = importlib.metadata.version("pyroctx")
MARKS = '#include <pyroctx_marks.h>\nint main(void) { return pyroctx_push("a") + 1; }'


def folder(job, which):
    return Path(job.cli("c-flags", which).stdout.removesuffix("\n"))


@pytest.fixture
def moved(job):
    """A site-packages with a space in its path, which holds only what builds need."""
    package = job.folder / "new site/pyroctx"
    for which, to in ("include", "hooks/include"), ("cmake", "cmake"), ("pkgconfig", "pkgconfig"):
        shutil.copytree(folder(job, f"{which}-dir"), package / to)
    return package


@pytest.mark.no_tool
def test_get_include_has_every_file(job):
    assert folder(job, "Include-Dir").samefile(pyroctx.get_include())
    names = {file.name for file in Path(pyroctx.get_include()).iterdir()}
    assert names >= {
        "pyroctx.h",
        "pyroctx_marks.h",
        "pyroctx.pxd",
        "pyroctx.F90",
        "pyroctx_fortran.c",
    }
    assert Path(pyroctx.__file__).with_suffix(".pxd").exists()


@pytest.mark.no_tool
def test_pkg_config(job, moved):
    for path in (folder(job, "pkgconfig-dir"), moved / "pkgconfig"):
        ask = ["pkg-config", f"pyroctx = {VERSION}", "--cflags", "--libs"]
        flags = shlex.split(job.command(*ask, PKG_CONFIG_PATH=path).stdout)
        assert flags[0].startswith(f"-I{path}")
        job.command("cc", job.write("marks.c", MARKS), *flags, "-o", "marks")
        job.command("./marks")


@pytest.mark.no_tool
def test_cmake_finds_it_in_site_packages_and_checks_its_version(job, moved):
    project = f"""
        cmake_minimum_required(VERSION 3.15)
        project(check NONE)
        find_package(pyroctx 999 QUIET)
        message("too new: ${{pyroctx_FOUND}}")
        find_package(pyroctx {VERSION} EXACT REQUIRED)
        find_package(pyroctx 0.0.1 REQUIRED)
        get_target_property(include pyroctx::marks INTERFACE_INCLUDE_DIRECTORIES)
        message("${{include}}")
        if(TARGET pyroctx::library OR TARGET pyroctx::fortran)
          message(FATAL_ERROR "neither can be used here")
        endif()
    """
    job.write("CMakeLists.txt", project)
    done = job.command("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={moved.parent}")
    assert done.stderr == f"too new: 0\n{moved.resolve()}/hooks/include\n"


def test_cmake_links_the_library(job, root):
    project = f"""
        cmake_minimum_required(VERSION 3.15)
        project(marks C)
        find_package(pyroctx REQUIRED)
        add_executable(marks "{root}/examples/c/marks.c")
        target_link_libraries(marks pyroctx::library)
    """
    job.write("CMakeLists.txt", project)
    job.command("cmake", "-B", "build", f"-Dpyroctx_DIR={folder(job, 'cmake-dir')}")
    job.command("cmake", "--build", "build")
    job.command("build/marks", tools="timer")
    assert job.calls() == {"solve": 1, "solve/step": 10, "output": 1}
