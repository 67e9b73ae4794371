"""Turns run folders into reports. Nothing here knows a tool by name: each has its own reader.

The names in `__all__` are public, and docs/readers.md describes them. The modules are private.
The table at exit is made inside the user's process, so what it needs imports very little.
"""

from pyroctx.hooks.kinds import NAMES as KINDS
from pyroctx.hooks.kinds import SPANS
from pyroctx.reports.figure import Figure
from pyroctx.reports.read.files import BadFile, File
from pyroctx.reports.read.histograms import percentiles
from pyroctx.reports.read.reader import Part, Reader, Summary
from pyroctx.reports.read.timeline import Batch, Process

__all__ = [
    "KINDS",
    "SPANS",
    "BadFile",
    "Batch",
    "Figure",
    "File",
    "Part",
    "Process",
    "Reader",
    "Summary",
    "percentiles",
]
