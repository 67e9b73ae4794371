"""Find the packages and the C code, so that a new tool needs no line here.

The C files of a folder under plugins/ or connectors/ become one plain shared library in that
folder, which links against the bus and not against Python. plugins/timer/ makes libtimer.so, and
connectors/gpu/cupti/ makes libgpu_cupti.so. A folder with an extension.c makes a Python extension
instead, named _extension.
"""

import os
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

FOLDERS = {
    "pyroctx": "src/pyroctx",
    "pyroctx.hooks": "hooks",
    "pyroctx.connectors": "connectors",
    "pyroctx.plugins": "plugins",
}
BUS = "pyroctx.hooks.libpyroctx"
# Job scripts hold this library's path, so it stays where it was released.
PINNED = {"pyroctx.connectors.kokkos.source": "pyroctx.connectors"}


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
        super().build_extensions()


setup(
    package_dir=FOLDERS,
    packages=list(packages()),
    package_data={"": ["py.typed", "*.pyi", "include/*.h", "templates/*", "bootstrap/*.py"]},
    include_package_data=False,
    ext_modules=libraries(),
    cmdclass={"build_ext": BuildLibraries},
)
