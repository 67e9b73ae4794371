"""The files of a run as one tree of rows. Files are read one at a time, whatever their number."""

import os
import struct
from collections.abc import Iterable, Sequence

from pyroctx.reports import notes, shapes, tools, views
from pyroctx.reports.merge.ranks import RankTimes
from pyroctx.reports.merge.sheet import Sheet
from pyroctx.reports.model import Report, Row, ordered
from pyroctx.reports.read.census import Census
from pyroctx.reports.read.files import NO_MINIMUM, BadFile, RecordFile, open_file
from pyroctx.reports.read.tree import Tree
from pyroctx.reports.views import WHOLE, View

_WEIGHTS = ("total_ns", "device_ns", "peak_bytes")
_INCLUSIVE = ("total_ns", "cpu_ns")  # beside those of the rule "tree"


def skipped(path: str, error: BadFile) -> str:
    return f"skipped {os.path.basename(path)}: {error}."


def check_version(file: RecordFile, newest: int | None) -> None:
    if newest is not None and file.format_version > newest:
        raise BadFile(
            f"{file.format} format version {file.format_version} is newer than {newest};"
            " upgrade pyroctx"
        )


class Merger:
    def __init__(self, report: Report, view: View = WHOLE) -> None:
        self.view = view
        self.report = report
        self.census = Census()
        self.tree = Tree()
        self.sheet = Sheet()
        self.rank_times = RankTimes(self.tree)
        self.readers: dict[str, tools.Reader] = {}
        self.declared_by: dict[str, int] = {}  # the lowest rank's metadata stands
        self.counted_as: dict[int, int] = {}  # the node of the row that a node's time is in

    def read(self, files: Iterable[tuple[str, bytes | None]]) -> None:
        for path, image in files:
            try:
                sheet = self._figures(open_file(path, image))
            except BadFile as error:
                self.report._gaps.append(skipped(path, error))
            else:
                # Only now that the file is let go: it is as large as the merged columns.
                self.sheet.add(sheet.places, sheet.columns, sheet.rules)

    def _part(self, file: RecordFile) -> tools.Part:
        tree = self.tree
        place = {"rank": file.rank, "host": file.host, "pid": file.pid, "thread": None}
        keys = {key: place[key] for key in self.view.per}
        paths, threads, columns = file.values()
        nodes = tree.add(file, tree.group(keys))
        targets = [nodes[path] for path in paths]
        if "thread" in keys:
            groups = {thread: tree.group(keys | {"thread": thread}) for thread in set(threads)}
            targets = list(map(tree.copy, targets, map(groups.__getitem__, threads)))
        return tools.Part(file, tree, nodes, Sheet.of(targets, columns, file.columns))

    def _figures(self, file: RecordFile) -> Sheet:
        """Takes in all else that the file says."""
        if not self.view.has_rank(file.rank):
            self.census.add(file)
            return Sheet()
        report = self.report
        reader = self.readers.get(file.format) or tools.reader_for(file.format)
        check_version(file, reader.version)
        part = self._part(file)
        try:
            reader.add(part)
        except (LookupError, ValueError, struct.error) as error:
            raise BadFile(f"damaged: it is no valid {file.format} file ({error!r})") from None
        sheet = part.sheet

        self.readers[file.format] = reader
        self.census.add(file)
        if not self.view.per:
            self.rank_times.add(file.rank, sheet)
        chosen = file.run.get("filter", {})
        if sheet.rules:
            report._filters[file.format] = chosen
            if notes.is_sampled(chosen):
                report._sampled.update(sheet.rules)
        for key, value in file.metadata.items():
            if file.rank < self.declared_by.get(key, file.rank + 1):
                report.metadata[key], self.declared_by[key] = value, file.rank
        report.notes += file.notes + notes.filter_notes(file.run.get("tool", ""), chosen)
        if file.cut:
            name = os.path.basename(file.name)
            report._gaps.append(f"{name} lacks its later paths: its disk could not be written.")
        return sheet

    def _add_ancestors(self) -> None:
        """Gives each a row, and adds up the columns that include descendants."""
        tree, sheet = self.tree, self.sheet
        for group in tree.groups.keys() & sheet.places.keys():
            outside = tree.child(group, "(outside regions)", "region")
            row = sheet.row(group)
            sheet.add([outside], {name: [value] for name, value in row.items()}, {})
        used = shapes.lift(
            tree.parents, [node in sheet.places for node in range(len(tree.parents))]
        )
        sheet.add(
            [node for node, has in enumerate(used) if has and node not in sheet.places], {}, {}
        )
        for name in (name for name, rule in sheet.rules.items() if rule == "tree"):
            values = sheet.columns[name]
            for node in sorted(sheet.places, reverse=True):
                values[sheet.places[tree.parents[node]]] += values[sheet.places[node]]

    def _flatten(self, nodes: Sequence[int]) -> list[int]:
        """One row for each name and kind. Where a name recurses, the outer call covers the rest."""
        tree, deep, self.sheet = self.tree, self.sheet, Sheet()
        targets = []
        for node in nodes:
            group, *above, _ = tree.chain(node)
            name, kind = tree.names[node], tree.kinds[node]
            targets.append(tree.child(group, name, kind))
            if not any(tree.names[each] == name and tree.kinds[each] == kind for each in above):
                self.counted_as[node] = targets[-1]
        for name, rule in deep.rules.items():
            values = [deep.columns[name][deep.places[node]] for node in nodes]
            columns = {name: values}
            if rule == "tree" or name in _INCLUSIVE:
                outer = [v * (n in self.counted_as) for n, v in zip(nodes, values, strict=True)]
                nested = [value - kept for value, kept in zip(values, outer, strict=True)]
                columns = {name: outer, f"_nested_{name}": nested}
            self.sheet.add(targets, columns, dict.fromkeys(columns, rule))
        return list(self.sheet.places)

    def _in_order(self, nodes: list[int], most: int | None) -> list[int]:
        """Group by group, depth first, the heaviest child first."""
        tree, sheet = self.tree, self.sheet
        weights = [0] * len(tree.parents)
        # Bytes count only among what has no time.
        for name in sheet.columns.keys() & _WEIGHTS:
            scale = 1 if name.endswith("_ns") else 2**-64
            for node in nodes:
                weights[node] = max(weights[node], sheet.columns[name][sheet.places[node]] * scale)
        shapes.lift(tree.parents, weights)
        if most and len(nodes) > most:
            self.report._left_out = len(nodes) - most
            nodes = shapes.heaviest(nodes, weights, most)
        groups = sorted(
            tree.groups, key=lambda n: [(v is None, v) for v in tree.groups[n].values()]
        )
        place = {group: index for index, group in enumerate(groups)}
        order = shapes.depth_first(
            tree.parents,
            [*nodes, *groups[1:]],
            lambda node: (place.get(node, 0), -weights[node], tree.names[node]),
        )
        return [node for node in order if node not in place]

    def _row(self, node: int) -> Row:
        tree = self.tree
        group, *chain = tree.chain(node)
        row = {**tree.groups[group], "path": [tree.names[each] for each in chain]}
        row |= {"kind": tree.kinds[node], "_node": node, **self.sheet.row(node)}
        for name, rule in self.sheet.rules.items():
            if rule == "min" and row[name] == NO_MINIMUM:
                row[name] = 0
        if self.report._sampled:
            row["sampled"] = True
        return row

    def finish(self, most: int | None = None) -> Report:
        """With the keys that start with `_`. `most` cuts the rows before they are made."""
        report, census = self.report, self.census
        chosen = [each for each in census.processes.values() if self.view.has_rank(each.rank)]
        report._processes, report._ranks = len(chosen), len({each.rank for each in chosen})
        report._columns = set(self.sheet.rules)
        self._add_ancestors()
        nodes = [node for node in self.sheet.places if node not in self.tree.groups]
        nodes = self._in_order(self._flatten(nodes) if self.view.flat else nodes, most)
        report.extend(map(self._row, nodes))
        if not self.view.flat:
            self.counted_as = {node: node for node in nodes}
        if census.size > 1:
            columns = self.rank_times.columns(self.counted_as)
            for row in report:
                row |= columns.get(row["_node"], {})
        for reader in self.readers.values():
            reader.finish(report)

        report._gaps += census.missing_notes()
        report._gaps += census.state_notes("running") + census.state_notes("unknown")
        whole = [*report._gaps, *census.state_notes("killed"), *report.notes]
        report.notes = list(dict.fromkeys(whole + notes.fault_notes(census.faults())))
        if report and self.view.filter:
            report._if_empty = f"No path matches {self.view.filter.pattern!r}."
        report[:], cut = views.arrange(report, self.view)
        report._left_out += cut
        return report


def public(report: Report) -> Report:
    """Row by row, so that there are never two of each."""
    for index, row in enumerate(report):
        report[index] = ordered(row)
    return report
