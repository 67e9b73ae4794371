"""Marks made for AMD's tools: calls to libroctx64, from native code or through any binding."""

from pyroctx.connectors import native_marks
from pyroctx.instrument import Program


def instrument(program: Program) -> None:
    """Python's bindings call the library too, so nothing in Python is changed."""


instrument.pyroctx_listen = native_marks.roctx  # type: ignore[attr-defined]
