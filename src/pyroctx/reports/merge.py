"""The files of a run as one tree of rows. Files are read one at a time, whatever their number."""

import operator
import os
from collections.abc import Callable
from typing import Any

from pyroctx.reports import notes, tools
from pyroctx.reports.files import ROOT, BadFile, RecordFile, open_file
from pyroctx.reports.model import Report, Row
from pyroctx.reports.runs import Files
from pyroctx.reports.tree import Tree

_MERGE: dict[str, Callable[[Any, Any], Any]] = {"min": min, "max": max}
_NO_MINIMUM = 2**64 - 1
_FIRST_KEYS = ("calls", "total_ns", "self_ns", "min_ns", "max_ns", "stddev_ns")
_WEIGHTS = ("total_ns", "device_ns", "peak_bytes")


def _merge_into(rows: dict[int, Row], node: int, row: Row, columns: dict[str, str]) -> None:
    into = rows.setdefault(node, row)
    if into is not row:
        for name, value in row.items():
            merged = _MERGE.get(columns[name], operator.add)
            into[name] = merged(into[name], value) if name in into else value


class _Merger:
    def __init__(self, folder: str) -> None:
        self.report = Report(folder)
        self.tree = Tree()
        self.rows: dict[int, Row] = {}
        self.columns: dict[str, str] = {}
        self.readers: dict[str, tools.Reader] = {}
        self.faults: dict[tuple[object, int], tuple[int, ...]] = {}
        self.sampled = False

    def add(self, file: RecordFile) -> None:
        reader = self.readers.get(file.format) or tools.reader_for(file.format)
        if reader.version is not None and file.format_version > reader.version:
            raise BadFile(
                f"{file.format} format version {file.format_version} is newer than"
                f" {reader.version}; upgrade pyroctx"
            )
        part = tools.Part(file, self.tree, self.tree.add(file), {}, dict(file.columns))
        for path, _, values in file.rows():
            row = dict(zip(file.columns, values, strict=True))
            _merge_into(part.rows, part.nodes[path], row, part.columns)
        reader.add(part)

        self.readers[file.format] = reader
        self.columns |= part.columns
        for node, row in part.rows.items():
            _merge_into(self.rows, node, row, self.columns)
        # Each tool of a process counted the same faults.
        process = (file.run.get("host"), file.pid)
        self.faults[process] = tuple(map(max, file.faults, self.faults.get(process, file.faults)))
        chosen = file.run.get("filter", {})
        self.sampled |= notes.is_sampled(chosen)
        self.report.metadata |= file.metadata
        self.report.notes += file.notes + notes.filter_notes(file.run.get("tool", ""), chosen)
        if file.cut:
            name = os.path.basename(file.name)
            self.report.notes.append(
                f"{name} lacks its later paths: its disk could not be written."
            )

    def finish(self) -> Report:
        report = self.report
        report._processes = len(self.faults)
        report.extend(map(self._complete, self._in_order()))
        for reader in self.readers.values():
            reader.finish(report)
        for index, row in enumerate(report):
            keys = ["path", "kind", *(key for key in _FIRST_KEYS if key in row), *row]
            report[index] = {key: row[key] for key in keys if not key.startswith("_")}
        report.notes += notes.fault_notes([*map(sum, zip(*self.faults.values(), strict=True))])
        report.notes = list(dict.fromkeys(report.notes))
        return report

    def _in_order(self) -> list[int]:
        """Depth first, the heaviest child first. Adds up the columns that include descendants."""
        if ROOT in self.rows:
            self.rows[self.tree.child(ROOT, "(outside regions)", "region")] = self.rows.pop(ROOT)
        inclusive = [name for name, rule in self.columns.items() if rule == "tree"]
        children: dict[int, list[int]] = {}
        for node in range(len(self.tree.parents) - 1, ROOT, -1):
            if node in self.rows:
                parent = self.tree.parents[node]
                children.setdefault(parent, []).append(node)
                share = {name: self.rows[node].get(name, 0) for name in inclusive}
                _merge_into(self.rows, parent, share, self.columns)
        order, waiting = [], [ROOT]
        while waiting:
            order.append(waiting.pop())
            waiting += sorted(children.get(order[-1], ()), key=self._weight)
        return order[1:]

    def _weight(self, node: int) -> list[int]:
        return [self.rows[node].get(name, 0) for name in _WEIGHTS]

    def _complete(self, node: int) -> Row:
        found = self.rows.pop(node)
        row: Row = {"path": self.tree.path(node), "kind": self.tree.kinds[node]}
        for name, rule in self.columns.items():
            value = found.get(name, 0)
            row[name] = 0 if rule == "min" and value == _NO_MINIMUM else value
        if self.sampled:
            row["sampled"] = True
        return row


def merge(folder: str, files: Files) -> Report:
    merger = _Merger(folder)
    for path, image in files.items():
        try:
            merger.add(open_file(path, image))
        except BadFile as error:
            merger.report.notes.append(f"skipped {os.path.basename(path)}: {error}.")
    return merger.finish()
