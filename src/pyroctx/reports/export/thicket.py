"""The call tree in Hatchet's own JSON, for `Thicket.from_json`.

Each rank is a profile. Hatchet would take the rank as a further index, but Thicket then fails to
group or filter by metadata.
"""

import json
from typing import BinaryIO

from pyroctx.reports import shapes
from pyroctx.reports.export.by_rank import TIMES, CallTree
from pyroctx.reports.export.exporter import Exporter
from pyroctx.reports.export.recording import Recording
from pyroctx.reports.model import Report, Row


def _graphs(report: Report) -> list[dict[int, Row]]:
    """One for each outermost row. A node's id is the index of its row."""
    graphs: list[dict[int, Row]] = []
    for node, (row, above) in enumerate(zip(report, shapes.parents_of(report)[1:], strict=True)):
        if above:
            graphs[-1][above - 1]["children"].append(node)
        else:
            graphs.append({})
        graphs[-1][node] = {"data": {"name": row["path"][-1], "type": row["kind"]}, "children": []}
    return graphs


def _write(recording: Recording, stream: BinaryIO) -> None:
    tree = CallTree(recording)
    folder, metadata = recording.folder.resolve(), tree.metadata()
    profiles = {rank: f"{folder}:{rank}" for rank in tree.ranks}  # no other run has these
    stream.write(b'{"dataframe": [')
    separator, names = "", []
    for rank, rows in tree.by_rank():
        names = list(rows[0])
        for node, (row, metrics) in enumerate(zip(tree.report, rows, strict=True)):
            index = {"node": node, "profile": profiles[rank], "name": row["path"][-1]}
            stream.write(f"{separator}\n{json.dumps(index | metrics)}".encode())
            separator = ","
    inclusive = [TIMES[0], *(key for key, each in tree.report.columns.items() if each.inclusive)]
    rest = {
        "dataframe_indices": ["node", "profile"],
        "graph": _graphs(tree.report),
        "inclusive_metrics": [name for name in names if name in inclusive],
        "exclusive_metrics": [name for name in names if name not in inclusive],
        "profile_idx_name": "profile",
        "profile": [*profiles.values()],
        "profile_mapping": dict.fromkeys(profiles.values(), str(folder)),
        "metadata": [metadata | {"rank": rank, "profile": each} for rank, each in profiles.items()],
    }
    stream.write(f"],\n{json.dumps(rest)[1:]}\n".encode())


class Thicket(Exporter):
    suffix = ".thicket.json"
    hint = "Load its text with thicket.Thicket.from_json or hatchet.GraphFrame.from_json"

    def write(self, recording: Recording, stream: BinaryIO) -> None:
        _write(recording, stream)
