"""Print the compiler's and the linker's flags for a program or a tool that uses pyroctx.h.

For example: cc program.c $(pyroctx c-flags)
"""

import argparse
import shlex


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "step", nargs="?", type=str.lower, choices=["compile", "link"], help="only that step's"
    )


def run(arguments: argparse.Namespace) -> int:
    from pyroctx.hooks.standalone import installation

    installation.leave_link_to_python()
    folder = installation.FOLDER
    flags = {
        "compile": [f"-I{folder / 'include'}"],
        "link": [f"-L{folder}", f"-Wl,-rpath,{folder}", "-lpyroctx"],
    }
    print(shlex.join(flags.get(arguments.step) or flags["compile"] + flags["link"]))
    return 0
