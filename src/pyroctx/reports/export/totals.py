"""A run's call tree: its report, with the times from its trace if no timer ran."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from pyroctx.reports import load
from pyroctx.reports.export import records
from pyroctx.reports.export.records import TraceFile
from pyroctx.reports.export.timeline import Timeline
from pyroctx.reports.read import runs
from pyroctx.reports.read.files import ROOT

_TRACED = ("calls", "total_ns", "open")


@dataclass
class Node:
    name: str = ""
    kind: str = ""
    figures: dict[str, float] = field(default_factory=dict)  # as in the report's rows
    children: dict[tuple[str, str], "Node"] = field(default_factory=dict)

    def child(self, name: str, kind: str) -> "Node":
        return self.children.setdefault((name, kind), Node(name, kind))

    def descendants(self) -> Iterator[tuple[int, "Node"]]:
        """Depth first, each with its depth from 0. No recursion: paths can be too deep for it."""
        waiting = [(-1, self)]
        while waiting:
            depth, node = waiting.pop()
            if node is not self:
                yield depth, node
            waiting += ((depth + 1, child) for child in reversed(node.children.values()))


def call_tree(timeline: Timeline) -> Node:
    report = load.from_files(str(timeline.folder), runs.files_of(timeline.folder))
    root = Node()
    branch = [root]
    for row in report:
        del branch[len(row["path"]) :]
        branch.append(branch[-1].child(row["path"][-1], row["kind"]))
        branch[-1].figures = {key: row[key] for key in row if type(row[key]) in (int, float)}
    timeline.notes += report.notes
    if not any("total_ns" in row for row in report):
        for process in timeline.processes():
            _add_trace(root, process.trace)
            if process.trace.dropped:
                timeline.notes.append("no timer ran, so the totals lack the dropped events.")
        for _, node in root.descendants():
            if "total_ns" in node.figures:
                inside = sum(child.figures.get("total_ns", 0) for child in node.children.values())
                node.figures["self_ns"] = max(0, node.figures["total_ns"] - inside)
    return root


def _add_trace(root: Node, trace: TraceFile) -> None:
    nodes = {ROOT: root}
    for number, path in trace.file.paths.items():
        parent = nodes[path.parent]
        nodes[number] = parent if path.hidden else parent.child(path.name, path.kind)
    for events in trace.in_order():
        spans = events.kind < records.GPU
        flags = events.flags[spans]
        ended = flags & records.OPEN == 0
        columns = ended & (flags & records.CONTINUES == 0), events.active[spans] * ended, ~ended
        paths, rows = np.unique(events.name[spans], return_inverse=True)
        for key, column in zip(_TRACED, columns, strict=True):
            sums = np.bincount(rows, column).tolist()
            for number, amount in zip(paths.tolist(), sums, strict=True):
                figures = nodes[number].figures
                figures[key] = figures.get(key, 0) + int(amount)
