"""The call tree, as JSON for Hatchet's `GraphFrame.from_literal`."""

import json
from typing import BinaryIO

from pyroctx.reports.export import totals
from pyroctx.reports.export.recording import Recording
from pyroctx.reports.model import key_of


def write(recording: Recording, stream: BinaryIO) -> None:
    report = recording.report()
    if not report:
        raise FileNotFoundError(
            f"{recording.folder} holds no region, and Hatchet cannot read an empty tree."
        )
    time, zeros = key_of(report, "time"), [0.0] * len(report)
    times = totals.inclusive_and_own(report, time) if time else (zeros, zeros)
    stream.write(b"[")
    previous = 0
    for row, whole, own in zip(report, *times, strict=True):
        metrics = {"time (inc)": whole / 1e9, "time": own / 1e9}
        for key in report.columns:
            metrics[f"{key} (column)" if key in ("time (inc)", "time", "name") else key] = row[key]
        members = {
            "name": row["path"][-1],  # where Hatchet looks if the frame's is empty
            "frame": {"name": row["path"][-1], "type": row["kind"]},
            "metrics": metrics,
        }
        # The brackets are ours, since the deepest paths would overflow the encoder's stack.
        depth = len(row["path"])
        closing = "" if depth > previous else "]}" * (previous - depth + 1) + ","
        stream.write(f'{closing}\n{json.dumps(members)[:-1]}, "children": ['.encode())
        previous = depth
    stream.write(b"]}" * previous + b"]\n")
