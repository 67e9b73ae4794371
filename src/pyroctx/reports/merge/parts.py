"""Merges the threads in a file, and builds the Part that its reader receives."""

from __future__ import annotations

from pyroctx.reports.merge.sheet import Sheet
from pyroctx.reports.read import rows
from pyroctx.reports.read.files import File
from pyroctx.reports.read.reader import Part
from pyroctx.reports.read.tree import Tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any


def of_rows(file: File, tree: Tree, per: Sequence[str] = ()) -> Part:
    """`per` has the keys that tell groups of rows apart. Raises BadFile."""
    place = {"rank": file.rank, "host": file.host, "pid": file.pid, "thread": None}
    keys = {key: place[key] for key in per}
    paths, threads, columns = rows.read(file)
    nodes = tree.add(file, tree.group(keys))
    targets = [nodes[path] for path in paths]
    if "thread" in keys:
        groups = {thread: tree.group(keys | {"thread": thread}) for thread in set(threads)}
        targets = list(map(tree.copy, targets, map(groups.__getitem__, threads)))
    part = _part(file, tree, targets, dict(columns))
    sums = [name for name, rule in file.columns.items() if rule not in ("min", "max", "histogram")]
    part._by_thread = targets, threads, {name: columns[name] for name in sums}
    return part


def of_totals(file: File, tree: Tree, totals: Mapping[str, Mapping[int, float]]) -> Part:
    """From sums by column and path id."""
    paths = list({path: None for sums in totals.values() for path in sums})
    nodes = tree.add(file)
    columns = {name: [sums.get(path, 0) for path in paths] for name, sums in totals.items()}
    return _part(file, tree, [nodes[path] for path in paths], dict(columns))


def _part(file: File, tree: Tree, targets: list[int], columns: dict[str, Sequence[Any]]) -> Part:
    nodes = new = set(targets)
    while new := set(map(tree.parents.__getitem__, new)).difference(nodes, tree.groups):
        nodes |= new
    ordered = sorted(nodes)
    places = dict(zip(ordered, range(len(ordered)), strict=True))
    if ordered != targets:
        merges = {each.name: each.figure.merge for each in file._declared if each.figure}
        sheet = Sheet()
        sheet.places = places
        sheet.add(targets, columns, {name: merges.get(name, "sum") for name in columns})
        columns = dict(sheet.columns)
    return Part(file, columns, tree, places)
