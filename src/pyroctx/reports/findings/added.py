"""The rules that readers add with `summary.add_rule`."""

from __future__ import annotations

import math
import operator

from pyroctx.reports.findings.run import Finding, Run
from pyroctx.reports.merge.tool import Tool
from pyroctx.reports.model import Row
from pyroctx.reports.read.files import ROOT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

_TIMES = ("calls", "total_ns", "self_ns")
_KEYS = {"path", "text", "loss_ns"}


def rows(run: Run, tool: Tool) -> list[Row]:
    """Every path, parents first, with the timer's main columns and the tool's merged ones."""
    sheets = {key: run.sheets[owner] for key in _TIMES if (owner := run.tool(key))}
    sheets |= dict.fromkeys(run.sheets[tool].rules, run.sheets[tool])
    theirs = {node for sheet in {*sheets.values()} for node in sheet.places}
    nodes = sorted(set(run.evidence.nodes([*theirs])) - {ROOT})
    found: list[Row] = [{"path": tuple(run.tree.path(n)), "kind": run.tree.kinds[n]} for n in nodes]
    for key, sheet in sheets.items():
        for row, value in zip(found, run.select(sheet, key, nodes), strict=True):
            row.setdefault(key, value)
    return found


def checked(given: Mapping[str, Any]) -> Finding:
    if not isinstance(given, dict) or not _KEYS <= given.keys() <= {*_KEYS, "rank"}:
        raise TypeError("a finding is a dict with path, text, loss_ns and perhaps rank")
    path, text, rank = given["path"], given["text"], given.get("rank")
    if not isinstance(path, list | tuple) or not all(isinstance(name, str) for name in path):
        raise TypeError(f"a finding's path is a tuple of names, and not {path!r}")
    if not isinstance(text, str) or not text.strip():
        raise TypeError(f"a finding's text is a sentence, and not {text!r}")
    if not math.isfinite(loss_ns := float(given["loss_ns"])):
        raise ValueError(f"a finding's loss_ns is {loss_ns}, which is no finite number")
    return Finding(path, loss_ns, text, None if rank is None else operator.index(rank))
