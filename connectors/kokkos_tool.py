"""Keeps a released entry point's target importable. The code is in kokkos/tool/."""

from pyroctx.connectors.kokkos.tool import load

__all__ = ["load"]
