"""The built-in exporters. Each imports its code only to write, since all are asked for a suffix."""

from typing import BinaryIO

from pyroctx.reports.export.exporter import Exporter
from pyroctx.reports.export.recording import Recording


class Perfetto(Exporter):
    suffix = ".pftrace"
    hint = "Open it at https://ui.perfetto.dev"
    binary = True

    def write(self, recording: Recording, stream: BinaryIO) -> None:
        from pyroctx.reports.export import perfetto

        perfetto.write(recording, stream)


class Chrome(Exporter):
    suffix = ".json"
    hint = "Open it at https://ui.perfetto.dev or chrome://tracing"

    def write(self, recording: Recording, stream: BinaryIO) -> None:
        from pyroctx.reports.export import chrome

        chrome.write(recording, stream)


class Speedscope(Exporter):
    suffix = ".speedscope.json"
    hint = "Open it at https://www.speedscope.app"

    def write(self, recording: Recording, stream: BinaryIO) -> None:
        from pyroctx.reports.export import speedscope

        speedscope.write(recording, stream)


class Hatchet(Exporter):
    suffix = ".hatchet.json"
    hint = "Load it with hatchet.GraphFrame.from_literal(json.load(...))"

    def write(self, recording: Recording, stream: BinaryIO) -> None:
        from pyroctx.reports.export import hatchet

        hatchet.write(recording, stream)
