"""A run in the formats of other programs. docs/trace.md describes ours.

What is imported here is public, and docs/readers.md describes it. The modules are private.
"""

from pyroctx.reports.export.exporter import Exporter
from pyroctx.reports.export.recording import Recording

__all__ = ["Exporter", "Recording"]
