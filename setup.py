"""Find the packages and the C code, so that a new tool needs no line here.

The C files of a folder under plugins/ or connectors/ become one plain shared library in that
folder, which links against the bus and not against Python. plugins/timer/ makes libtimer.so, and
connectors/gpu/cupti/ makes libgpu_cupti.so. A folder with an extension.c makes a Python extension
instead, named _extension.

Where the C cannot be built, the result is pure Python. docs/install.md says when.
"""

import os
import platform
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py
from setuptools.errors import CCompilerError, CompileError

FOLDERS = {
    "pyroctx": "src/pyroctx",
    "pyroctx.hooks": "hooks",
    "pyroctx.connectors": "connectors",
    "pyroctx.plugins": "plugins",
}
BUS = "pyroctx.hooks.libpyroctx"
# Job scripts hold this library's path, so it stays where it was released.
PINNED = {"pyroctx.connectors.kokkos.source": "pyroctx.connectors"}
STAND_IN = "hooks/_bus.py"  # only the pure build has this module, in the extension's place


def has_program(command: str) -> bool:
    return any(map(shutil.which, shlex.split(command)[:1]))


def obstacle() -> str:
    """Why the C cannot be built here, or "". It runs no compiler: one that fails is an error."""
    if sys.platform != "linux":
        return f"the C builds only on Linux, and not on {sys.platform}"
    if sys.implementation.name != "cpython" or sys.maxsize < 2**32:
        return "the C needs a 64-bit CPython"
    if platform.libc_ver()[0] != "glibc":
        return "the C needs glibc, and this system has another C library"
    compiler = os.environ.get("CC") or sysconfig.get_config_var("CC")
    if not has_program(compiler):
        # Python names the compiler that built it, which may have been on another machine.
        others = [] if os.environ.get("CC") else [*filter(has_program, ["cc", "gcc", "clang"])]
        if not others:
            return f"the build found no C compiler ({compiler})"
        os.environ["CC"] = others[0]
    if not (header := Path(sysconfig.get_path("include"), "Python.h")).exists():
        return f"the build did not find Python's headers ({header})"
    return ""


def why_pure() -> str:
    asked = os.environ.get("PYROCTX_PURE", "").strip().strip("'\"").lower()
    if asked in ("1", "true", "yes", "on"):
        return "it came from the py3-none-any wheel, or PYROCTX_PURE=1 was set"
    if asked in ("0", "false", "no", "off"):
        return ""
    if asked:
        sys.exit(f"PYROCTX_PURE: bad value {asked!r}: use 1 for pure Python, or 0 to demand the C.")
    return obstacle()


WHY_PURE = why_pure()


def packages() -> dict[str, Path]:
    return {
        ".".join([name, *Path(folder).relative_to(top).parts]): Path(folder)
        for name, top in FOLDERS.items()
        for folder, _, files in os.walk(top)
        if "__init__.py" in files
    }


def library(name: str, *folders: Path) -> Extension:
    to_bus = os.path.relpath("pyroctx/hooks", "/".join(name.split(".")[:-1]))
    compile_flags = ["-std=c11", "-Wall", "-Wextra", "-fvisibility=hidden", "-fno-plt", "-flto"]
    compile_flags.append("-fno-tree-slp-vectorize")  # packing an event's fields only adds stalls
    compile_flags.append("-fexceptions")  # so that a C++ exception runs our clean-ups on its way
    return Extension(
        name,
        sorted(str(source) for folder in folders for source in folder.glob("*.c")),
        # Tools and connectors get the public header only, as a third party does.
        include_dirs=["hooks/include", *["hooks/bus"] * name.startswith("pyroctx.hooks.")],
        depends=sorted(str(path) for top in FOLDERS.values() for path in Path(top).rglob("*.h")),
        define_macros=[("_GNU_SOURCE", "1")],
        libraries=["dl", "pthread", "m"] + ([] if name == BUS else ["pyroctx"]),
        extra_compile_args=compile_flags,
        extra_link_args=[
            "-flto=auto",
            "-Wl,--version-script=hooks/bus/exports.map",
            # Threads and forks call into us after a host has closed the library.
            "-Wl,-z,nodelete",
            "-Wl,-Bsymbolic-functions",
            "-Wl,-soname,libpyroctx.so" if name == BUS else f"-Wl,-rpath,$ORIGIN/{to_bus}",
        ],
    )


def libraries() -> list[Extension]:
    found = [
        library(BUS, Path("hooks/bus"), Path("hooks/standalone")),
        library("pyroctx.hooks._bus", Path("hooks/python")),
    ]
    for package, folder in packages().items():
        top, *below = folder.parts
        if (folder / "extension.c").exists():
            found.append(library(f"{package}._extension", folder))
        elif top in ("plugins", "connectors") and any(folder.glob("*.c")):
            found.append(library(f"{PINNED.get(package, package)}.lib{'_'.join(below)}", folder))
    return found


class BuildLibraries(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        if fullname.rpartition(".")[2].startswith("lib"):
            return os.path.join(*fullname.split(".")) + ".so"
        return super().get_ext_filename(fullname)

    def build_extensions(self) -> None:
        self.parallel = None  # the others link against the bus, which is first
        self.compiler.add_library_dir(os.path.dirname(self.get_ext_fullpath(BUS)))
        try:
            super().build_extensions()
        except CCompilerError as error:
            advice = "To install pyroctx without its C, and so without tools, set PYROCTX_PURE=1."
            raise CompileError(f"{error}\n{advice}") from error


class BuildModules(build_py):
    def find_package_modules(self, package: str, folder: str) -> list[tuple[str, str, str]]:
        """Without the stand-in that a pure editable install has left in the checkout."""
        found = super().find_package_modules(package, folder)
        return [module for module in found if Path(module[2]) != Path(STAND_IN)]

    def run(self) -> None:
        super().run()
        file = Path(STAND_IN) if self.editable_mode else Path(self.build_lib, "pyroctx", STAND_IN)
        file.unlink(missing_ok=True)
        if WHY_PURE:
            self.warn(f"building pure Python, without tools, since {WHY_PURE}")
            source = f"from pyroctx.hooks.pure.bus import *\n\nWHY_PURE = {WHY_PURE!a}\n"
            file.write_bytes(source.encode())


setup(
    package_dir=FOLDERS,
    packages=list(packages()),
    package_data={
        "": ["py.typed", "*.pyi", "include/**", "templates/*", "bootstrap/*.py"],
        "pyroctx": ["*.pxd", "cmake/*", "pkgconfig/*"],
    },
    include_package_data=False,
    ext_modules=[] if WHY_PURE else libraries(),
    cmdclass={"build_ext": BuildLibraries, "build_py": BuildModules},
)
