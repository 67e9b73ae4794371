"""Which of a run's events the page's timeline holds, and what it says of the others."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pyroctx.reports import notes
from pyroctx.reports.merge.merger import Merger
from pyroctx.reports.model import Report
from pyroctx.reports.read import readers
from pyroctx.support.terminal import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pyroctx.reports.export.recording import Source

_EVENTS = 200_000
_PROCESSES = 64
_BYTES = 1_100_000_000  # of the files whose events are read: four traces at their default cap


def _choose(sources: Sequence["Source"], suspects: Sequence[int]) -> list["Source"]:
    """The files whose events are read. Ranks that are to blame come first, and then the killed."""
    chosen: list[Source] = []
    room = _BYTES
    for each in sorted(sources, key=lambda s: (s.rank not in suspects, s.state == "finished")):
        if len(chosen) < _PROCESSES and each.size <= room:
            chosen.append(each)
            room -= each.size
    return chosen


def _left_out(processes: Sequence[dict[str, Any]], unread: int, open_only: int) -> list[str]:
    said = []
    if cut := [each["skipped"] for each in processes if each["skipped"]]:
        said.append(
            f"The page holds the last {_EVENTS:,} events at most. About {sum(cut):,} earlier ones"
            f" of {notes.count(len(cut), 'process')} are left out, also from counts' totals."
        )
    if unread or open_only:
        said.append(f"The page reads up to {_PROCESSES} processes and {_BYTES / 1e9:g} GB.")
        said += [f"It leaves out {notes.count(unread, 'finished process')}."] * bool(unread)
        others = notes.count(open_only, "unfinished process")
        said += [f"Of {others} it has only the open regions."] * bool(open_only)
        said.append("Choose ranks with --ranks.")
    return said


def data(report: Report, merger: Merger, suspects: Sequence[int]) -> dict[str, Any] | None:
    if not any(readers.implements(tool.reader, "timeline") for tool in merger._tools.in_order()):
        return None
    # These import NumPy, which a run with no trace does without.
    from pyroctx.reports.export.recording import Recording
    from pyroctx.reports.render.panels.tracks import Nodes, read_process

    recording = Recording(Path(report.folder), lambda share: None)
    sources = [each for each in recording._sources if merger.view.has_rank(each.rank)]
    chosen = sorted(_choose(sources, suspects), key=lambda each: each.size)
    nodes, room = Nodes(recording.names), _EVENTS
    zero = max(0, report._start_unix_ns)  # another tool's file may have a damaged clock
    found: dict[Source, dict[str, Any] | None] = {}
    for at, each in enumerate(chosen):  # what a small file leaves of its share goes to the larger
        share = room // (len(chosen) - at)
        found[each] = process = read_process(recording, each, share, nodes, zero)
        room = max(0, room - process["events"]) if process else room
    unread = [each for each in sources if each not in found]
    unfinished = [each for each in unread if each.state != "finished"]
    for each in unfinished:
        found[each] = read_process(recording, each, 0, nodes, zero)
    last = set(unfinished)
    order = sorted(sources, key=lambda each: (each in last, each.rank not in suspects))
    processes = [process for each in order if (process := found.get(each))]
    recording._finish()
    return {
        "processes": processes,
        **nodes.data(),
        "leftOut": _left_out(processes, len(unread) - len(unfinished), len(unfinished)),
        "notes": [
            printable(each) for each in dict.fromkeys(recording.notes) if each not in report.notes
        ],
        "command": printable(f"pyroctx export {shlex.quote(report.folder)}"),
    }
