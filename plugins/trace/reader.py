"""The trace's files: what was dropped, for a report, and the events, for an export.

Events need NumPy, which the table at exit must not import. docs/formats.md describes the file.
"""

from __future__ import annotations

import os

from pyroctx.plugins.trace import reader_file
from pyroctx.reports import Batch, Figure, Part, Process, Reader, Summary

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping

    from pyroctx.plugins.trace.reader_records import TraceFile


class TraceReader(Reader):
    version = 2
    order = 15
    columns = {  # only from `totals`
        "calls": Figure("count", role="calls", flame=False),
        "total_ns": Figure("ns", inclusive=True, role="time"),
        "self_ns": Figure("ns", role="self_time", flame=False),
        "open": Figure("count", role="open", flame=False),
    }

    def __init__(self) -> None:
        self._dropped = self._still_open = 0
        self._on_disk = self._summed = False
        self._notes: list[str] = []

    def add(self, part: Part) -> None:
        self._dropped += reader_file.Contents(part.file).dropped
        self._on_disk |= os.path.exists(part.file.name)
        if totals := part.columns.get("total_ns"):
            own = part.columns["self_ns"] = list(totals)
            for parent, total in zip(part.parents, totals, strict=True):
                if parent is not None:
                    own[parent] = max(0, own[parent] - total)

    def timeline(self, process: Process) -> Iterator[Batch]:
        from pyroctx.plugins.trace.reader_records import TraceFile
        from pyroctx.plugins.trace.reader_tracks import Tracks

        trace = TraceFile(process.file, process.progress)
        if trace.dropped:
            process.labels.append(f"dropped its {trace.dropped:,} oldest event(s)")
        if process.max_events is not None:
            process.skip(*trace.keep_last(process.max_events))

        def batches() -> Iterator[Batch]:
            yield from map(Tracks(process).batch, trace.in_order())
            self._count_losses(trace)

        return batches()

    def totals(self, process: Process) -> Mapping[str, Mapping[int, float]]:
        from pyroctx.plugins.trace.reader_records import TraceFile, sums_by_path

        trace = TraceFile(process.file, process.progress)
        sums = sums_by_path(trace)
        self._count_losses(trace)
        self._summed = True
        return dict(zip(("calls", "total_ns", "open"), sums, strict=True))

    def _count_losses(self, trace: TraceFile) -> None:
        self._dropped += trace.dropped_meanwhile
        self._still_open += trace.still_open
        if trace.damaged:
            # A running job's newest records may have names that it wrote after we read those.
            over = trace.file.state in ("finished", "killed")
            name = os.path.basename(trace.file.name)
            cause = "damaged" if over else "still being written"
            self._notes.append(f"{name} is {cause}: {trace.damaged:,} of its records are left out.")

    def finish(self, summary: Summary) -> None:
        import shlex

        summary.lines.append(
            f"For the trace's timeline, run: pyroctx export {shlex.quote(summary.folder)}"
            if self._on_disk
            else "The trace is not on disk, so it cannot be exported."
        )
        summary.data = {"dropped_events": self._dropped}
        summary.empty_text = "The trace makes no table. For one, add the timer: timer,trace."
        summary.notes += self._notes
        if self._dropped:
            summary.notes.append(
                f"trace dropped its {self._dropped:,} oldest event(s) at the size cap, and kept"
                " the newest. Raise PYROCTX_TRACE_MAX_SIZE to keep more."
            )
        if self._dropped and self._summed:
            summary.notes.append("no timer ran, so the totals lack the dropped events.")
        if self._still_open:
            summary.notes.append(
                f"{self._still_open:,} call(s) had not ended, and are shown as open."
            )
