"""Print the flags to compile and link with pyroctx.h, or a folder that a build system needs.

For example: cc program.c $(pyroctx c-flags)
"""

import argparse
import shlex
from pathlib import Path

import pyroctx

_FOLDERS = {
    "include-dir": Path(pyroctx.get_include()),
    "cmake-dir": Path(pyroctx.__file__).with_name("cmake"),
    "pkgconfig-dir": Path(pyroctx.__file__).with_name("pkgconfig"),
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "what",
        nargs="?",
        type=str.lower,
        choices=["compile", "link", *_FOLDERS],
        help="the flags of one step, or a folder (default: the flags of both steps)",
    )


def run(arguments: argparse.Namespace) -> int:
    from pyroctx.hooks import build
    from pyroctx.hooks.standalone import installation

    installation.leave_link_to_python()
    if arguments.what in _FOLDERS:
        print(_FOLDERS[arguments.what])
        return 0
    folder, flags = installation.FOLDER, []
    if arguments.what != "link":
        flags += [f"-I{folder / 'include'}"]
    if arguments.what != "compile":
        build.require_c("c-flags link")
        flags += [f"-L{folder}", f"-Wl,-rpath,{folder}", "-lpyroctx"]
    print(shlex.join(flags))
    return 0
