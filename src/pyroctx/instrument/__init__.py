"""Regions for programs that have no marks. What is imported here is public; the modules are not."""

from pyroctx.instrument.program import Program

__all__ = ["Program"]
