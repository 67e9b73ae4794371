"""The call tree, as JSON for Hatchet's `GraphFrame.from_literal`."""

import json
from array import array
from typing import BinaryIO

from pyroctx.reports.export.by_rank import TIMES, CallTree
from pyroctx.reports.export.recording import Recording


def _times_by_rank(tree: CallTree) -> list[dict[str, "array[float]"]]:
    """For each row."""
    found = [{name: array("d") for name in TIMES} for _ in tree.report]
    for _, rows in tree.by_rank():
        for times, metrics in zip(found, rows, strict=True):
            for name in TIMES:
                times[name].append(metrics[name])
    return found


def write(recording: Recording, stream: BinaryIO) -> None:
    tree = CallTree(recording)
    by_rank = _times_by_rank(tree) if len(tree.ranks) > 1 else []
    stream.write(b"[")
    previous = 0
    for index, (row, metrics) in enumerate(zip(tree.report, tree.merged, strict=True)):
        members = {
            "name": row["path"][-1],  # where Hatchet looks if the frame's is empty
            "frame": {"name": row["path"][-1], "type": row["kind"]},
            "metrics": metrics,
        }
        # The format has no place for these, and its reader passes over keys that it does not know.
        if not index:
            members |= {"metadata": tree.metadata(), "ranks": tree.ranks}
        if by_rank:
            members["by_rank"] = {name: each.tolist() for name, each in by_rank[index].items()}
        # The brackets are ours, since the deepest paths would overflow the encoder's stack.
        depth = len(row["path"])
        closing = "" if depth > previous else "]}" * (previous - depth + 1) + ","
        stream.write(f'{closing}\n{json.dumps(members)[:-1]}, "children": ['.encode())
        previous = depth
    stream.write(b"]}" * previous + b"]\n")
