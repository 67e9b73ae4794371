"""The call tree, as JSON for Hatchet's `GraphFrame.from_literal`."""

import json
from typing import BinaryIO

from pyroctx.reports.export.timeline import Timeline
from pyroctx.reports.export.totals import call_tree
from pyroctx.reports.read.runs import NoRun


def write(timeline: Timeline, stream: BinaryIO) -> None:
    nodes = list(call_tree(timeline).descendants())
    if not nodes:
        raise NoRun(f"{timeline.folder} holds no region, and Hatchet cannot read an empty tree.")
    # Hatchet takes the names of the metrics from one root.
    zeros = {key: 0 for _, node in nodes for key in node.figures}
    stream.write(b"[")
    previous = -1
    for depth, node in nodes:
        seconds = {
            "time (inc)": node.figures.get("total_ns", 0) / 1e9,
            "time": node.figures.get("self_ns", 0) / 1e9,
        }
        members = {
            "name": node.name,  # where Hatchet looks if the frame's is empty
            "frame": {"name": node.name, "type": node.kind},
            "metrics": seconds | zeros | node.figures,
        }
        # The brackets are ours, since the deepest paths would overflow the encoder's stack.
        closing = "" if depth > previous else "]}" * (previous - depth + 1) + ","
        stream.write(f'{closing}\n{json.dumps(members)[:-1]}, "children": ['.encode())
        previous = depth
    stream.write(b"]}" * (previous + 1) + b"]\n")
