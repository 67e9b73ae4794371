"""Print the path of the library that makes a Kokkos program feed pyroctx's tools.

For example: KOKKOS_TOOLS_LIBS=$(pyroctx kokkos-lib) PYROCTX_TOOLS_LIBS=timer ./program
"""

import argparse

from pyroctx.hooks import build


def configure(parser: argparse.ArgumentParser) -> None:
    pass


def run(arguments: argparse.Namespace) -> int:
    build.require_c("kokkos-lib")
    from pyroctx.connectors.kokkos import source as kokkos_source
    from pyroctx.hooks.standalone import installation

    installation.leave_link_to_python()
    print(kokkos_source.LIBRARY)
    return 0
